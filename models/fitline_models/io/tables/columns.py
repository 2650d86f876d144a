"""Converts typed values, from any format, to the few kinds of column that `Cells` may hold."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID

import numpy as np
import polars as pl

from fitline_models.core.arrays import Ints
from fitline_models.core.errors import InputError, TooLargeError
from fitline_models.core.literals.dates import FIRST_DAY, LAST_DAY, offset_of
from fitline_models.core.literals.numbers import EXACT_INTEGERS
from fitline_models.core.text import quote
from fitline_models.io.tables import limits
from fitline_models.io.tables.table import Cells, Piece, Table, Unit

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_HOUR = timedelta(hours=1)  # The unit of durations and times of day.
_KEPT: dict[type, type[pl.DataType]] = {bool: pl.Boolean, date: pl.Date, time: pl.Time, timedelta: pl.Duration}
_PERIODS = {"Y-DEC": "Y", "Q-DEC": "3M", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}  # As NumPy's units.


def column_of(values: Sequence[object]) -> pl.Series:
    """Builds a column of the values' one type. A mixture becomes text, so that no value is coerced or lost.

    The column has no name yet, because Polars takes some names for patterns.
    """
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float, Decimal}:
        with suppress(OverflowError, TypeError):  # An integer too long for any number type.
            if kinds == {int}:
                return pl.Series("", values, pl.Int64)
            numbers = np.array(values, float)
            large = np.flatnonzero(np.abs(numbers) >= EXACT_INTEGERS).tolist()
            if all(isinstance(values[at], float) for at in large):
                return normalized(pl.Series("", numbers))
    elif len(kinds) == 1 and (kind := _KEPT.get(next(iter(kinds)))):
        return pl.Series("", values, kind)
    elif all(issubclass(kind, date) for kind in kinds):
        if not any(getattr(each, "tzinfo", None) for each in values):  # Only text holds an offset for each cell.
            return pl.Series("", [_moment(each) if isinstance(each, date) else None for each in values])
    elif kinds & {time, timedelta} and not kinds & {date, datetime}:
        return column_of(list(map(_hours, values)))
    return pl.Series("", [to_text(each) or None for each in values], pl.String)


def _moment(value: date) -> datetime:
    return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)


def _hours(value: object) -> object:
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    return value / _HOUR if isinstance(value, timedelta) else value


def to_text(value: object) -> str:
    """Returns a typed value as text that can be read in only one way."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
        return value.hex()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return to_text(json.dumps(value, ensure_ascii=False, default=str))
    text = str(value)
    # Beside text with decimal commas, 1.234 would pass for a thousand and more.
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


def normalized(column: pl.Series, as_label: bool = False) -> pl.Series:
    """Returns one column of a Polars frame, in one of the types that `Cells` promises."""
    kind = column.dtype
    if isinstance(kind, pl.BaseExtension):
        return normalized(_unwrapped(column, kind), as_label)
    if kind.is_float():
        if kind != pl.Float64:  # The nearest 32 bits to 1.8 are 1.7999999523162842, but they are written 1.8.
            column = (column.cast(pl.String) if as_label else column).cast(pl.Float64)
        if math.isfinite(column.sum()):
            return column
        column = column.fill_nan(None)
        return column.cast(pl.String) if column.is_infinite().any() else column
    if kind in (pl.Date, pl.Datetime) and (beyond := _beyond_calendar(column)).any():
        return _with_bad_dates(column, beyond)
    if isinstance(kind, pl.Datetime):
        return _in_known_zone(column, kind.time_zone) if kind.time_zone else column
    if kind.is_integer() or kind in (pl.Boolean, pl.Date):
        return column
    if isinstance(kind, pl.Decimal):
        text = column.cast(pl.String)
        return text if as_label else text.cast(pl.Float64) if kind.scale else _whole(text)
    if kind == pl.Null:
        return column.cast(pl.Float64)
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return without_empty_text(column.cast(pl.String))
    if kind in (pl.Duration, pl.Time) and not as_label:
        return column.cast(pl.Duration("us")).to_physical() / (_HOUR / timedelta(microseconds=1))
    values = column.to_list()
    if kind == pl.Binary and _are_uuids(values):
        values = [each and UUID(bytes=each) for each in values]
    return pl.Series("", [to_text(each) or None for each in values], pl.String)


def _are_uuids(values: list[bytes | None]) -> bool:
    """Tells UUIDs by their 16 bytes that are no text, as Polars drops Parquet's word for them."""
    present = [each for each in values if each is not None]
    text = (each.decode(errors="surrogateescape") for each in present)
    return all(len(each) == 16 for each in present) and not all(map(str.isprintable, text))


def _beyond_calendar(column: pl.Series) -> pl.Series:
    """Marks the dates outside the years 1 to 9999. Python has no others, and Polars panics at the farthest."""
    per_day = {"ms": 864e5, "us": 864e8, "ns": 864e11}.get(getattr(column.dtype, "time_unit", ""), 1)
    return ~(column.to_physical() // int(per_day)).is_between(FIRST_DAY, LAST_DAY).fill_null(True)


def _with_bad_dates(column: pl.Series, beyond: pl.Series) -> pl.Series:
    """Returns the column as text, in which those dates are cells that cannot be read."""
    rest = normalized(column.set(beyond, None))
    zone = "%:z" if getattr(rest.dtype, "time_zone", None) else ""
    text = rest.dt.to_string(f"%F %T%.f{zone}") if rest.dtype == pl.Datetime else rest.cast(pl.String)
    return text.set(beyond, "a year outside 1 to 9999")


def _whole(digits: pl.Series) -> pl.Series:
    """Converts digits to integers, unless one is too long for 64 bits. Then all stay text."""
    numbers = digits.cast(pl.Int64, strict=False)
    return numbers if numbers.null_count() == digits.null_count() else digits


def _unwrapped(column: pl.Series, kind: pl.BaseExtension) -> pl.Series:
    """Returns what an Arrow extension type stores. For a pandas period, that counts periods since 1970."""
    stored = column.ext.storage()
    frequency = re.search(r'"freq": "([\w-]+)"', kind.ext_metadata() or "")
    if kind.ext_name() != "pandas.period" or not frequency or frequency[1] not in _PERIODS:
        return stored
    unit = f"datetime64[{_PERIODS[frequency[1]]}]"
    starts = pl.Series(stored.fill_null(0).to_numpy().astype(unit).astype("datetime64[us]"))
    return starts.set(stored.is_null(), None)


def _in_known_zone(column: pl.Series, zone: str) -> pl.Series:
    """Returns the times in a zone of the tz database, which Polars needs, or as text with any other offset."""
    instants = column.dt.epoch("us").cast(pl.Datetime("us"))
    if zone[0] in "+-" and (minutes := offset_of(zone)) is not None:
        return (instants + timedelta(minutes=minutes)).dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")
    with suppress(pl.exceptions.ComputeError):
        column.head(1).dt.replace_time_zone(None)
        return column
    return instants


def bulky_keys(keys: Sequence[str], kinds: Iterable[pl.DataType]) -> frozenset[str]:
    return frozenset(key for key, kind in zip(keys, kinds, strict=True) if kind.is_nested() or kind == pl.Binary)


def without_empty_text(column: pl.Series) -> pl.Series:
    empty = column == ""
    return column.set(empty.fill_null(False), None) if empty.any() else column


def with_column(table: Table, key: str, needs: Sequence[str], compute: Callable[[pl.DataFrame], pl.Series]) -> Table:
    """Returns the table with one more column, which `compute` makes from a frame that has the columns `needs`."""
    column = _Computed(key, needs, compute, table.keys[0])
    pieces = (replace(piece, reader=partial(column.read, piece)) for piece in table.pieces)
    return replace(table, headers=(*table.headers, key), keys=(*table.keys, key), pieces=tuple(pieces))


@dataclass(frozen=True)
class _Computed:
    key: str
    needs: Sequence[str]
    compute: Callable[[pl.DataFrame], pl.Series]
    first_key: str  # It is read to count the rows, if no other column is.

    def read(self, piece: Piece, keys: Sequence[str], as_text: Collection[str]) -> Cells:
        others, texts = ([key for key in each if key != self.key] for each in (keys, as_text))
        if len(others) == len(keys):
            return piece.read(keys, texts)
        cells = piece.read(list(dict.fromkeys([*others, *self.needs])) or [self.first_key], texts)
        added = self.compute(cells.frame)
        frame, stored = (
            pl.DataFrame({key: added if key == self.key else each.get_column(key) for key in keys})
            for each in (cells.frame, cells.stored)
        )
        return replace(cells, frame=frame, original=stored)


def check_cell_lengths(file: str, unit: Unit, frame: pl.DataFrame, lines: Ints) -> None:
    for column in frame.get_columns():
        if column.dtype == pl.String and column.estimated_size() > limits.MAX_CELL_BYTES:
            long = (column.alias("").str.len_bytes() > limits.MAX_CELL_BYTES).arg_true()
            if len(long):
                raise TooLargeError(
                    f"{file}, {unit} {lines[long[0]]}, column {quote(column.name)}: the cell is "
                    f"longer than the limit of {limits.size_text(limits.MAX_CELL_BYTES)}. Shorten it."
                )


def unreadable_column(file: str, name: str, kind: str) -> InputError:
    return InputError(
        f"{file}: column {quote(name)} has a type that cannot be read ({kind}). Write it as plain numbers or text."
    )
