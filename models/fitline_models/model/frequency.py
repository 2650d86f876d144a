"""Defines the calendars that a series may step through. Dates are days since 1970-01-01."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.factors.numeric import YEAR

DAY = 86_400  # Seconds.
_NAMES = {
    "second": (("week", 7 * DAY), ("day", DAY), ("hour", 3_600), ("minute", 60), ("second", 1)),
    "month": (("year", 12), ("quarter", 3), ("month", 1)),
    "business day": (("business day", 1),),
    "half month": (("month", 2), ("half month", 1)),
    "period": (("period", 1),),
}


@stored_as("Frequency")
@dataclass(frozen=True)
class Frequency:
    """Describes one step of a series. A period is one of a 4-4-5 calendar, with three of whole weeks a quarter."""

    unit: Literal["second", "month", "business day", "half month", "period"]
    size: int = 1
    day_of_month: int = 1  # For months, and a month's first half. 31 is each month's last.
    later_day: int = 16  # For a month's second half.
    periods: tuple[int, ...] = ()  # The date of each period. The last three lengths then repeat.

    @property
    def days(self) -> float:
        """Returns a step's mean length."""
        lengths = {"second": 1 / DAY, "business day": 7 / 5, "half month": YEAR / 24}
        return self.size * lengths.get(self.unit, YEAR / 12)

    def spelt(self, steps: int) -> str:
        """Spells a number of steps, as in `12 months`, `1 business day` or `90 minutes`."""
        whole = self.size * (steps if self.days < 1 or self.unit == "half month" else 1)  # 168 hours are 1 week.
        name, length = next(each for each in _NAMES[self.unit] if whole % each[1] == 0)
        count = steps * self.size // length
        return f"{count:,} {name}{'' if count == 1 else 's'}"

    def steps(self, dates: Floats) -> Floats:
        """Returns a count that rises by 1 with each step."""
        if self.unit == "second":
            return np.round(dates * DAY) / self.size
        if self.unit == "period":  # Before the first, each quarter has 91 days too.
            known = self._periods_until(dates.max(initial=0))
            earlier = np.minimum(dates - known[0], 0) * 3 / 91
            return np.asarray(np.round(np.interp(dates, known, np.arange(len(known))) + earlier))
        days = np.floor(dates + 1e-9).astype("datetime64[D]")
        if self.unit == "business day":
            return np.asarray(np.busday_count("1970-01-01", days) / self.size)
        months = days.astype("datetime64[M]")
        if self.unit == "month":
            return months.astype(np.int64) / self.size
        later = 2 * ((days - months).astype(np.int64) + 1) > self.day_of_month + self.later_day
        return np.asarray(2.0 * months.astype(np.int64) + later)

    def slots(self, dates: Floats, season: int) -> Ints:
        """Returns each date's place in a cycle of so many steps."""
        return np.floor(self.steps(dates)).astype(np.int64) % season

    def after(self, date: float, periods: int) -> Floats:
        """Returns the next dates."""
        ahead = self.size * np.arange(1, periods + 1)
        if self.unit == "second":
            return (round(date * DAY) + ahead) / DAY
        day = np.datetime64(int(whole := np.floor(date + 1e-9)), "D")
        if self.unit == "period":
            known = self._periods_until(date + (periods + 3) * self.days)
            return np.asarray(known[known > date][:periods] + (date - whole))
        if self.unit == "business day":
            days = np.busday_offset(day, ahead, roll="backward")
        else:
            counts, later = round(self.steps(np.array([date]))[0] * self.size) + ahead, np.zeros_like(ahead)
            if self.unit == "half month":
                counts, later = np.divmod(counts, 2)
            months, wanted = counts.astype("datetime64[M]"), np.where(later, self.later_day, self.day_of_month)
            days = np.minimum(months.astype(day.dtype) + (wanted - 1), (months + 1).astype(day.dtype) - 1)
        return np.asarray(days.astype(np.int64) + (date - whole))

    def _periods_until(self, date: float) -> Ints:
        quarters = max(0, int(date - self.periods[-1]) // 91 + 1)
        return np.append(self.periods, self.periods[-1] + np.tile(np.diff(self.periods[-4:]), quarters).cumsum())
