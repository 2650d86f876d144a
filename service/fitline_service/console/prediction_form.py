"""Builds the fields of a version's prediction form, filled in with a typical row."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.text import day
from fitline_models.inference.forecast import key_columns
from fitline_models.inference.plausibility import Plausibility
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit, Histogram
from fitline_models.reporting.wording import number, printable
from fitline_service.console.pictures.fitted import by_effect

_MAX_FIELDS_IN_VIEW = 12
_TIME_OF_DAY_SPAN = 7  # Dates that span fewer days than this need the time of day.


@dataclass(frozen=True)
class Field:
    name: str
    type: Literal["number", "date", "datetime-local", "select", "text"]
    value: str | None
    hint: str = ""
    required: bool = False
    choices: tuple[tuple[str | None, str], ...] = ()  # What is sent, and what is shown.
    unit: str = ""


def form_of(fit: Fit, is_admin: bool) -> tuple[list[Field], list[Field]]:
    """Returns the fields in view, and those folded away. A long form leads with the strongest features."""
    encoder = fit.model.encoder
    medians = list(map(_median, encoder.numbers, fit.reference.numbers))
    row = _determined(
        fit,
        np.array(
            [*medians, *(np.argmax(each.shares[: len(each.levels)] or [0]) for each in encoder.categories)], float
        ),
    )
    values = dict(zip((each.name for each in (*encoder.numbers, *encoder.categories)), row.tolist(), strict=True))
    values |= _first_series(fit)
    fields = {
        each.name: _choice(each, int(values[each.name]), is_admin)
        if isinstance(each, CategoryFeature)
        else _quantity(fit, each, values[each.name])
        for each in fit.model.features
    }
    if len(fields) <= _MAX_FIELDS_IN_VIEW + 3:
        return list(fields.values()), []
    return [fields.pop(each.name) for each in by_effect(fit.record)[:_MAX_FIELDS_IN_VIEW]], list(fields.values())


def _first_series(fit: Fit) -> dict[str, float]:
    """Returns the values or codes of the first series' keys. The commonest value of each may name no real series."""
    first = {name: column.values[0] for name, column in key_columns(fit).items()} if fit.timeline else {}
    numbers = {name: value for name, value in first.items() if isinstance(value, float)}
    categories = (each for each in fit.model.encoder.categories if first.get(each.name) in each.levels)
    return numbers | {each.name: each.levels.index(first[each.name]) for each in categories}


def _median(feature: NumberFeature, spread: Histogram) -> float:
    """Estimates the median from the histogram, in round figures. A skewed column's mean would be no typical value."""
    low, high = feature.low, feature.high
    shares, bounds = spread.shares[:-1], (low, *spread.edges, high)
    at = bisect_left(list(accumulate(shares)), sum(shares) / 2)
    if spread.edges and at in (0, len(spread.edges)):  # Only one repeated value can fill half of the rows.
        return high if at else low
    # To a hundredth or so of the usual range. Whole bounds suggest a count, so it is whole too.
    usual = spread.edges[-1] - spread.edges[0] if len(spread.edges) > 1 else high - low
    decimals = 2 - math.floor(math.log10(usual)) if 0 < usual < math.inf else 12
    decimals = min(decimals, 0) if low.is_integer() and high.is_integer() else decimals
    return min(max(round(bounds[at] / 2 + bounds[at + 1] / 2, decimals), low), high)


@np.errstate(all="ignore")
def _determined(fit: Fit, row: Floats) -> Floats:
    """Changes one feature at a time until the training rows determine the prediction for `row`.

    Medians break identities, such as a total and its parts. A row holds the numbers, and then the categories' codes.
    """
    checks, encoder = Plausibility(fit), fit.model.encoder
    count, features = len(encoder.numbers), list[Feature]([*encoder.numbers, *encoder.categories])

    def encoded(rows: Floats) -> Encoded:
        return Encoded.of(fit.model, rows[:, :count], list(rows[:, count:].T.astype(np.int64)))

    def changed(at: int, values: Floats) -> Floats:
        return np.where(np.arange(len(row)) == at, values[:, None], row)

    while fit.support and fit.support.gaps and (broken := checks.gaps_of(encoded(row[None]))) is not None:
        names = {name for gap in np.flatnonzero(broken[0]) for name in fit.support.gaps.features[gap]}
        tried = [row[None]]
        for at, each in reversed([(at, each) for at, each in enumerate(features) if each.name in names]):
            if isinstance(each, CategoryFeature):
                values = np.argsort(each.shares[: len(each.levels)])[::-1][:_MAX_FIELDS_IN_VIEW].astype(float)
            else:  # The secant method finds where each offset is 0.
                here, there = checks.offsets(encoded(changed(at, row[at] + np.array([0, each.scale]))))
                values = np.array([float(f"{root:.8g}") for root in row[at] + each.scale * here / (here - there)])
                values = values[(each.low <= values) & (values <= each.high)]
            tried.append(changed(at, values))
        gaps = checks.gaps_of(encoded(rows := np.concatenate(tried)))
        if gaps is None or not (best := gaps.sum(axis=1).argmin()):
            break
        row = rows[best]
    return row


def _quantity(fit: Fit, feature: NumberFeature, middle: float) -> Field:
    required, blank = not feature.nullable, "; may be blank" if feature.nullable else ""
    low, high = feature.low, feature.high
    if feature.kind == "date":
        if (series := fit.record.series) and series.date == feature.name:
            middle = float(series.next_dates(1)[0])
        daily = any(each.cycle == "daily" for each in fit.model.encoder.reading_of)
        moment, hint = (
            datetime(1970, 1, 1) + timedelta(seconds=round(middle * 86_400)),
            f"Trained on {day(low)} to {day(high)}{blank}",
        )
        if daily or (high - low < _TIME_OF_DAY_SPAN and (low % 1 or high % 1)):
            return Field(feature.name, "datetime-local", moment.isoformat(timespec="seconds"), hint, required)
        return Field(feature.name, "date", moment.date().isoformat(), hint, required)
    hint = f"{number(low, 6)} to {number(high, 6)}{blank}".replace(",", "")  # As they are typed.
    return Field(feature.name, "number", f"{middle:.15g}", hint, required, unit=feature.spelling.unit)


def _choice(feature: CategoryFeature, code: int, is_admin: bool) -> Field:
    level = feature.levels[code] if feature.levels else None
    if feature.many_levels:  # Too many to list, and they may be people.
        hint = f"One of {len(feature.levels):,}, or a new one"
        return Field(feature.name, "text", level if is_admin else "new", hint, not feature.nullable)
    choices: list[tuple[str | None, str]] = [(level, printable(level)) for level in feature.levels]
    if feature.pooled and feature.accepts_unseen:
        choices.append((feature.code_names[-1], "(something else)"))
    if feature.nullable:
        choices.append((None, "(missing)"))
    return Field(feature.name, "select", level, choices=tuple(choices))
