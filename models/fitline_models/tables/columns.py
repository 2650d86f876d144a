"""Typed values, from any format, as the few kinds of column that `Cells` may hold."""

import json
import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl

from fitline_models.arrays import Ints
from fitline_models.errors import TooLargeError
from fitline_models.tables import limits
from fitline_models.tables.table import Piece
from fitline_models.text import quote

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_EXACT_INTEGERS = 2**53


def column_of(values: Sequence[object]) -> pl.Series:
    """Values of one type keep it. A mixture becomes text, so that no value is coerced or lost.

    The column has no name yet, because Polars takes some names for patterns.
    """
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float, Decimal}:
        try:
            if kinds == {int}:
                return pl.Series("", values, pl.Int64)
            return tidy(pl.Series("", np.array(values, float)))
        except (OverflowError, TypeError):
            pass  # An integer too long for any number type.
    elif kinds == {bool}:
        return pl.Series("", values, pl.Boolean)
    elif kinds == {date}:
        return pl.Series("", values, pl.Date)
    elif all(issubclass(kind, date) for kind in kinds):
        return pl.Series("", [_moment(each) if isinstance(each, date) else None for each in values])
    return pl.Series("", [spelt(each) or None for each in values], pl.String)


def _moment(value: date) -> datetime:
    if not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


def spelt(value: object) -> str:
    """A typed value as text that can be read in only one way."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return spelt(json.dumps(value, ensure_ascii=False, default=str))
    text = str(value)
    # Beside text with decimal commas, 1.234 would pass for a thousand and more.
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


def tidy(column: pl.Series) -> pl.Series:
    """One column of a Polars frame, in one of the types that `Cells` promises."""
    kind = column.dtype
    if kind.is_float():
        column = column if kind == pl.Float64 else column.cast(pl.Float64)
        if math.isfinite(column.sum()):
            return column
        column = column.fill_nan(None)
        return column.cast(pl.String) if column.is_infinite().any() else column
    if kind.is_integer() or kind in (pl.Boolean, pl.Date, pl.Datetime):
        return column
    if kind.is_decimal() or kind == pl.Null:
        return column.cast(pl.String).cast(pl.Float64)
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return without_empty_text(column.cast(pl.String))
    return column_of(column.to_list())


def without_empty_text(column: pl.Series) -> pl.Series:
    empty = column == ""
    return column.set(empty.fill_null(False), None) if empty.any() else column


def check_cell_lengths(piece: Piece, frame: pl.DataFrame, lines: Ints) -> None:
    for column in frame.get_columns():
        if column.dtype == pl.String and column.estimated_size() > limits.MAX_CELL_BYTES:
            long = (column.alias("").str.len_bytes() > limits.MAX_CELL_BYTES).arg_true()
            if len(long):
                raise TooLargeError(
                    f"{piece.file}, {piece.unit} {lines[long[0]]}, column {quote(column.name)}: the cell is "
                    f"longer than the limit of {limits.size_text(limits.MAX_CELL_BYTES)}. Shorten it."
                )
