"""Reads Parquet and Arrow."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError, UnreadableError
from fitline_models.io.formats import arrow_stream
from fitline_models.io.formats.frames import row_ranges, table_of, typed_piece
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob, FileBlob, MemoryBlob, is_private, read_whole
from fitline_models.io.tables.columns import bulky_keys, unreadable_column
from fitline_models.io.tables.table import Cells, Table

# Without it, Polars panics at the schema of a file with an offset such as +05:30. `normalized` deals with those.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
pl.Config.reload_env_vars()

_DECIMAL_DIGITS = 38  # The most that Polars reads.


@dataclass(frozen=True)
class _ParquetRows:
    """Loads a range of rows. Sent to another process, it takes along the rows that only this one can reach."""

    blob: Blob
    places: dict[str, int | None]  # Each key's position in the file. None if its type cannot be read.
    start: int
    stop: int

    def __call__(self, keys: Sequence[str]) -> Cells:
        # By position, because Polars takes some names for patterns.
        places = {key: place for key in keys if (place := self.places[key]) is not None}
        with _explained(self.blob, "Parquet"):
            rows = _scan(self.blob).slice(self.start, self.stop - self.start)
            found = rows.select(pl.nth(place).alias(key) for key, place in places.items()).collect()
        nulls = pl.repeat(None, self.stop - self.start, eager=True)
        frame = pl.DataFrame({key: found.get_column(key) if key in places else nulls for key in keys})
        return Cells(frame, np.arange(self.start, self.stop) + 1)

    def __reduce__(self) -> tuple[Any, ...]:
        if is_private(self.blob):
            cells = self(list(self.places))
            return Cells, (cells.frame, cells.lines)
        return _ParquetRows, (self.blob, self.places, self.start, self.stop)


def open_parquet(blob: Blob) -> Table:
    with _explained(blob, "Parquet"):
        declared = arrow_stream.parquet_declarations(pl.read_parquet_metadata(_source(blob), **_access(blob)))
    with _explained(blob, "Parquet", declared.unreadable):
        schema, rows = _scan(blob).collect_schema(), _scan(blob).select(pl.len()).collect().item()
    if not (names := schema.names()):
        raise header.empty(blob.name)
    if isinstance(blob, MemoryBlob):
        limits.check_held_cells(blob.name, rows * len(names))
    declared.unreadable = {
        name: f"decimal of {kind.precision} digits"
        for name, kind in schema.items()
        if isinstance(kind, pl.Decimal) and kind.precision > _DECIMAL_DIGITS
    }
    headers, keys = header.name_columns(blob.name, arrow_stream.shown_names(names))
    places = {key: None if names[place] in declared.unreadable else place for place, key in enumerate(keys)}
    pieces = (typed_piece(blob.name, "row", _ParquetRows(blob, places, *each)) for each in row_ranges(rows, len(names)))
    table = Table(blob.name, headers, keys, tuple(pieces), bulky=bulky_keys(keys, schema.dtypes()), format="parquet")
    return declared.applied(table, names)


def open_arrow(blob: Blob) -> Table:
    content = read_whole(blob)
    is_file = content.startswith(arrow_stream.FILE_MAGIC)
    with _explained(blob, "Arrow"):
        arrow_stream.check_stream(blob.name, content, arrow_stream.first_batch(content) if is_file else 0)
        schema = arrow_stream.schema_of(content)
        limits.check_columns(blob.name, schema.length(1))
        declared, names = arrow_stream.arrow_declarations(schema), [column.text(0) for column in schema.tables(1)]
    places = [place for place, name in enumerate(names) if name not in declared.unreadable]
    with _explained(blob, "Arrow", declared.unreadable):
        read = pl.read_ipc if is_file else pl.read_ipc_stream
        try:
            frame = read(io.BytesIO(content), columns=places if declared.unreadable else None)
        except pl.exceptions.ComputeError as error:
            if "delta dictionary" not in str(error):
                raise
            frame = _read_deltas(blob.name, content, is_file, places)
        nulls = pl.repeat(None, frame.height, eager=True)
        columns = [nulls if name in declared.unreadable else frame.get_column(name) for name in names]
    return declared.applied(table_of(blob.name, arrow_stream.shown_names(names), columns, "arrow"), names)


def _read_deltas(file: str, content: bytes, is_file: bool, places: list[int]) -> pl.DataFrame:
    """Reads dictionaries that grow from batch to batch, which Polars cannot."""
    try:
        import pyarrow as pa
    except ImportError:
        raise InputError(f"{file} has dictionary deltas. Write it without them, or pip install pyarrow.") from None
    try:
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content).read_all().select(places)
        table.validate(full=True)
    except pa.ArrowException as error:
        raise EOFError from error
    return pl.DataFrame(table)


def _scan(blob: Blob) -> pl.LazyFrame:
    return pl.scan_parquet(_source(blob), glob=False, hive_partitioning=False, **_access(blob))


def _source(blob: Blob) -> Any:
    if isinstance(blob, MemoryBlob):
        return io.BytesIO(blob.content)
    return blob.path if isinstance(blob, FileBlob) else blob.name


def _access(blob: Blob) -> dict[str, Any]:
    if isinstance(blob, MemoryBlob | FileBlob):
        return {}
    from fitline_models.core.s3 import settings_from

    settings = settings_from(os.environ)
    http = str(settings.get("endpoint", "").lower().startswith("http://")).lower()
    return {"storage_options": {**settings, "allow_http": http}, "credential_provider": None}


@contextmanager
def _explained(blob: Blob, form: str, unreadable: Mapping[str, str] | None = None) -> Iterator[None]:
    """Words a failure to read. Polars' own message is left out, because it may hold the path of an upload."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError) as error:
        blob.read(0, 1)  # If the file is gone, changed or out of reach, this says so.
        if unreadable:
            raise unreadable_column(blob.name, *next(iter(unreadable.items()))) from error
        if "dictionary key must fit" in str(error):  # pandas leaves the code -1 under a blank, which Polars checks.
            raise InputError(
                f"{blob.name} has a categorical column with blanks, which cannot be read from {form}. "
                "Save it as Parquet, or make that column text."
            ) from error
        if isinstance(error, OSError) and not isinstance(blob, MemoryBlob | FileBlob):
            raise InputError(f"{blob.name} could not be fetched from S3. Try again.") from error
        raise UnreadableError(
            f"{blob.name} cannot be read as {form}: it is cut short or damaged, or repeats a column name. "
            "Write it again."
        ) from error
