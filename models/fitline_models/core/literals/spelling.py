"""Describes how one column's cells are written, and reads single cells as numbers, dates or labels."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Context
from functools import cached_property

from fitline_models.core.literals import dates, numbers
from fitline_models.core.literals.dates import Order
from fitline_models.core.literals.numbers import OTHER_MARK, Mark
from fitline_models.core.tags import stored_as
from fitline_models.core.text import fold, listing, quote

_SPREADSHEET_ERRORS = (
    "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!",
    "#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#¡valor!", "#¡div/0!", "#н/д", "#дел/0!",
)  # fmt: skip
MISSING = frozenset(
    ("", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "?", "--", *numbers.DASHES, *_SPREADSHEET_ERRORS)
)
MISSING_QUANTITY = frozenset(("none", "nat", "."))  # Missing as a number or a date, but fine as a label.
# Excel counts from 1900 or 1904, and a cell does not say which.
_DAY_NUMBER = re.compile(r"[1-6][0-9]{4}(?:[.,][0-9]+)?")
_DAY_NUMBER_OF_1970 = 25_569

TRUTH_PAIRS = (
    ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"), ("off", "on"),
    ("falsch", "wahr"), ("nein", "ja"), ("nee", "ja"), ("nej", "ja"), ("faux", "vrai"), ("non", "oui"),
    ("falso", "verdadero"), ("falso", "vero"), ("no", "sí"), ("no", "si"), ("não", "sim"),
    ("hayir", "evet"), ("ложь", "истина"), ("нет", "да"),
)  # fmt: skip
TRUTH_WORDS = {"false": False, "no": False, "true": True, "yes": True}

_NUMERAL = re.compile(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?")
_SHORTEST = re.compile("[1-9][0-9]{0,39}")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_EXACT = Context(prec=80)


@stored_as("Spelling")
@dataclass(frozen=True)
class Spelling:
    """Says how a column's cells are written, and reads single cells. The defaults are those of a clean file."""

    decimal: Mark = "."  # Settles 1,234 and 1.234. Digits that only the other mark explains are read too.
    unit: str = ""  # A cell may leave it out, but may not have another.
    dash_is_zero: bool = False
    date_order: Order | None = None
    date_format: str | None = None
    na: tuple[str, ...] = ()  # Missing, beside the usual words.
    keep: tuple[str, ...] = ()  # Usual words that are real here.
    truth: tuple[str, ...] = ()  # The labels for false and true, in a yes/no column.
    numerals: tuple[str, ...] = ()  # Labels such as 020 that stay as written, and that 20 stands for.
    local_time: bool = False  # Times are on the local clock, which calendar terms need, and not in UTC.
    # The zones of training's local times: offsets, tz database names, or "" for times without one. Whole days add
    # none. If None, every time keeps its clock as written.
    zones: tuple[str, ...] | None = None
    last_year: int = dates.LAST_YEAR  # The latest that a two-digit year can mean.
    parts: tuple[str, ...] = ()  # The columns that a date may be joined from, such as a year and a month.
    day_numbers: bool = False  # A number is a date, as spreadsheets count them from 1900.
    day_shift: float | None = None  # Times are local midnights in UTC. Adding this reaches the day that they begin.
    classes: tuple[str, ...] = ()  # Of a target with two labels: those that are read as 0 and as 1.

    @cached_property
    def missing_labels(self) -> frozenset[str]:
        """Returns the folded words that mean a missing label."""
        return MISSING - set(map(fold, self.keep)) | set(map(fold, self.na)) | {""}

    @cached_property
    def missing_quantities(self) -> frozenset[str]:
        """Returns the folded words that mean a missing number or date."""
        return self.missing_labels | MISSING_QUANTITY

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        """Returns the values that `na` names, so that -999 is missing however it is written or typed."""
        values = []
        for text in () if self.classes else self.na:
            with suppress(ValueError):
                values.append(self.written_number(text))
        return tuple(values)

    @cached_property
    def missing_days(self) -> tuple[int, ...]:
        """Returns the days that `na` names, such as 9999-12-31, whatever their time of day."""
        days = []
        for text in self.na:
            with suppress(ValueError):
                days.append(dates.whole_day(self.written_days(text)))
        return tuple(days)

    def number(self, text: str) -> float:
        """Reads a number, or NaN if it is missing. Raises ValueError, with a sentence for the user, if it is none."""
        if self.classes:
            return self._class_of(text)
        if self.dash_is_zero and numbers.dash_unit(text) == "":
            return 0.0
        if fold(text) in self.missing_quantities:
            return math.nan
        value = self.written_number(text)
        if value in self.missing_numbers:
            return math.nan
        if math.isinf(value):
            raise ValueError(f"{quote(text.strip())} is not a finite number.")
        return value

    def _class_of(self, text: str) -> float:
        """Reads a two-class label as 0 or 1. If the classes are a no and a yes, their usual words are read too."""
        if (label := self.label(text)) is None:
            return math.nan
        own = tuple(map(fold, self.classes))
        for pair in (own, ("0", "1"), ("false", "true"), ("no", "yes")) if own in TRUTH_PAIRS else (own,):
            if fold(label) in pair:
                return float(pair.index(fold(label)))
        raise ValueError(f"{quote(label)} is neither {quote(self.classes[0])} nor {quote(self.classes[1])}.")

    def written_number(self, text: str) -> float:
        """Returns what the text says, even if that is infinite or a code for a missing value."""
        unit, value = "", None
        if parts := numbers.split(text):
            unit, value = parts[1].unit, numbers.value_of(*parts, self.decimal)
            if value is None:
                value = numbers.value_of(*parts, OTHER_MARK[self.decimal])
        elif currency := numbers.dash_unit(text):
            unit, value = currency, 0.0
        elif numbers.is_infinity(text):
            value = math.inf if text.strip()[0] not in numbers.DASHES else -math.inf
        if value is None or (unit.isalpha() and not self.unit and not numbers.is_currency(unit)):
            raise ValueError(f"{quote(text.strip())} is not a number.")
        if not self.accepts(unit):
            expected = f"is in {quote(self.unit)}" if self.unit else "has no unit"
            raise ValueError(f"{quote(text.strip())} is in {quote(unit)}, but this column {expected}.")
        return value

    def accepts(self, unit: str) -> bool:
        """Tells whether a cell may have this unit. A bare column takes %, as a sheet's 0.05 is exported as 5%."""
        return not unit or numbers.unit_key(unit) == numbers.unit_key(self.unit or "%")

    def days(self, text: str) -> float:
        """Reads days since 1970-01-01, or NaN if missing. Raises ValueError if the text is not surely one date."""
        if fold(text) in self.missing_quantities:
            return math.nan
        days = self.written_days(text)
        if self.missing_days and dates.whole_day(days) in self.missing_days:
            return math.nan
        zone = "" if self.zones is None else dates.zone_of(text.strip(), self.date_format)
        days = self._on_local_clock(text.strip(), days, zone) if zone else days
        return days if self.day_shift is None else float(math.floor(days + self.day_shift + 1e-9))

    @property
    def only_zone(self) -> str | None:
        """Returns the zone that times are converted to, if training had just one."""
        return self.zones[0] or None if self.zones and len(self.zones) == 1 else None

    @property
    def doubtful_offsets(self) -> tuple[int, ...]:
        """Returns the offsets an hour from training's fixed one, which may or may not be its summer or winter time."""
        offset = dates.offset_of(self.only_zone or "")
        return (offset - 60, offset + 60) if offset else ()

    def _on_local_clock(self, text: str, days: float, zone: str) -> float:
        """Moves a time with a zone to training's clock. Where whole days were learnt, midnight names its day."""
        offset = dates.offset_of(zone) or 0
        if dates.zone_name(zone) in (self.zones or ()) or (not self.zones and days.is_integer()):
            return days
        if self.only_zone and offset not in self.doubtful_offsets:
            shift = dates.offset_at(self.only_zone, days - offset / 1440) - offset
            return (round(days * dates.MICROSECONDS_A_DAY) + shift * 60_000_000) / dates.MICROSECONDS_A_DAY
        known = listing([each for each in self.zones or () if each]) or "no zone"
        raise ValueError(
            f"{quote(text)} cannot be put on the local clock, as training's times had {known}. "
            "Write the local time, without a zone."
        )

    def written_days(self, text: str) -> float:
        """Returns what the text says, even if that stands for a missing date."""
        text = text.strip()
        if self.day_numbers and _DAY_NUMBER.fullmatch(text):
            return float(text.replace(",", ".")) - _DAY_NUMBER_OF_1970
        if self.date_format and len(text) <= dates.MAX_LENGTH:
            days = dates.formatted(text, self.date_format, self.local_time, self.last_year)
            if days is not None:
                return days
        found = dates.readings(text, self.local_time, self.last_year) if len(text) <= dates.MAX_LENGTH else {}
        if self.date_order and self.date_order in found:
            return found[self.date_order]
        if not found:
            hint = " If it is a spreadsheet's day number, format it as a date." if _DAY_NUMBER.fullmatch(text) else ""
            raise ValueError(f"{quote(text)} is not a date, such as 2024-12-31.{hint}")
        if self.date_order:
            raise ValueError(f"{quote(text)} is not a date with the {self.date_order}, as this column's are.")
        if len(set(found.values())) > 1:
            raise ValueError(f"{quote(text)} could have the day or the month first. Write it as YYYY-MM-DD.")
        return next(iter(found.values()))

    def label(self, value: str | bool | int | float | None) -> str | None:
        """Returns a category's label, the same for `2`, `2.0` and `"2"`, or None if it is missing."""
        if value is None:
            return None
        text = trimmed(str(value).lower() if isinstance(value, bool) else str(value))
        folded, numeral = fold(text), plain_numeral(text)
        if folded in self.missing_labels or numeral in self._missing_numerals:
            return None
        if self.truth and folded in TRUTH_WORDS:
            return self.truth[TRUTH_WORDS[folded]]
        if numeral is None:
            return text
        return self._as_written.get(folded) or self._as_written.get(numeral, numeral)

    def is_missing_label(self, text: str) -> bool:
        """Tells whether `label` would give None, in less time."""
        return self.label(text) is None if self.na else fold(text) in self.missing_labels

    @cached_property
    def _missing_numerals(self) -> frozenset[str]:
        return frozenset(filter(None, (plain_numeral(text.strip()) for text in self.na)))

    @cached_property
    def _as_written(self) -> dict[str, str]:
        by_value = {plain_numeral(each) or each: each for each in self.numerals}
        return by_value | {fold(each): each for each in self.numerals}


def trimmed(text: str) -> str:
    """Strips outer spaces, and the `.0` that a whole number gains in a column of floats."""
    text = text.strip()
    whole = "." in text and _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def plain_numeral(text: str) -> str | None:
    """Returns the shortest spelling of a numeral, such as `20` for `020`, or None for any other text."""
    if _SHORTEST.fullmatch(text):  # Spares a million ids the decimal arithmetic.
        return text
    if not _NUMERAL.fullmatch(text):
        return None
    return format(_EXACT.normalize(_EXACT.create_decimal(text)), "f")
