"""Fetches a query's result into a temporary file, a batch at a time, so that it can be read many times."""

import io
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.io.formats.frames import batched, typed_piece
from fitline_models.io.sources.source import Batches, Query
from fitline_models.io.tables import header
from fitline_models.io.tables.blobs import Region, changed, spool
from fitline_models.io.tables.columns import column_of
from fitline_models.io.tables.table import Cells, Table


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
    loaders = (partial(_load, Region(blob, start, stop), row) for (start, row), (stop, _) in pairwise(ends))
    pieces = tuple(typed_piece(query.name, "row", each) for each in loaders)
    return Table(query.name, names[0], names[1], pieces, format="database")


def _load(stream: Region, first_row: int, keys: Sequence[str]) -> Cells:
    frame = pl.read_ipc_stream(io.BytesIO(stream.read()))
    return Cells(frame, first_row + np.arange(frame.height))


def _batches(query: Query) -> Batches:
    if query.url.lower().startswith("sqlite"):
        return _sqlite_batches(query)
    if not find_spec("adbc_driver_postgresql"):
        raise InputError("Reading from PostgreSQL needs an extra: pip install 'fitline[db]'")
    from fitline_models.io.sources.postgresql import batches

    return batches(query)


def _sqlite_batches(query: Query) -> Batches:
    """Yields batches typed cell by cell. An Arrow driver would fix each type by the first rows, and fail later."""
    try:
        with _readable(query) as address, closing(sqlite3.connect(address, uri=True)) as database:
            # Read-only mode guards only this file. ATTACH would make others, and VACUUM INTO works through it.
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_ATTACH))
            cursor = database.execute(query.sql)
            names = [each[0] for each in cursor.description or ()]
            for rows in batched(cursor, len(names)):
                yield names, [column_of([row[place] for row in rows]) for place in range(len(names))]
    except (sqlite3.Error, UnicodeError, OSError) as error:
        denied = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH
        raise query.failed("the query is read-only, so it cannot ATTACH or VACUUM" if denied else error) from None


@contextmanager
def _readable(query: Query) -> Iterator[str]:
    """Yields a read-only address. A file in WAL mode needs an index beside it, which a read-only folder may lack."""
    path = _path(query)
    log, before = Path(f"{path}-wal"), path.stat().st_mtime_ns
    with path.open("rb") as file:
        has_log = file.read(20)[18:] == b"\2\2"  # The header's two format versions.
    if not has_log or os.access(path.parent, os.W_OK, effective_ids=True) or Path(f"{path}-shm").exists():
        yield f"{path.as_uri()}?mode=ro"
    elif log.exists():  # It holds the latest rows, which only a copy can index.
        with TemporaryDirectory(prefix="fitline-") as folder:
            copies = [shutil.copyfile(each, Path(folder, each.name)) for each in (path, log)]
            yield f"{copies[0].as_uri()}?mode=ro"
    else:
        yield f"{path.as_uri()}?immutable=1"  # No program has it open, and this takes no lock.
        if path.stat().st_mtime_ns != before:
            raise changed(query.name)


def _path(query: Query) -> Path:
    """Finds the file: after three slashes comes a relative path, as in SQLAlchemy, or the rest of an absolute one."""
    place = query.place.partition("?")[0]
    for path in (Path(place.removeprefix("/")).expanduser(), Path(place)):
        if path.is_file():
            return path.resolve()
    raise InputError(f"There is no database {query.name}. Write sqlite:///file.db, or sqlite:////folder/file.db.")
