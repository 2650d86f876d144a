"""Tables that are already in memory: pandas and Polars frames, and what other formats load whole."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitline_models.arrays import Ints
from fitline_models.errors import InputError
from fitline_models.tables import header, limits
from fitline_models.tables.columns import check_cell_lengths, column_of, tidy
from fitline_models.tables.table import Cells, Table, Unit

_NAME = "the data frame"


@dataclass(frozen=True, eq=False)
class FramePiece:
    file: str
    frame: pl.DataFrame
    lines: Ints
    unit: Unit = "row"

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        # Columns are worked on without their names, some of which Polars would take for patterns.
        frame = pl.DataFrame({key: tidy(self.frame.get_column(key).alias("")) for key in keys})
        check_cell_lengths(self, frame, self.lines)
        return Cells(frame, self.lines)


def row_ranges(rows: int, columns: int) -> list[tuple[int, int]]:
    """The start and stop of each piece of a typed table."""
    step = max(1, limits.PIECE_CELLS // columns)
    return [(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


def table_of(file: str, names: Sequence[str], columns: Sequence[pl.Series]) -> Table:
    if not names:
        raise header.empty(file)
    headers, keys = header.name_columns(file, names)
    frame = pl.DataFrame([column.alias(key) for key, column in zip(keys, columns, strict=True)])
    pieces = (
        FramePiece(file, frame.slice(start, stop - start), np.arange(start, stop) + 1)
        for start, stop in row_ranges(frame.height, frame.width)
    )
    return Table(file, headers, keys, tuple(pieces))


def open_frame(frame: Any, expected: Sequence[str]) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return table_of(_NAME, frame.columns, frame.get_columns())
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise InputError(f"The data is a {type(frame).__name__}. Pass a path, or a pandas or Polars frame.")
    # The index is a column only if it is asked for by name.
    levels = [name for name in frame.index.names if name not in frame and header.matches([str(name)], expected)]
    frame = frame.reset_index(levels) if levels else frame
    return table_of(_NAME, list(map(str, frame.columns)), [_from_pandas(each) for _, each in frame.items()])


def _from_pandas(column: Any) -> pl.Series:
    """Goes through NumPy, because Polars' own conversion needs pyarrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return column_of([each.item() if isinstance(each, np.generic) else each for each in values])
