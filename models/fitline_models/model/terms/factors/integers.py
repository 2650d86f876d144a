"""Defines the factor that reads a whole number, or the day of a date, as a category."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature


@stored_as("Integers")
@dataclass(frozen=True)
class Integers(Factor):
    """Has a slot for each integer from `low` to `high`, and one with no effect for the values past either end."""

    use: ClassVar[Literal["look_up"]] = "look_up"
    low: int
    high: int

    def width(self, feature: NumberFeature) -> int:
        return self.high - self.low + 1

    def expression(self, feature: NumberFeature) -> Expression:
        share = Expression("position", (VALUE // 1, self.low - 1.0, self.high + 1.0))
        return (share * (self.width(feature) + 1.0) + 0.5) // 1

    def table(self, feature: NumberFeature, coefficients: Floats) -> Floats:
        return np.insert(coefficients, [0, len(coefficients)], 0.0, axis=0)

    def usual(self, feature: NumberFeature) -> float:
        return 0
