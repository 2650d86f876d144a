"""Parquet and Arrow."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitline_models.errors import UnreadableError
from fitline_models.tables import header, limits
from fitline_models.tables.blobs import Blob, FileBlob, MemoryBlob, is_private
from fitline_models.tables.table import Cells, Table, Unit
from fitline_models.tables.typed.arrow_stream import check_stream, first_batch
from fitline_models.tables.typed.frames import FramePiece, row_ranges, table_of

_PANDAS_INDEX = "__index_level_"


@dataclass(frozen=True)
class ParquetPiece:
    blob: Blob
    names: dict[str, str]  # The file's name for each key.
    start: int
    stop: int
    unit: Unit = "row"

    @property
    def file(self) -> str:
        return self.blob.name

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        return FramePiece(*self._loaded(keys)).read(keys)

    def _loaded(self, keys: Sequence[str]) -> tuple[Any, ...]:
        with _explained(self.file, "Parquet"):
            rows = _scan(self.blob).slice(self.start, self.stop - self.start)
            # By position, because Polars takes some names for patterns.
            order = {name: index for index, name in enumerate(rows.collect_schema())}
            frame = rows.select(pl.nth(order[self.names[key]]).alias(key) for key in keys).collect()
        return self.file, frame, np.arange(self.start, self.stop) + 1

    def __reduce__(self) -> tuple[Any, ...]:
        if is_private(self.blob):
            return FramePiece, self._loaded(list(self.names))
        return ParquetPiece, (self.blob, self.names, self.start, self.stop)


def open_parquet(blob: Blob) -> Table:
    with _explained(blob.name, "Parquet"):
        names = _scan(blob).collect_schema().names()
        rows = _scan(blob).select(pl.len()).collect().item()
    if not names:
        raise header.empty(blob.name)
    if isinstance(blob, MemoryBlob):
        limits.check_held_cells(blob.name, rows * len(names))
    headers, keys = header.name_columns(blob.name, _shown(names))
    by_key = dict(zip(keys, names, strict=True))
    pieces = (ParquetPiece(blob, by_key, start, stop) for start, stop in row_ranges(rows, len(names)))
    return Table(blob.name, headers, keys, tuple(pieces))


def open_arrow(blob: Blob) -> Table:
    limits.check_held_bytes(blob.name, blob.size)
    content = blob.read(0, blob.size)
    is_file = content.startswith(b"ARROW1")
    with _explained(blob.name, "Arrow"):
        check_stream(blob.name, content, first_batch(content) if is_file else 0)
        frame = (pl.read_ipc if is_file else pl.read_ipc_stream)(io.BytesIO(content))
    return table_of(blob.name, _shown(frame.columns), frame.get_columns())


def _shown(names: Sequence[str]) -> list[str]:
    return ["" if name.startswith(_PANDAS_INDEX) else name for name in names]


def _scan(blob: Blob) -> pl.LazyFrame:
    if isinstance(blob, MemoryBlob):
        return pl.scan_parquet(io.BytesIO(blob.content))
    place = blob.path if isinstance(blob, FileBlob) else blob.name
    return pl.scan_parquet(place, glob=False, hive_partitioning=False, credential_provider=None)


@contextmanager
def _explained(file: str, form: str) -> Iterator[None]:
    """Polars' own message is left out, because it may hold the path of an upload."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError) as error:
        raise UnreadableError(
            f"{file} cannot be read as {form}: it is cut short or damaged, or repeats a column name. Write it again."
        ) from error
