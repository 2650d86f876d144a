"""The fields that a version's prediction form has, each filled in with a typical value."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Literal

from fitline_models.core.text import day
from fitline_models.model.terms.features import CategoryFeature, NumberFeature
from fitline_models.model.version import Fit, Histogram
from fitline_models.reporting.wording import number, printable
from fitline_service.console.pictures.fitted import by_effect

_MOST_IN_VIEW = 12
_SHORT_SPAN = 7  # Dates that span fewer days than this need the time of day.


@dataclass(frozen=True)
class Field:
    name: str
    type: Literal["number", "date", "datetime-local", "select", "text"]
    value: str | None
    hint: str = ""
    required: bool = False
    choices: tuple[tuple[str | None, str], ...] = ()  # What is sent, and what is shown.
    unit: str = ""


def form_of(fit: Fit) -> tuple[list[Field], list[Field]]:
    """The fields in view, and those folded away. A long form leads with the strongest features."""
    spreads = iter(fit.reference.numbers)
    fields = {
        each.name: _choice(each) if isinstance(each, CategoryFeature) else _quantity(fit, each, next(spreads))
        for each in fit.model.features
    }
    if len(fields) <= _MOST_IN_VIEW + 3:
        return list(fields.values()), []
    return [fields.pop(each.name) for each in by_effect(fit.record)[:_MOST_IN_VIEW]], list(fields.values())


def _typical(feature: NumberFeature, spread: Histogram) -> float:
    """About the median. The mean of a skewed column, such as the area of a pool, is typical of no row."""
    shares, bounds = spread.shares[:-1], (feature.low, *spread.edges, feature.high)
    half = sum(shares) / 2
    middle = bisect_left(list(accumulate(shares)), half)
    if spread.edges and middle in (0, len(spread.edges)):  # Only one repeated value can fill half of the rows.
        return feature.high if middle else feature.low
    return bounds[middle] / 2 + bounds[middle + 1] / 2


def _quantity(fit: Fit, feature: NumberFeature, spread: Histogram) -> Field:
    required, blank = not feature.nullable, "; may be blank" if feature.nullable else ""
    low, middle, high = feature.low, _typical(feature, spread), feature.high
    if feature.kind == "date":
        if (series := fit.record.series) and series.date == feature.name:
            middle = float(series.next_dates(1)[0])
        daily = any(each.cycle == "daily" for each in fit.model.encoder.reading_of)
        moment, hint = (
            datetime(1970, 1, 1) + timedelta(seconds=round(middle * 86_400)),
            f"{day(low)} to {day(high)}{blank}",
        )
        if daily or (high - low < _SHORT_SPAN and (low % 1 or high % 1)):
            return Field(feature.name, "datetime-local", moment.isoformat(timespec="seconds"), hint, required)
        return Field(feature.name, "date", moment.date().isoformat(), hint, required)
    # To a hundredth or so of the usual range. Whole bounds suggest a count, so it is whole too.
    usual = spread.edges[-1] - spread.edges[0] if len(spread.edges) > 1 else high - low
    decimals = 2 - math.floor(math.log10(usual)) if 0 < usual < math.inf else 12
    rounded = round(middle, min(decimals, 0) if low.is_integer() and high.is_integer() else decimals)
    typical = min(max(rounded, low), high)
    hint = f"{number(low, 6)} to {number(high, 6)}{blank}".replace(",", "")  # As they are typed.
    return Field(feature.name, "number", f"{typical:.15g}", hint, required, unit=feature.spelling.unit)


def _choice(feature: CategoryFeature) -> Field:
    if feature.many_levels:  # Too many to list, and they may be people.
        return Field(feature.name, "text", "new", f"One of {len(feature.levels):,}, or a new one", not feature.nullable)
    choices: list[tuple[str | None, str]] = [(level, printable(level)) for level in feature.levels]
    commonest = max(zip(feature.shares, feature.levels, strict=False), default=(0, None))[1]
    if feature.pooled and feature.accepts_unseen:
        choices.append((feature.code_names[-1], "(something else)"))
    if feature.nullable:
        choices.append((None, "(missing)"))
    return Field(feature.name, "select", commonest, choices=tuple(choices))
