"""Defines the factor that reads a date's hour, weekday or month as a category."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature

Unit = Literal["hour", "weekday", "weekend", "month"]


def day_of_year(time: Expression) -> Expression:
    """Counts the days since 1 March, by Neri and Schneider's calendar (2022)."""
    day_of_century = ((time // 1 + 719_468) * 4 + 3) % 146_097 // 4
    return (day_of_century * 4 + 3) % 1_461 // 4


_TIME = VALUE + 1e-9  # In days. A double may hold 13:00 as a microsecond less.
_WEEKDAY = (_TIME // 1 + 3) % 7  # 1970-01-01 was a Thursday.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
UNITS: Mapping[Unit, tuple[Expression, tuple[str, ...], str]] = {
    "hour": (_TIME * 24 // 1 % 24, tuple(map(str, range(24))), "daily"),
    "weekday": (_WEEKDAY, _WEEKDAYS, "weekly"),
    "weekend": (_WEEKDAY // 5, ("no", "yes"), "weekly"),
    "month": (((day_of_year(_TIME) * 5 + 461) // 153 - 1) % 12, _MONTHS, "yearly"),
}


@stored_as("Calendar")
@dataclass(frozen=True)
class Calendar(Factor):
    """Has a slot for each hour, weekday or month, and then one for their average."""

    use: ClassVar[Literal["look_up"]] = "look_up"
    unit: Unit
    reference: int | None = None  # The slot with no column, from which the others are measured.

    @property
    def labels(self) -> tuple[str, ...]:
        return UNITS[self.unit][1]

    @property
    def cycle(self) -> str:
        return UNITS[self.unit][2]

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        labels = (label for slot, label in enumerate(self.labels) if slot != self.reference)
        return tuple(f"{self.unit}({feature.name})={label}" for label in labels)

    def expression(self, feature: NumberFeature) -> Expression:
        return UNITS[self.unit][0]

    def table(self, feature: NumberFeature, coefficients: Floats) -> Floats:
        table = coefficients if self.reference is None else np.insert(coefficients, self.reference, 0.0, axis=0)
        return np.concatenate([table, table.mean(axis=0, keepdims=True)])

    def usual(self, feature: NumberFeature) -> float:
        return len(self.labels)
