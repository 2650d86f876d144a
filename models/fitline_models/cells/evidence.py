"""What a column's cells say about its spelling. Evidence is small, and that of two pieces adds up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from fitline_models.cells import dates, numbers
from fitline_models.cells.dates import ORDERS, Order
from fitline_models.cells.numbers import Mark
from fitline_models.cells.parsing import as_text, split_numbers
from fitline_models.cells.places import Places, Witness, note
from fitline_models.cells.spelling import Spelling

# "." and "," are digits that only this decimal mark explains; "1.234" and "1,234" could have either.
# "unseen" cells were judged by their values, without a look at their text.
# Of those, the "typed" ones came without any text.
# "whole" (950) beside "padded" (1.200) is no way to write decimals. "uneven" values might be written so.
Sign = Mark | Order | Literal[
    "filled", "typed", "unseen", "bare", "zero", "1.234", "1,234", "accounting",
    "whole", "padded", "uneven", "date", "either order", "formatted", "not year first"
]  # fmt: skip
MAX_UNITS = 64
_SAMPLE = 16
_SIGNS = rf"[{numbers.DASHES}+(%\s]*"
_NUMBER_LIKE = f"^{_SIGNS}(?:{numbers.CURRENCY})?{_SIGNS}{numbers.DIGITS}[^0-9]*[23]?[^0-9]*$"
_DASH_OR_INFINITY = f"(?i)^.?(?:inf|∞)|^[{numbers.DASHES}]|[{numbers.DASHES}]$"


@dataclass
class Evidence:
    signs: dict[Sign, Witness] = field(default_factory=dict)
    units: dict[str, Witness] = field(default_factory=dict)  # By the unit as written.
    outer_parts: set[tuple[str, str]] = field(default_factory=set)  # Of dates such as 24-03-15.

    def count(self, *signs: Sign) -> int:
        return sum(self.signs[sign].count for sign in signs if sign in self.signs)

    def absorb(self, later: "Evidence") -> None:
        for sign, witness in later.signs.items():
            note(self.signs, sign, witness)
        for unit, witness in later.units.items():
            note(self.units, unit, witness)
        self.outer_parts |= later.outer_parts
        if len(self.units) > MAX_UNITS:  # Only a unit that most cells share will matter.
            self.units = dict(sorted(self.units.items(), key=lambda each: -each[1].count)[:MAX_UNITS])

    @property
    def marks(self) -> list[Mark]:
        """The decimal marks that some cell proves."""
        return [mark for mark in numbers.OTHER_MARK if mark in self.signs]

    @property
    def orders(self) -> list[Order]:
        """The orders of day and month that some cell proves."""
        return [order for order in ORDERS if order in self.signs]

    @property
    def suggests_year_first(self) -> bool:
        """Whether every date could start with its year, and its first part varies less than its last."""
        firsts, lasts = ({each[end] for each in self.outer_parts} for end in (0, 1))
        return not self.count("not year first") and len(firsts) < len(lasts)


def gather(cells: pl.Series, places: Places, spelling: Spelling, closely: bool = True) -> Evidence:
    """The evidence of one piece of a column. Of `spelling`, only the missing values and date format count.

    Unless `closely`, plain numbers are judged by their values, which is far quicker than by their text.
    """
    if cells.dtype.is_integer() and dates.is_all_digits(spelling.date_format):
        cells = as_text(cells)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Date, pl.Datetime):
        evidence = _typed(cells, places, closely)
        if "unseen" in evidence.signs:
            evidence.signs["typed"] = evidence.signs["unseen"]
        return evidence
    text = as_text(cells)
    evidence, frame = Evidence(), pl.DataFrame({"text": text}).with_row_index("row")
    if not closely:
        plain = text.cast(pl.Float64, strict=False).fill_nan(None)
        evidence, frame = _typed(plain, places, closely), frame.filter(plain.is_null())

    def witness(count: int, row: int) -> Witness:
        return Witness(count, places[row], text[row].strip()[: numbers.LONGEST])

    padded = frame.filter(frame["text"].str.contains("^ +- +$"))  # How the accounting format writes zero.
    if len(padded):
        note(evidence.signs, "accounting", witness(len(padded), padded["row"][0]))
    frame = frame.with_columns(frame["text"].str.strip_chars())
    frame = frame.filter(~frame["text"].str.to_lowercase().is_in(list(spelling.missing_quantities)))
    if frame.is_empty():
        return evidence
    note(evidence.signs, "filled", witness(len(frame), frame["row"][0]))
    frame = frame.filter(frame["text"].str.len_bytes() <= numbers.LONGEST)
    date_signs = _date_signs(frame, spelling.date_format, evidence.outer_parts)
    for signs, unit, count, row in (*_number_signs(frame), *date_signs):
        for sign in signs:
            note(evidence.signs, sign, witness(count, row))
        if unit:
            note(evidence.units, unit, witness(count, row))
    return evidence


def _typed(cells: pl.Series, places: Places, closely: bool) -> Evidence:
    filled = len(cells) - cells.null_count()
    if not filled:
        return Evidence()
    if cells.dtype.is_temporal():
        return Evidence(dict.fromkeys(("filled", "date"), Witness(filled, places[0])))
    sample = cells.head(_SAMPLE).to_list()
    row = 0 if sample[0] else (cells != 0).arg_max() or 0
    value = cells[row] if row else sample[0]
    signs: list[Sign] = ["filled", "bare" if value else "zero"]
    if not closely:
        signs.append("unseen")
        if any(each and not _could_be_grouped(float(each)) for each in sample):
            signs.append(".")
        elif _is_uneven([abs(float(each)) for each in sample if each]):
            signs.append("uneven")
    return Evidence(dict.fromkeys(signs, Witness(filled, places[row], str(value).removesuffix(".0"))))


def _could_be_grouped(value: float) -> bool:
    """Whether the text of this value might be a whole number, with or without a point for thousands."""
    return value.is_integer() or (1 <= abs(value) < 1000 and round(value, 3) == value)


def _is_uneven(values: list[float]) -> bool:
    """As 950, 1.200 and 2.400 are, once they have been parsed with a decimal point."""
    fractions = [each for each in values if not each.is_integer()]
    return bool(fractions) and max(fractions) < 100 <= max(values)


Sort = tuple[list[Sign], str, int, int]  # The signs and unit of some cells, their count, and the first's row.


def _sorts(frame: pl.DataFrame, **keys: pl.Series) -> pl.DataFrame:
    """The distinct keys, each with its count and first row, in the order of those rows."""
    grouped = frame.select("row", **keys).group_by(list(keys))
    return grouped.agg(pl.len(), pl.col("row").min()).sort("row")


def _number_signs(frame: pl.DataFrame) -> Iterator[Sort]:
    if frame["text"].str.contains(f"[{''.join(numbers.TO_ASCII)}]").any():
        frame = frame.with_columns(frame["text"].str.replace_many(numbers.TO_ASCII))
    likely = frame["text"].str.contains(_NUMBER_LIKE)
    wordy = frame.filter(~likely & frame["text"].str.contains(_DASH_OR_INFINITY))
    for text, count, row in _sorts(wordy, text=wordy["text"]).iter_rows():
        if unit := numbers.dash_unit(text):
            yield ["accounting"], unit, count, row
        elif numbers.is_infinity(text):
            yield ["bare"], "", count, row
    frame = frame.filter(likely)
    if frame.is_empty():
        return
    digits, templates = split_numbers(frame["text"])
    sorts = _sorts(
        frame,
        template=templates,
        point=digits.str.contains(numbers.WELL_FORMED["."]),
        comma=digits.str.contains(numbers.WELL_FORMED[","]),
        has_point=digits.str.contains(".", literal=True),
        has_comma=digits.str.contains(",", literal=True),
        nonzero=digits.str.contains("[1-9]"),
        padded=digits.str.ends_with("0"),
    )
    for text, point, comma, has_point, has_comma, nonzero, padded, count, row in sorts.iter_rows():
        template = numbers.read_template(text)
        if template is None or not (point or comma):
            continue
        signs: list[Sign] = [] if template.unit else ["bare" if nonzero else "zero"]
        if point != comma:
            signs.append("." if point else ",")
        elif has_point or has_comma:
            signs.append("1.234" if has_point else "1,234")
            signs += ["padded"] if padded else []
        elif nonzero:
            signs.append("whole")
        if template.bracketed:
            signs.append("accounting")
        yield signs, template.unit, count, row


def _date_signs(frame: pl.DataFrame, date_format: str | None, outer_parts: set[tuple[str, str]]) -> Iterator[Sort]:
    """Also adds to `outer_parts`."""
    frame = frame.filter(pl.col("text").str.len_chars() <= dates.LONGEST)
    if date_format:
        fitting = frame.filter(frame["text"].str.contains(_outline(date_format)))
        sorts = _sorts(fitting, text=fitting["text"])
        follows = [dates.formatted(text, date_format) is not None for text in sorts["text"]]
        sorts = sorts.filter(pl.Series(follows, dtype=pl.Boolean))
        if len(sorts):
            yield ["date", "formatted"], "", int(sorts["len"].sum()), sorts["row"][0]
            frame = frame.filter(~pl.col("text").is_in(sorts["text"].implode()))
    frame = frame.filter(frame["text"].str.contains(dates.OUTLINE))
    days = frame["text"].str.replace(dates.CLOCK, "")
    found: dict[Sign, tuple[int, int]] = {}
    for day, count, row in _sorts(frame, day=days).iter_rows():
        day_first, month_first = dates.day_readings(day)
        if day_first is None and month_first is None:
            continue
        sign: Sign = "date" if day_first == month_first else "either order"
        if day_first is None or month_first is None:
            sign = "month first" if day_first is None else "day first"
        signs: set[Sign] = {sign, "date"}
        if dates.year_first(day) is None:
            signs.add("not year first")
        else:
            outer_parts.add((day[:2], day[-2:]))
        for each in signs:
            earlier, first = found.get(each, (0, row))
            found[each] = earlier + count, first
    for sign, (count, row) in found.items():
        yield [sign], "", count, row


def _outline(date_format: str) -> str:
    """A pattern that spares strptime the cells which cannot follow its format."""
    pattern = ""
    for part in re.findall("%.|.", date_format):
        pattern += "[0-9]+" if part[1:] in set("dmyYHIMSjf") else ".+" if part[0] == "%" else "[^0-9]+"
    return f"^{pattern}$"
