"""Reads tables that are already in memory: pandas and Polars frames, and what other formats load whole."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.io.formats.arrow_stream import Declarations
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.columns import bulky_keys, check_cell_lengths, column_of, normalized
from fitline_models.io.tables.table import Cells, Format, Piece, Table, Unit

Loader = Callable[[Sequence[str]], Cells]  # It returns at least the columns that it is asked for.
_Row = TypeVar("_Row")


def typed_piece(file: str, unit: Unit, cells: Cells | Loader) -> Piece:
    """Returns a piece of a typed format, given its cells in any of Polars' types, or a function that loads them."""
    return Piece(file, unit, partial(_read, file, unit, cells))


def _read(file: str, unit: Unit, source: Cells | Loader, keys: Sequence[str], as_text: Collection[str]) -> Cells:
    cells, labels = source if isinstance(source, Cells) else source(keys), set(as_text)
    # Columns are worked on without their names, some of which Polars would take for patterns.
    original = {key: cells.frame.get_column(key).alias("") for key in keys}
    frame = pl.DataFrame({key: normalized(column, key in labels) for key, column in original.items()})
    check_cell_lengths(file, unit, frame, cells.lines)
    return replace(cells, frame=frame, original=pl.DataFrame(original))


def batched(rows: Iterator[_Row], columns: int) -> Iterator[list[_Row]]:
    """Yields rows of Python's values a piece at a time, and at least one piece. They take four times the memory."""
    size = limits.piece_rows(4 * columns)
    yield list(islice(rows, size))
    while batch := list(islice(rows, size)):
        yield batch


def row_ranges(rows: int, columns: int) -> list[tuple[int, int]]:
    """Returns the start and stop of each piece of a typed table."""
    step = limits.piece_rows(columns)
    return [(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


def table_of(file: str, names: Sequence[str], columns: Sequence[pl.Series], form: Format) -> Table:
    if not names:
        raise header.empty(file)
    headers, keys = header.name_columns(file, names)
    frame = pl.DataFrame([column.alias(key) for key, column in zip(keys, columns, strict=True)])
    pieces = (
        typed_piece(file, "row", Cells(frame[start:stop], np.arange(start, stop) + 1))
        for start, stop in row_ranges(frame.height, frame.width)
    )
    return Table(file, headers, keys, tuple(pieces), bulky=bulky_keys(keys, frame.dtypes), format=form)


def open_frame(frame: Any) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        names, columns = frame.columns, frame.get_columns()
        declared = Declarations({name for name, kind in frame.schema.items() if kind in (pl.Categorical, pl.Enum)})
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(levels) if levels else frame
        names, columns = list(map(str, frame.columns)), [_from_pandas(each) for _, each in frame.items()]
        categories = {name for name, kind in zip(names, frame.dtypes, strict=True) if kind.name == "category"}
        declared = Declarations(categories, set(map(str, levels)))
    else:
        raise InputError(f"The data is a {type(frame).__name__}. Pass a path, or a pandas or Polars frame.")
    return declared.applied(table_of("the data frame", names, columns, "frame"), names)


def _from_pandas(column: Any) -> pl.Series:
    """Goes through NumPy, because Polars' own conversion needs pyarrow."""
    kind = column.dtype
    if kind.name == "category" and len(kind.categories):
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _from_pandas(kind.categories.to_series()).gather(codes)
    if kind.name.startswith("period["):
        return _from_pandas(column.dt.start_time)
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return pl.Series(column.to_numpy())
    if kind.kind == "f":
        return pl.Series(column.to_numpy(kind.numpy_dtype if hasattr(kind, "numpy_dtype") else float, na_value=np.nan))
    if kind.kind == "m":
        return pl.Series(column.to_numpy("timedelta64[us]", na_value=np.timedelta64("NaT")))
    if kind.kind == "M" and (not (zone := getattr(column.dt, "tz", None)) or _zone_name(zone)):
        instants = pl.Series(column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT")))
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(_zone_name(zone)) if zone else instants
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return column_of([each.item() if isinstance(each, np.generic) else each for each in values])


def _zone_name(zone: tzinfo) -> str:
    """Returns a zone's name in the tz database, or the empty text for a bare offset."""
    return "UTC" if zone == UTC else getattr(zone, "key", None) or getattr(zone, "zone", None) or ""
