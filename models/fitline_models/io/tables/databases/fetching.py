"""The whole result is fetched first, a batch at a time into a temporary file, so that it can be read many times."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.io.tables import header
from fitline_models.io.tables.blobs import Region, spool
from fitline_models.io.tables.databases.query import Batches, Query
from fitline_models.io.tables.table import Cells, Table, Unit
from fitline_models.io.tables.typed.frames import FramePiece


@dataclass(frozen=True)
class FetchedPiece:
    region: Region  # An Arrow stream.
    first_row: int
    unit: Unit = "row"

    @property
    def file(self) -> str:
        return self.region.blob.name

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        frame = pl.read_ipc_stream(io.BytesIO(self.region.read()))
        return FramePiece(self.file, frame, self.first_row + np.arange(frame.height)).read(keys, as_text)


def open_query(query: Query, cleanup: ExitStack) -> Table:
    names: list[tuple[str, ...]] = []
    ends = [(0, 1)]  # After each batch: the bytes so far, and the next row's number.

    def streams(batches: Batches) -> Iterator[bytes]:
        for given, columns in batches:
            if not given:
                raise query.failed("the query gives no columns")
            names[:] = names or header.name_columns(query.name, given)
            frame = pl.DataFrame(dict(zip(names[1], columns, strict=True)))
            frame.write_ipc_stream(stream := io.BytesIO())
            ends.append((ends[-1][0] + stream.tell(), ends[-1][1] + frame.height))
            yield stream.getvalue()

    with closing(_batches(query)) as batches:
        blob = spool(query.name, streams(batches), cleanup)
    pieces = (FetchedPiece(Region(blob, start, stop), row) for (start, row), (stop, _) in pairwise(ends))
    return Table(query.name, names[0], names[1], tuple(pieces), format="database")


def _batches(query: Query) -> Batches:
    if query.engine == "sqlite":
        from fitline_models.io.tables.databases.sqlite import batches
    elif find_spec("adbc_driver_postgresql"):
        from fitline_models.io.tables.databases.postgresql import batches
    else:
        raise InputError("Reading from PostgreSQL needs an extra: pip install 'fitline[db]'")
    return batches(query)
