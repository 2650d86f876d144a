"""Decides from a whole column whether two digits are a year at all, and of which century."""

import re
from collections.abc import Collection
from datetime import date

from fitline_models.core.literals import dates
from fitline_models.core.text import fold

_TWO_DIGIT_PARTS = re.compile("([0-9]{2})[-/.]([0-9]{1,2})[-/.]([0-9]{2})")
_NAME_AND_NUMBER = re.compile(r"([^\W\d]{3,})[-/.,'’ ]{1,2}([0-9]{1,2})")
_BIRTH = re.compile("born|birth|(?<![a-z])dob(?![a-z])|geb(?:urt|oren|oorte)|naissance|nacimiento|nascita|nascimento")
_MOST_YEARS_AHEAD = 15  # The middle of a column of due dates lies no further in the future: loans run for 30 years.


def may_start_with_year(text: str) -> bool:
    """Tells whether a date could have its year first, as 24-03-15 could."""
    found = _TWO_DIGIT_PARTS.fullmatch(text)
    return found is not None and dates.day_number(found[1], found[2], found[3], dates.LAST_YEAR) is not None


def likely_start_with_year(texts: Collection[str]) -> bool:
    """Tells whether such dates do. Years vary less than days, except in monthly and yearly series."""
    if all(any(map(_starts_or_ends_month, dates.day_readings(text))) for text in texts):
        return False
    firsts, months, lasts = ({text[part] for text in texts} for part in (slice(2), slice(3, -3), slice(-2, None)))
    return len(firsts) < len(months if lasts == {"01"} else lasts)


def _starts_or_ends_month(day: int | None) -> bool:
    return day is not None and 1 in (dates.date_of(day).day, dates.date_of(day + 1).day)


def name_and_number(text: str) -> tuple[int, str] | None:
    """Returns the month and the number of a cell such as Jan-19."""
    found = _NAME_AND_NUMBER.fullmatch(fold(text))
    return (dates.MONTHS[found[1]], found[2]) if found and found[1] in dates.MONTHS else None


def likely_months(cells: Collection[tuple[int, str]]) -> bool:
    """Tells whether such cells are months, and neither days without a year (Jan 5) nor labels (Gen 11, Gen 12)."""
    numbers = sorted(int(number) for _, number in cells)
    if len({month for month, _ in cells}) < 2 or any(len(number) < 2 for _, number in cells):
        return False
    return not (1 <= numbers[0] <= 7 and 28 <= numbers[-1] <= 31)


def last_year(years: Collection[int], header: str, today: date) -> int:
    """Returns the end of the hundred years that are centred on a column's. `years` are as strptime reads them."""
    if not years:
        return dates.LAST_YEAR
    first, last = min(years), max(years)
    if last > today.year and _BIRTH.search(fold(header)):
        past = [year - 100 * (year > today.year) for year in years]
        first, last = min(past), max(past)
    elif last > today.year:
        # The years lie on a circle. They run from one side of its widest gap to the other.
        ordered = sorted(years)
        gap, first = max(((year - ordered[at - 1]) % 100 or 100, year) for at, year in enumerate(ordered))
        first -= 100 * (first + (100 - gap) // 2 > today.year + _MOST_YEARS_AHEAD)
        last = first + 100 - gap
    return (first + last) // 2 + 50
