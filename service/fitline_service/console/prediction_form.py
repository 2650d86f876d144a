"""The fields that a version's prediction form has, each filled in with a typical value."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from fitline_models.summary.wording import day, number, printable
from fitline_models.terms.features import CategoryFeature, Feature
from fitline_models.version.version import Fit
from fitline_service.console.pictures.fitted import by_effect

_MOST_IN_VIEW = 12
_SHORT_SPAN = 7  # Dates that span fewer days than this need the time of day.


@dataclass(frozen=True)
class Field:
    name: str
    type: Literal["number", "date", "datetime-local", "select"]
    value: str | None
    hint: str = ""
    required: bool = False
    choices: tuple[tuple[str | None, str], ...] = ()  # What is sent, and what is shown.


def form_of(fit: Fit) -> tuple[list[Field], list[Field]]:
    """The fields in view, and those folded away. A long form leads with the strongest features."""
    fields = {feature.name: _field(feature) for feature in fit.model.features}
    if len(fields) <= _MOST_IN_VIEW + 3:
        return list(fields.values()), []
    return [fields.pop(each.name) for each in by_effect(fit.record)[:_MOST_IN_VIEW]], list(fields.values())


def _field(feature: Feature) -> Field:
    if isinstance(feature, CategoryFeature):
        return _choice(feature)
    required, blank = not feature.nullable, "; may be blank" if feature.nullable else ""
    low, mean, high = feature.low, feature.mean, feature.high
    if feature.kind == "date":
        moment, hint = datetime(1970, 1, 1) + timedelta(days=mean), f"{day(low)} to {day(high)}{blank}"
        if high - low < _SHORT_SPAN and (low % 1 or high % 1):
            return Field(feature.name, "datetime-local", moment.isoformat(timespec="seconds"), hint, required)
        return Field(feature.name, "date", moment.date().isoformat(), hint, required)
    # The mean, to a hundredth or so of the range. Whole bounds suggest a count, so it is whole too.
    decimals = 2 - math.floor(math.log10(high - low)) if 0 < high - low < math.inf else 12
    typical = round(mean, min(decimals, 0) if low.is_integer() and high.is_integer() else decimals)
    hint = f"{number(low, 6)} to {number(high, 6)}{blank}".replace(",", "")  # As they are typed.
    return Field(feature.name, "number", f"{typical:.15g}", hint, required)


def _choice(feature: CategoryFeature) -> Field:
    choices: list[tuple[str | None, str]] = [(level, printable(level)) for level in feature.levels]
    commonest = max(zip(feature.shares, feature.levels, strict=False), default=(0, None))[1]
    if feature.pooled and feature.accepts_unseen:
        choices.append((feature.code_names[-1], "(something else)"))
    if feature.nullable:
        choices.append((None, "(missing)"))
    return Field(feature.name, "select", commonest, choices=tuple(choices))
