"""Finds values such as -999 and 9999-12-31, which may stand for a missing one and would ruin a slope."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.literals import dates
from fitline_models.io.tables.table import Occurrences, Place, Places, note
from fitline_models.model.terms.features import Column, Kind

_MOST_SUSPECTS_AT_AN_END = 4  # Of the range of one segment.
_FEWEST_OTHERS = 5  # Without these, no value can be called far from the rest.
# The least gap between a placeholder and the other values: in multiples of their range, and for a date in days.
_LEAST_GAP, _LEAST_GAP_IF_PLAUSIBLE, _LEAST_GAP_DAYS = 2, 6, 3650

_MACHINE_LIMITS = r"-?3276[78]|65535|-?214748364[78]|4294967295"
_NUMBER = re.compile(rf"-?9+(\.9+)?|-?99+[78]|-?(777+|888+)|-(1|77|88|98|[1-9]00+|111+|666+)|{_MACHINE_LIMITS}|.*e\+.*")
_EVEN_ALONE = re.compile(rf"(-|9)99+(\.9+)?|{_MACHINE_LIMITS}")  # The others are too often real to doubt one cell.
# The turn of a century, the years from 2200, and where the clocks of Excel, Unix and SQL Server begin or end.
_DATE = re.compile(
    r"..(99|00|01)-(12-3.|01-01)|(2[2-9]|[3-9].|00)..-.*|(1753|1904|1970)-01-01|1969-12-31|2038-01-19|2079-06-06"
)


@dataclass
class ValueRange:
    """Holds a column's range. Extreme values that look like placeholders are kept apart from `low` and `high`."""

    missing: int = 0
    low: float = math.inf
    high: float = -math.inf
    suspects: dict[float, Occurrences] = field(default_factory=dict)

    @property
    def ends(self) -> tuple[float, float]:
        """Returns the lowest and highest of all values."""
        return min([self.low, *self.suspects]), max([self.high, *self.suspects])

    def absorb(self, later: "ValueRange") -> None:
        self.missing += later.missing
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        for value, found in later.suspects.items():
            note(self.suspects, value, found)

    def placeholders(self, column: Column, rows: int) -> Iterator[Occurrences]:
        """Yields the suspects that lie far from the other values, unless --keep names them."""
        others = rows - self.missing - sum(found.count for found in self.suspects.values())
        for value, found in self.suspects.items():
            if others >= _FEWEST_OTHERS and self._is_far(value, found, column.kind) and not _kept(found.text, column):
                yield found

    def _is_far(self, value: float, found: Occurrences, kind: Kind) -> bool:
        gap, width = max(self.low - value, value - self.high), self.high - self.low
        if kind == "date":
            return gap > max(width / 2, _LEAST_GAP_DAYS)
        if found.count == 1 and not _EVEN_ALONE.fullmatch(found.text):
            return False
        if value <= -99 and self.low >= 0 and found.text.startswith("-99"):  # Whatever the column's scale.
            return True
        plausible = abs(value) < 99 or (found.count == 1 and value > 0)  # 999 is a common price.
        return width > 0 and gap > width * (_LEAST_GAP_IF_PLAUSIBLE if plausible else _LEAST_GAP)


def range_of(values: Floats, kind: Kind, places: Places | list[Place]) -> ValueRange:
    """Finds the values' range and suspects."""
    found, rest = ValueRange(int(np.count_nonzero(np.isnan(values))), *ends_of(values)), values
    pattern = _DATE if kind == "date" else _NUMBER
    for _ in range(_MOST_SUSPECTS_AT_AN_END):
        texts = {end: written(end, kind) for end in (found.low, found.high) if math.isfinite(end)}
        if not (suspects := [end for end, text in texts.items() if pattern.fullmatch(text)]):
            break
        for value in suspects:
            where = rest == value
            found.suspects[value] = Occurrences(int(np.count_nonzero(where)), places[int(where.argmax())], texts[value])
            rest = np.where(where, np.nan, rest)
        found.low, found.high = ends_of(rest)
    return found


def ends_of(values: Floats) -> tuple[float, float]:
    """Returns the lowest and highest values that are not missing."""
    return float(np.fmin.reduce(values, initial=math.inf)), float(np.fmax.reduce(values, initial=-math.inf))


def written(value: float, kind: Kind = "number") -> str:
    return dates.date_of(dates.whole_day(value)).isoformat() if kind == "date" else repr(value).removesuffix(".0")


def _kept(text: str, column: Column) -> bool:
    read = column.spelling.written_days if column.kind == "date" else column.spelling.written_number
    for each in column.spelling.keep:
        with suppress(ValueError):
            if text in (each, written(read(each), column.kind)):
                return True
    return False
