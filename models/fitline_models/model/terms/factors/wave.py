"""Defines a Fourier term: one harmonic of a date's yearly or daily cycle."""

import math
from dataclasses import dataclass

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature

YEAR = 365.2425  # Days.


@stored_as("Wave")
@dataclass(frozen=True)
class Wave(Factor):
    """Reads a date as the sine or cosine of 2π · harmonic · the periods since 1970."""

    harmonic: int
    cosine: bool
    period: float = YEAR  # Or 1, for a day.

    @property
    def cycle(self) -> str:
        return "yearly" if self.period == YEAR else "daily"

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return (f"{self.cycle}_{'cos' if self.cosine else 'sin'}{self.harmonic}({feature.name})",)

    def expression(self, feature: NumberFeature) -> Expression:
        return Expression("sin", (VALUE * (math.tau * self.harmonic / self.period) + self.cosine * math.pi / 2,))

    def usual(self, feature: NumberFeature) -> float:
        return 0.0
