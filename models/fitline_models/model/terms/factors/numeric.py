"""Defines the factors with one column, which multiplies: a power, a logarithm, a blank's indicator and a wave."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from math import comb
from operator import mul
from typing import Self

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import BLANK, VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature

YEAR = 365.2425  # Days.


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


@stored_as("Log")
@dataclass(frozen=True)
class Log(Factor):
    """Reads a number as its natural logarithm."""

    centred: bool = True

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return (f"log({feature.name})",)

    def expression(self, feature: NumberFeature) -> Expression:
        return Expression("log", (VALUE,)) - self._centre(feature)

    def expansion(self, feature: NumberFeature) -> Iterator[tuple[Self | None, Fraction]]:
        yield self, Fraction(1)
        if centre := self._centre(feature):
            yield None, -Fraction(centre)

    def _centre(self, feature: NumberFeature) -> float:
        return math.log(feature.centre) if self.centred and feature.centre else 0.0


@stored_as("Blank")
@dataclass(frozen=True)
class Blank(Factor):
    """Is 1 where a number is missing. Its other factors read the mean there, and this one corrects them."""

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return (f"{feature.name}=(missing)",)

    def expression(self, feature: NumberFeature) -> Expression:
        return BLANK


@stored_as("Wave")
@dataclass(frozen=True)
class Wave(Factor):
    """Reads a date as a Fourier term: the sine or cosine of 2π · harmonic · the periods since 1970."""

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
