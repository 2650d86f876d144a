"""Defines the factors with an indicator column for each level: of a category, or of a whole number."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import CategoryFeature, NumberFeature


@stored_as("Levels")
@dataclass(frozen=True)
class Levels(Factor):
    """Has a slot for each of the feature's codes, `average` included."""

    use: ClassVar[Literal["look_up"]] = "look_up"
    reference: str | None = None  # The level with no column, from which the others are measured.
    only: tuple[str, ...] | None = None  # If given, the other levels have no column.

    def codes(self, feature: CategoryFeature) -> Ints:
        """Returns the codes of the levels that have a column."""
        if self.only is None and self.reference is None:
            return np.arange(feature.average)
        wanted = set(feature.code_names if self.only is None else self.only) - {self.reference}
        return np.flatnonzero([name in wanted for name in feature.code_names])

    def width(self, feature: CategoryFeature) -> int:
        return len(self.codes(feature))

    def names(self, feature: CategoryFeature) -> tuple[str, ...]:
        return tuple(f"{feature.name}={feature.code_names[code]}" for code in self.codes(feature))

    def expression(self, feature: CategoryFeature) -> None:
        return None

    def table(self, feature: CategoryFeature, coefficients: Floats) -> Floats:
        table = np.zeros((feature.average + 1, *coefficients.shape[1:]))
        table[self.codes(feature)] = coefficients
        if not feature.many_levels:  # A random effect's average is 0.
            table[-1] = (table[:-1].T @ feature.shares).T
        return table

    def usual(self, feature: CategoryFeature) -> float:
        return feature.average


@stored_as("Integers")
@dataclass(frozen=True)
class Integers(Factor):
    """Has a slot for each integer or day from `low` to `high`, and one with no effect for those past either end."""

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
