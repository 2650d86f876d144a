"""Defines the factor that is a number itself, or a power of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from math import comb
from operator import mul
from typing import Self

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature


@stored_as("Power")
@dataclass(frozen=True)
class Power(Factor):
    """Reads a number as ((value - centre) / scale)^exponent."""

    exponent: int = 1
    centred: bool = True  # Keeps digits, but is the same model only beside all the lower powers.

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return (feature.name if self.exponent == 1 else f"{feature.name}^{self.exponent}",)

    def expression(self, feature: NumberFeature) -> Expression:
        return reduce(mul, [(VALUE - feature.centre * self.centred) * (1 / feature.scale)] * self.exponent)

    def expansion(self, feature: NumberFeature) -> Iterator[tuple[Self | None, Fraction]]:
        """Multiplies out the centred power by the binomial theorem."""
        shift, scale = -Fraction(feature.centre * self.centred), Fraction(feature.scale)
        for kept in range(0 if shift else self.exponent, self.exponent + 1):
            share = comb(self.exponent, kept) * shift ** (self.exponent - kept) / scale**self.exponent
            yield (replace(self, exponent=kept) if kept else None), share
