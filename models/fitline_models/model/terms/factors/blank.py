"""Defines the indicator of a missing number. Its other factors read the mean there, and this one corrects them."""

from dataclasses import dataclass

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import BLANK, Expression
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature


@stored_as("Blank")
@dataclass(frozen=True)
class Blank(Factor):
    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        return (f"{feature.name}=(missing)",)

    def expression(self, feature: NumberFeature) -> Expression:
        return BLANK
