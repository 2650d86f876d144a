"""Defines the factor that is a number's natural logarithm."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature


@stored_as("Log")
@dataclass(frozen=True)
class Log(Factor):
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
