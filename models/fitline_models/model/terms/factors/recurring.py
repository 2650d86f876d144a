"""Defines the times that recur in a series: a cycle's slots, special days of the year or month, and holidays."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import ClassVar, Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.calendar import UNITS, day_of_year
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.numeric import YEAR
from fitline_models.model.terms.features import NumberFeature

SeasonUnit = Literal["hour", "weekday", "month", "hour_of_week", "period", "day_of_year", "day_of_month", "month_end"]
_LAST_DAYS = 5  # Of a month, counted from its end.


def _day_of_month(time: Expression) -> Expression:
    return (day_of_year(time) * 5 + 461) % 153 // 5


_HOURS = tuple(f"{day} {hour}:00" for day in UNITS["weekday"][1] for hour in range(24))
_DATES = tuple(
    f"{(each := date(2003, 3, 1) + timedelta(at)).day} {UNITS['month'][1][each.month - 1]}" for at in range(366)
)
_ENDS = (*(f"{back}last day" for back in ("fifth-", "fourth-", "third-", "second-", "")), *[""] * (31 - _LAST_DAYS))
_UNITS: dict[str, tuple[Expression, tuple[str, ...], str | None]] = {
    **{unit: UNITS[unit] for unit in ("hour", "weekday", "month")},
    "hour_of_week": (UNITS["weekday"][0] * 24 + UNITS["hour"][0], _HOURS, "weekly"),
    "day_of_year": (day_of_year(VALUE + 1e-9), _DATES, None),
    "day_of_month": (_day_of_month(VALUE + 1e-9), tuple(map(str, range(1, 32))), None),
    "month_end": (_day_of_month(VALUE + (_LAST_DAYS + 1e-9)), _ENDS, None),
}


@stored_as("Season")
@dataclass(frozen=True)
class Season(Factor):
    """Looks up a date's place in a cycle. A last slot, with no effect, stands for an average date."""

    use: ClassVar[Literal["look_up"]] = "look_up"
    unit: SeasonUnit
    columns: tuple[int, ...] = ()  # The slots that have a coefficient.
    periods: int = 0  # For the unit `period`: how many divide a year,
    start: float = 0.0  # and a date at which one begins.

    @property
    def labels(self) -> tuple[str, ...]:
        """Returns each slot's name. One with none is never given a column."""
        return tuple(map(str, range(1, self.periods + 1))) if self.periods else _UNITS[self.unit][1]

    @property
    def cycle(self) -> str | None:
        return "yearly" if self.periods else _UNITS[self.unit][2]

    @property
    def event(self) -> str | None:
        return None if self.cycle else self.unit

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return tuple(f"{self.unit}({feature.name})={self.labels[slot]}" for slot in self.columns)

    def expression(self, feature: NumberFeature) -> Expression:
        if self.periods:
            return (VALUE - self.start) // (YEAR / self.periods) % self.periods
        return _UNITS[self.unit][0]

    def table(self, feature: NumberFeature, coefficients: Floats) -> Floats:
        table = np.zeros((len(self.labels) + 1, *coefficients.shape[1:]))
        table[list(self.columns)] = coefficients
        return table

    def usual(self, feature: NumberFeature) -> float:
        return len(self.labels)


@stored_as("Holiday")
@dataclass(frozen=True)
class Holiday(Factor):
    """Looks up how many days or weeks a date is from a holiday. It holds the holiday's dates, so it never changes."""

    use: ClassVar[Literal["look_up"]] = "look_up"
    name: str
    dates: tuple[int, ...]  # Rising, and far enough apart that their surroundings do not touch.
    step: int  # In days: 1 or 7.
    reach: int  # The steps on either side that have a slot.
    columns: tuple[int, ...] = ()  # The slots that have a coefficient.

    @property
    def labels(self) -> tuple[str, ...]:
        """Returns each slot's name. Dates between two holidays fall in the later slots, which have none."""
        unit = "day" if self.step == 1 else "week"
        offsets = range(-self.reach, self.reach + 1)
        near = (f"{self.name} {at:+} {unit}{'s' * (abs(at) > 1)}" if at else self.name for at in offsets)
        return (*near, *[""] * len(offsets))

    @property
    def event(self) -> str:
        return self.name

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return tuple(self.labels[slot] for slot in self.columns)

    def expression(self, feature: NumberFeature) -> Expression:
        # The position among the edges goes from odd to even across a holiday's surroundings.
        around = -self.reach * self.step, (self.reach + 1) * self.step
        edges = [float(day + offset) for day in self.dates for offset in around]
        position = Expression("position", ((VALUE + 1e-9) // 1 + 0.5, edges[0] - 1, *edges))
        return (position + 1) % 2 * (2 * self.reach + 1) // 1

    def table(self, feature: NumberFeature, coefficients: Floats) -> Floats:
        table = np.zeros((len(self.labels), *coefficients.shape[1:]))
        table[list(self.columns)] = coefficients
        return table

    def usual(self, feature: NumberFeature) -> float:
        return len(self.labels) - 1
