"""Counts what a column's cells say about its spelling. Evidence is small, and that of two pieces adds up."""

from dataclasses import dataclass, field
from typing import Literal

from fitline_models.core.errors import InputError
from fitline_models.core.literals import numbers
from fitline_models.core.literals.dates import ORDERS, Order
from fitline_models.core.literals.numbers import Mark
from fitline_models.core.text import quote
from fitline_models.io.cells import short_years
from fitline_models.io.tables.table import Occurrences, note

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
MAX_UNITS = 64
_FEWEST_EARLY_DAYS = 3


@dataclass
class SpellingEvidence:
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
        if len(self.units) > MAX_UNITS:  # Only a unit that most cells share will matter.
            self.units = dict(sorted(self.units.items(), key=lambda each: -each[1].count)[:MAX_UNITS])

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
