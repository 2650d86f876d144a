"""Counts what a column's cells say about its spelling. Evidence is small, and that of two pieces adds up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import time
from functools import lru_cache
from typing import Literal

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.core.literals import dates, numbers
from fitline_models.core.literals.dates import ORDERS, Order
from fitline_models.core.literals.numbers import Mark
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.text import quote
from fitline_models.io.cells import short_years
from fitline_models.io.cells.dictionary import DictionaryArray, encode
from fitline_models.io.cells.parsing import as_text, split_numbers
from fitline_models.io.tables.limits import PEEK_ROWS
from fitline_models.io.tables.table import Occurrences, Places, note

# "." and "," are digits that only this decimal mark explains; "1.234" and "1,234" could have either.
# "unseen" cells were judged by their values, without a look at their text.
# Of those, the "typed" ones came without any text.
# "hundreds" (950) beside only such cells as 1.200 is no way to write decimals. "uneven" values might be written so.
# "early day" and "late day" are dates that spell out their order, with a day up to 12 or above.
# "padded" cells are whole numbers with a leading zero, and "digits" are all that hold nothing but digits.
# A "short month" is a date such as Jan-19, which only its whole column can tell from a day or a label.
Sign = Mark | Order | Literal[
    "filled", "typed", "unseen", "bare", "zero", "1.234", "1,234", "accounting", "hundreds", "uneven",
    "padded", "digits", "date", "either order", "formatted", "not year first", "early day", "late day", "short month"
]  # fmt: skip
_MAX_UNITS = 64  # The units that are counted for one column.
ROWS_FOR_MARK = 1000  # A sample of this many rows tells a column's decimal mark.
_FEWEST_EARLY_DAYS = 3  # With fewer converted dates, it may be chance that none has a day above 12.


@dataclass
class SpellingEvidence:
    """Counts the cells of a column that show each sign of how its numbers or dates are written."""

    signs: dict[Sign, Occurrences] = field(default_factory=dict)
    units: dict[str, Occurrences] = field(default_factory=dict)  # By the unit as written.
    short_dates: set[str] = field(default_factory=set)  # Those such as 24-03-15, which may start with the year.
    short_months: set[tuple[int, str]] = field(default_factory=set)  # The month and number of those such as Jan-19.
    years: set[int] = field(default_factory=set)  # Those written with two digits, as strptime reads them.
    widths: set[int] = field(default_factory=set)  # Of the cells of digits.
    zones: set[str] = field(default_factory=set)  # As in `Spelling.zones`. Gathered only for local times.

    def count(self, *signs: Sign) -> int:
        return sum(self.signs[sign].count for sign in signs if sign in self.signs)

    def absorb(self, later: "SpellingEvidence") -> None:
        for sign, found in later.signs.items():
            note(self.signs, sign, found)
        for unit, found in later.units.items():
            note(self.units, unit, found)
        self.short_dates |= later.short_dates
        self.short_months |= later.short_months
        self.years |= later.years
        self.widths |= later.widths
        self.zones |= later.zones
        if len(self.units) > _MAX_UNITS:  # Only a unit that most cells share will matter.
            self.units = dict(sorted(self.units.items(), key=lambda each: -each[1].count)[:_MAX_UNITS])

    @property
    def marks(self) -> list[Mark]:
        """Returns the decimal marks that some cell proves."""
        return [mark for mark in numbers.OTHER_MARK if mark in self.signs]

    @property
    def orders(self) -> list[Order]:
        """Returns the orders of day and month that some cell proves."""
        return [order for order in ORDERS if order in self.signs]

    @property
    def suggests_year_first(self) -> bool:
        return not self.count("not year first") and short_years.likely_start_with_year(self.short_dates)

    @property
    def date_count(self) -> int:
        doubted = self.short_months and not short_years.likely_months(self.short_months)
        return self.count("date") - (self.count("short month") if doubted else 0)

    @property
    def suggests_codes(self) -> bool:
        """Tells whether digits are padded to one width, or mostly begin with 0, as postcodes do, unlike a stray 07."""
        padded, digits = self.count("padded"), self.count("digits")
        return padded > 0 and digits >= self.count("bare", "zero") and (len(self.widths) == 1 or 2 * padded > digits)

    def refuse_half_converted_dates(self, column: str, advice: str = "") -> None:
        """Raises if a spreadsheet of the other order converted 05/01/2024 wrongly, and left 13/01/2024 as text."""
        if self.orders and self.count("early day") >= _FEWEST_EARLY_DAYS and not self.count("late day", "either order"):
            early, late = self.signs["early day"], self.signs[self.orders[0]]
            raise InputError(
                f"{early.place.at(column)}: {quote(early.text)} may have its day and month swapped. A spreadsheet "
                f"seems to have converted only the dates with a day up to 12, and not {quote(late.text)} on "
                f"{late.place.line}. Import the original again with the {self.orders[0]}{advice}."
            )


PADDED = "^0+[1-9][0-9]*$"
_PLAIN_MIDNIGHT = "[T ]0?0:00(?::00(?:[.,]0+)?)?$"
_WHOLE_YEAR = re.compile("[0-9]{4}")
_SIGNS = rf"[{numbers.DASHES}+(%\s]*"
_NUMBER_LIKE = f"^{_SIGNS}(?:{numbers.CURRENCY})?{_SIGNS}{numbers.DIGITS}[^0-9]*[23]?[^0-9]*$"
_DASH_OR_INFINITY = f"(?i)^.?(?:inf|∞)|^[{numbers.DASHES}]|[{numbers.DASHES}]$"

# Tests that every text gets. They run together, as a call to Polars costs more than a thousand texts do.
_TEXT = pl.col("text")
_NUMBER_TESTS = {"number_like": _TEXT.str.contains(_NUMBER_LIKE), "dash_or_inf": _TEXT.str.contains(_DASH_OR_INFINITY)}
_TESTS = _NUMBER_TESTS | {
    "digits": _TEXT.str.contains("^[0-9]+$"),
    "foreign": _TEXT.str.contains(f"[{''.join(numbers.TO_ASCII)}]"),
    "date_like": _TEXT.str.contains(dates.OUTLINE) & (_TEXT.str.len_chars() <= dates.MAX_LENGTH),
}


def gather(
    cells: pl.Series | DictionaryArray, places: Places, spelling: Spelling, by_text: bool = True
) -> SpellingEvidence:
    """Returns the evidence in one piece of a column. Of `spelling`, only the missing values and date format count.

    Unless `by_text`, plain numbers are judged by their values, which is far quicker than by their text.
    """
    if isinstance(cells, DictionaryArray):
        if cells.is_text:
            return _of_text(cells, places, spelling, by_text)
        cells = cells.values
    all_digits = cells.dtype.is_integer() and dates.is_all_digits(spelling.date_format)
    if all_digits or not (cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime)):
        return _of_text(encode(as_text(cells)), places, spelling, by_text)
    evidence = _of_values(cells, places, by_text)
    if spelling.local_time and isinstance(cells.dtype, pl.Datetime):
        zone = cells.dtype.time_zone
        evidence.zones = {zone or ""} if zone or (cells.dt.time() != time()).any() else set()
    if "unseen" in evidence.signs:
        evidence.signs["typed"] = evidence.signs["unseen"]
    return evidence


def _of_text(cells: DictionaryArray, places: Places, spelling: Spelling, by_text: bool) -> SpellingEvidence:
    evidence = SpellingEvidence()
    frame = pl.DataFrame({"text": cells.values, "row": cells.first_rows(), "len": cells.counts()})

    def occurrences(count: int, row: int) -> Occurrences:
        return Occurrences(count, places[row], cells.cell(row).item().strip()[: numbers.MAX_LENGTH])

    def note_all(sign: Sign, found: pl.DataFrame) -> None:
        if len(found):
            note(evidence.signs, sign, occurrences(int(found["len"].sum()), found["row"][0]))

    if not by_text and (plain := cells.values.cast(pl.Float64, strict=False)).count():
        plain = plain.fill_nan(None)
        evidence = _of_values(plain.gather(cells.codes), places, by_text)
        note_all("padded", frame.filter(_TEXT.str.contains(PADDED)))
        frame = frame.filter(plain.is_null())
    text = _TEXT.str.strip_chars()
    filled = ~text.str.to_lowercase().is_in(list(spelling.missing_quantities))
    frame = frame.with_columns(
        accounting=_TEXT.str.contains("^ +- +$"),  # How that format writes zero.
        filled=filled,
        text=pl.when(filled & (text.str.len_bytes() <= numbers.MAX_LENGTH)).then(text),
    ).with_columns(**_TESTS)
    note_all("accounting", _where(frame, frame["accounting"]))
    note_all("filled", _where(frame, frame["filled"]))
    if len(digits := _where(frame, frame["digits"])):
        note_all("digits", digits)
        note_all("padded", digits.filter(_TEXT.str.contains(PADDED)))
        evidence.widths = set(digits["text"].str.len_bytes().unique())
    if spelling.local_time:
        timed = frame["text"].filter(~frame["text"].str.contains(_PLAIN_MIDNIGHT))
        zones = set(timed.str.extract(dates.CLOCK, dates.ZONE_GROUP).drop_nulls().unique())
        if "%z" in (spelling.date_format or ""):
            zones = {dates.zone_of(each, spelling.date_format) for each in timed} - {""} or zones
        evidence.zones = set(map(dates.zone_name, zones))
    for signs, unit, count, row in (*_number_signs(frame), *_date_signs(frame, spelling.date_format, evidence)):
        for sign in signs:
            note(evidence.signs, sign, occurrences(count, row))
        if unit:
            note(evidence.units, unit, occurrences(count, row))
    return evidence


def _where(frame: pl.DataFrame, passed: pl.Series) -> pl.DataFrame:
    """Filters rows, without a call to Polars in the usual case that all pass or none does."""
    count = passed.sum()
    return frame if count == len(frame) else frame.filter(passed) if count else frame.clear()


def _of_values(cells: pl.Series, places: Places, by_text: bool) -> SpellingEvidence:
    filled = len(cells) - cells.null_count()
    if not filled:
        return SpellingEvidence()
    if cells.dtype.is_temporal():
        return SpellingEvidence(dict.fromkeys(("filled", "date"), Occurrences(filled, places[0])))
    sample = cells.head(PEEK_ROWS).to_list()
    row = 0 if sample[0] else (cells != 0).arg_max() or 0
    value = cells[row] if row else sample[0]
    signs: list[Sign] = ["filled", "bare" if value else "zero"]
    if not by_text:
        signs.append("unseen")
        if any(each and not _could_be_grouped(float(each)) for each in sample):
            signs.append(".")
        elif cells.dtype.is_float() and _is_uneven(cells):
            signs.append("uneven")
    return SpellingEvidence(dict.fromkeys(signs, Occurrences(filled, places[row], str(value).removesuffix(".0"))))


def _could_be_grouped(value: float) -> bool:
    """Tells whether the text of this value might be a whole number, with or without a point for thousands."""
    return value.is_integer() or (1 <= abs(value) < 1000 and round(value, 3) == value)


def _is_uneven(cells: pl.Series) -> bool:
    """Tells whether values look like 950, 1.200 and 2.400 parsed with a decimal point, from a spread sample."""
    sizes = np.abs(cells.gather_every(len(cells) // ROWS_FOR_MARK + 1).to_numpy())
    if not (fractional := sizes > np.floor(sizes)).any():
        return False
    among_hundreds = fractional[(sizes >= 100) & (sizes < 1000)]
    return 3 * int(np.count_nonzero(among_hundreds)) < len(among_hundreds)


_Group = tuple[list[Sign], str, int, int]  # The signs and unit of some cells, their count, and the first's row.


def _groups(frame: pl.DataFrame, **keys: pl.Series | pl.Expr) -> pl.DataFrame:
    """Returns the distinct keys, each with its count and first row, in the order of those rows."""
    grouped = frame.select("row", "len", **keys).group_by(list(keys))
    return grouped.agg(pl.col("len").sum(), pl.col("row").min()).sort("row")


def _number_signs(frame: pl.DataFrame) -> Iterator[_Group]:
    if frame["foreign"].any():
        frame = frame.with_columns(_TEXT.str.replace_many(numbers.TO_ASCII)).with_columns(**_NUMBER_TESTS)
    for text, row, count, *_ in _where(frame, frame["dash_or_inf"] & ~frame["number_like"]).iter_rows():
        if unit := numbers.dash_unit(text):
            yield ["accounting"], unit, count, row
        elif numbers.is_infinity(text):
            yield ["bare"], "", count, row
    frame = _where(frame, frame["number_like"])
    if frame.is_empty():
        return
    digits, templates = split_numbers(frame["text"])
    groups = _groups(
        frame,
        template=templates,
        point=digits.str.contains(numbers.WELL_FORMED["."]),
        comma=digits.str.contains(numbers.WELL_FORMED[","]),
        has_point=digits.str.contains(".", literal=True),
        has_comma=digits.str.contains(",", literal=True),
        nonzero=digits.str.contains("[1-9]"),
        hundreds=digits.str.len_bytes() == 3,
    )
    for text, point, comma, has_point, has_comma, nonzero, hundreds, count, row in groups.iter_rows():
        template = numbers.read_template(text)
        if template is None or not (point or comma):
            continue
        signs: list[Sign] = [] if template.unit else ["bare" if nonzero else "zero"]
        if point != comma:
            signs.append("." if point else ",")
        elif has_point or has_comma:
            signs.append("1.234" if has_point else "1,234")
        elif hundreds:
            signs.append("hundreds")
        if template.bracketed:
            signs.append("accounting")
        yield signs, template.unit, count, row


def _date_signs(frame: pl.DataFrame, date_format: str | None, evidence: SpellingEvidence) -> Iterator[_Group]:
    """Yields the signs of each group of dates, and adds those with a two-digit year to `evidence`."""
    if date_format:
        short = _TEXT.str.len_chars() <= dates.MAX_LENGTH
        fitting = frame.filter(short, _TEXT.str.contains(_format_pattern(date_format)))
        groups = _groups(fitting, text=fitting["text"])
        read = [dates.formatted(text, date_format) for text in groups["text"]]
        groups = groups.filter(pl.Series([each is not None for each in read], dtype=pl.Boolean))
        if "%y" in date_format:
            evidence.years |= {dates.date_of(dates.whole_day(each)).year for each in read if each is not None}
        if len(groups):
            yield ["date", "formatted"], "", int(groups["len"].sum()), groups["row"][0]
            frame = frame.filter(~_TEXT.is_in(groups["text"].implode()))
    frame = _where(frame, frame["date_like"])
    if frame.is_empty():
        return
    found: dict[tuple[Sign, ...], tuple[int, int]] = {}
    for text, count, row in _groups(frame, day=_TEXT.str.replace(dates.CLOCK, "")).iter_rows():
        signs, month, year = _signs_of_day(text)
        if month:
            evidence.short_months.add(month)
        if year:
            evidence.years.add(year)
        if signs and "not year first" not in signs:
            evidence.short_dates.add(text)
        earlier, first = found.get(signs, (0, row))
        found[signs] = earlier + count, first
    for signs, (count, row) in found.items():
        yield list(signs), "", count, row


@lru_cache(maxsize=32_768)  # The pieces of a table share their days.
def _signs_of_day(text: str) -> tuple[tuple[Sign, ...], tuple[int, str] | None, int | None]:
    """Returns a date's signs, and its entries for the evidence's `short_months` and `years`, if any."""
    short = not _WHOLE_YEAR.search(text)
    month = short_years.name_and_number(text) if short else None
    day_first, month_first = dates.day_readings(text)
    if (day := month_first if day_first is None else day_first) is None:
        return (), month, None
    read = dates.date_of(day)
    signs: list[Sign] = ["date", "short month"] if month else ["date"]
    if day_first is None or month_first is None:
        signs.append("month first" if day_first is None else "day first")
    elif day_first != month_first:
        signs.append("either order")
    elif read.day != read.month:
        signs.append("early day" if read.day <= 12 else "late day")
    if not (short and short_years.may_start_with_year(text)):
        signs.append("not year first")
    return tuple(signs), month, read.year if short else None


def _format_pattern(date_format: str) -> str:
    """Returns a pattern that spares strptime the cells which cannot follow its format."""
    pattern = ""
    for part in re.findall("%.|.", date_format):
        pattern += "[0-9]+" if part[1:] in set("dmyYHIMSjf") else ".+" if part[0] == "%" else "[^0-9]+"
    return f"^{pattern}$"
