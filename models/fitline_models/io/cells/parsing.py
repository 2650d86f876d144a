"""Converts whole columns of cells to arrays, with the values that `Spelling` gives one cell at a time.

Polars takes the cells that are well formed. Whatever it leaves goes to `Spelling`, which words the errors.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats
from fitline_models.core.literals import numbers
from fitline_models.core.literals.dates import FIRST_DAY, LAST_DAY, MICROSECONDS_A_DAY, offset_of
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.rows import Labels
from fitline_models.io.cells.dictionary import distinct
from fitline_models.model.terms.features import Column

_MAX_PYTHON_CELLS = 32  # Up to this many cells, Python is quicker than starting Polars' kernels.
_ISO_DAY = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_MOMENT = rf"^({_ISO_DAY}[T ][0-9]{{2}}:[0-9]{{2}}:[0-5][0-9](?:\.[0-9]{{1,6}})?)"


def cells_of(frame: pl.DataFrame, key: str) -> pl.Series:
    """Returns a column without its name, which Polars would take for a pattern if it were `*` or `^a$`."""
    return frame.get_column(key).alias("cells")


def read_quantities(cells: pl.Series, column: Column) -> Floats:
    """Reads numbers or days. A missing cell is NaN, and one that cannot be read is infinite."""
    spelling = column.spelling
    if column.kind == "date":
        days = _read_days(cells, spelling)
        return days if spelling.day_shift is None else np.floor(days + spelling.day_shift + 1e-9)
    if spelling.classes:
        return _read_singly(None, as_text(cells), spelling.number)
    if cells.dtype.is_numeric():
        return without_codes(cells.cast(pl.Float64).to_numpy(), spelling)
    text = as_text(cells)
    if len(text) <= _MAX_PYTHON_CELLS:
        return _read_singly(None, text, spelling.number)
    values = np.full(len(text), np.nan)
    if spelling.decimal == ".":
        values[:] = text.cast(pl.Float64, strict=False).to_numpy()
    if len(rest := np.flatnonzero(np.isnan(values))):
        values[rest] = _well_formed_numbers(text.gather(rest), spelling)
    return _read_singly(without_codes(values, spelling), text, spelling.number)


def _read_days(cells: pl.Series, spelling: Spelling) -> Floats:
    if zone := getattr(cells.dtype, "time_zone", None):
        if spelling.only_zone and (spelling.only_zone == "UTC" or offset_of(spelling.only_zone) is None):
            cells, zone = cells.dt.convert_time_zone(spelling.only_zone), spelling.only_zone
        if spelling.local_time and (spelling.zones is None or zone in spelling.zones):
            cells = cells.dt.replace_time_zone(None)
        elif spelling.local_time:
            cells = _with_offsets(cells)
    if cells.dtype in (pl.Date, pl.Datetime):
        days, missing = days_of(cells), spelling.missing_days
        return np.where(np.isin(np.floor(days.clip(FIRST_DAY, LAST_DAY)), missing), np.nan, days) if missing else days
    text = as_text(cells)
    quick = len(text) > _MAX_PYTHON_CELLS and not (spelling.missing_days or spelling.date_format)
    utc = spelling.zones is None or "UTC" in spelling.zones
    return _read_singly(_iso_days(text, utc) if quick else None, text, spelling.days)


def _with_offsets(cells: pl.Series) -> pl.Series:
    """Returns the cells as text, with the offset of any zone."""
    return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f%:z") if getattr(cells.dtype, "time_zone", None) else as_text(cells)


def without_codes(values: Floats, spelling: Spelling) -> Floats:
    """Returns NaN in place of the numbers that stand for a missing value, or the same array if there is none."""
    if spelling.missing_numbers and (coded := np.isin(values, spelling.missing_numbers)).any():
        return np.where(coded, np.nan, values)
    return values


def complaint(cells: pl.Series, row: int, column: Column) -> tuple[str, str]:
    """Returns a bad cell's text, and what is wrong with it."""
    text = _with_offsets(cells.slice(row, 1)).item()
    try:
        (column.spelling.days if column.kind == "date" else column.spelling.number)(text)
    except ValueError as error:
        return text.strip(), str(error)
    raise AssertionError(f"{text!r} is bad in a column but not alone")


def read_labels(cells: pl.Series, spelling: Spelling) -> Labels:
    texts = distinct(as_text(cells))
    return Labels(texts.codes, tuple(map(spelling.label, texts.values.to_list())))


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return cells.cast(pl.String)


def split_numbers(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Returns each cell's digits and template, as `numbers.split` finds them."""
    return text.str.extract(numbers.DIGITS, 0), text.str.replace(numbers.DIGITS, numbers.SLOT)


def _read_singly(values: Floats | None, text: pl.Series, read: Callable[[str], float]) -> Floats:
    """Returns `values`, with each gap filled by reading its cell alone. One that cannot be read becomes infinite."""

    def attempt(cell: str | None) -> float:
        try:
            return read(cell or "")
        except ValueError:
            return np.inf

    if values is None and len(text) <= _MAX_PYTHON_CELLS:
        return np.array([attempt(cell) for cell in text.to_list()], np.float64)
    values = np.full(len(text), np.nan) if values is None else values.copy()
    if len(gaps := np.flatnonzero(~np.isfinite(values))):
        rest = distinct(text.gather(gaps))
        values[gaps] = np.array([attempt(cell) for cell in rest.values.to_list()])[rest.codes]
    return values


def _well_formed_numbers(text: pl.Series, spelling: Spelling) -> Floats:
    mark = spelling.decimal
    digits, templates = split_numbers(text)
    encoded = distinct(templates)
    codes, templates = encoded.codes, encoded.values
    signs, percent = np.full(len(templates), np.nan), np.zeros(len(templates), np.bool_)
    for code, template in enumerate(map(numbers.read_template, templates)):
        if template and spelling.accepts(template.unit):
            signs[code], percent[code] = -1 if template.negative else 1, template.unit == "%"
    plain = digits.str.replace_many(list(numbers.OTHER_MARK[mark] + numbers.SPACERS), [""])
    plain = plain.str.replace(mark, ".", literal=True) if mark != "." else plain
    if percent.any():
        plain = (plain + "e-2").zip_with(pl.Series(percent[codes]), plain)
    sound = digits.str.contains(numbers.WELL_FORMED[mark]) & (text.str.len_bytes() <= numbers.MAX_LENGTH)
    values = plain.cast(pl.Float64, strict=False).to_numpy() * signs[codes]
    return np.where(sound.fill_null(False).to_numpy(), values, np.nan)


def _iso_days(text: pl.Series, utc: bool) -> Floats:
    """Reads ISO dates and times without a zone, or if `utc` also those in UTC. The others are NaN."""
    if text.str.contains(f"^(?:{_ISO_DAY})?$").all():
        return days_of(text.str.to_date("%Y-%m-%d", strict=False))
    moments = text.str.extract(_ISO_MOMENT + (r"(?:Z|\+00:00)?$" if utc else "$")).str.replace(" ", "T", literal=True)
    return days_of(moments.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False))


def days_of(moments: pl.Series) -> Floats:
    """Converts dates or times to days since 1970-01-01. A null becomes NaN."""
    return np.asarray(moments.dt.epoch("us").cast(pl.Float64).to_numpy() / MICROSECONDS_A_DAY)
