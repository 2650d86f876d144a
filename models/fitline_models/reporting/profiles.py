"""Computes a model's profiles: what it predicts as some features move, with the rest at their averages.

A profile is shown only within the training rows' support, since elsewhere it would be a guess.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.model.linear_model import LinearMap
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.expression import evaluate
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.levels import Integers
from fitline_models.model.terms.factors.numeric import Power
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import isolate

MOST_LEVELS = 24
RARE_SHARE = 0.01  # A level with a smaller share of the rows can have a wild coefficient, which would hide the others.
_FEWEST_EDGES_TO_TRIM = 7  # With fewer bin edges, a few values hold most rows, and the tail is all there is to see.
_MONDAY = 11_323.0  # 2001-01-01, which starts a year, a week and a day.

_SUPPORT_SHARE = 0.02  # A point is within some rows' support if more than this share lies on each side.


@dataclass(frozen=True, eq=False)
class Grid:
    """Holds values of a feature, or of one part of a date, spread along an axis."""

    name: str
    feature: Feature
    values: Floats  # Numbers, or a category's codes.
    places: Floats  # Where they stand on the axis.
    labels: tuple[str, ...] = ()  # Of levels or weekdays, which stand at 0, 1, 2 and so on.
    cycle: str | None = None

    @staticmethod
    def of(feature: Feature, steps: int = 61, most_levels: int | None = MOST_LEVELS, least_share: float = 0) -> "Grid":
        """Returns a grid over a number's training range, or over two or more of a category's commonest levels."""
        if isinstance(feature, NumberFeature):
            values = np.linspace(feature.low, feature.high, steps)
            return Grid(feature.name, feature, values, values)
        shares = np.array(feature.shares)
        common = np.argsort(-shares, kind="stable")[: max(2, int((shares >= min(least_share, 1 / len(shares))).sum()))]
        codes = np.sort(common[:most_levels])
        labels = tuple(feature.code_names[code] for code in codes)
        return Grid(feature.name, feature, codes.astype(float), np.arange(len(codes), dtype=float), labels)

    @staticmethod
    def of_part(
        fit: Fit, part: str, steps: int = 61, most_levels: int | None = MOST_LEVELS, least_share: float = 0
    ) -> "Grid":
        """Returns a grid for one of `Encoder.parts`: a curve's usual range with its knots, or one turn of a cycle."""
        encoder = fit.model.encoder if part in fit.model.encoder.parts else fit.model.encoder.fixed
        factors = [each for each in _factors(encoder) if encoder.part_of(each) == part]
        feature, cycle = encoder.feature_of(factors[0]), factors[0].cycle
        if cycle == "weekly":
            days = np.arange(5.0 if fit.record.series and fit.record.series.frequency.unit == "business day" else 7.0)
            return Grid(part, feature, _MONDAY + days, days, Calendar(0, "weekday").labels[: len(days)], cycle)
        if cycle == "daily":
            return Grid(part, feature, _MONDAY + np.arange(24) / 24, np.arange(24.0), cycle=cycle)
        if cycle:
            dates = np.linspace(_MONDAY, _MONDAY + 364, 365)
            return Grid(part, feature, dates, dates, cycle=cycle)
        grid = replace(Grid.of(feature, steps, most_levels, least_share), name=part)
        knots = [knot for each in factors if isinstance(each, Curve) for knot in each.knots]
        if knots and isinstance(feature, NumberFeature):
            low, high = usual_range(fit, feature)
            values: Floats = np.unique(np.clip([*np.linspace(low, high, steps), *knots], low, high))
            return replace(grid, values=values, places=values)
        return grid

    def only(self, chosen: Ints) -> "Grid":
        """Returns the grid of these values alone, in this order."""
        if not self.labels:
            return replace(self, values=self.values[chosen], places=self.places[chosen])
        labels = tuple(self.labels[each] for each in chosen)
        return replace(self, values=self.values[chosen], places=np.arange(len(labels), dtype=float), labels=labels)

    @property
    def omission(self) -> str:
        """Returns a sentence for the caption, if some levels are not drawn."""
        feature, shown = self.feature, len(self.values)
        if isinstance(feature, CategoryFeature) and shown < feature.average:
            return f" Only {shown} values of {isolate(feature.name)} are shown, of {feature.average:,}."
        return ""

    def place(self, sampled: Sequence[float | str | None]) -> Floats:
        """Returns where sampled values stand on the axis, or NaN for a blank or a level that is not drawn."""
        if isinstance(self.feature, NumberFeature):
            return np.array(sampled, dtype=float)
        places: dict[int | None, float] = dict(zip(self.values.astype(int), self.places, strict=True))
        codes = [self.feature.code_of(None if each is None else str(each)) for each in sampled]
        return np.array([places.get(code, np.nan) for code in codes])


class WhatIf:
    """Holds the predictions where the named features, or parts of a date, take the given values."""

    def __init__(self, fit: Fit, values: Mapping[str, Floats]) -> None:
        self._fit, self._values = fit, values
        self.linear = fit.model.linear(*self._readings(fit.model.encoder))

    @staticmethod
    def along(fit: Fit, grid: Grid) -> Floats:
        if grid.cycle == "weekly" and (series := fit.record.series) and series.frequency.days < 1:
            # A weekday is the mean of its hours. At midnight alone, a shop may be closed on all of them.
            hours = (grid.values[:, None] + np.arange(24) / 24).ravel()
            moved = {grid.name: hours, f"daily({grid.feature.name})": hours}
            return np.asarray(WhatIf(fit, moved).predictions.reshape(-1, 24).mean(axis=1))
        return WhatIf(fit, {grid.name: grid.values}).predictions

    @staticmethod
    def across(fit: Fit, first: Grid, second: Grid) -> "WhatIf":
        """Returns the profile at every pairing of two grids' values, with `first` moving fastest."""
        pairs = np.meshgrid(first.values, second.values)
        return WhatIf(fit, {first.name: pairs[0].ravel(), second.name: pairs[1].ravel()})

    @property
    def predictions(self) -> Floats:
        return self._fit.model.link.prediction(self.linear)

    def raw_terms(self) -> Floats:
        """Returns [rows, terms] in the data's own units, which the descent's recorded weights multiply."""
        raw = in_own_units(self._fit.model.encoder.fixed)
        return LinearMap(raw, 0.0, np.eye(raw.size))(*self._readings(raw))

    def _readings(self, encoder: Encoder) -> tuple[Floats, list[Ints]]:
        """Returns the rows' readings and codes. A date's cycles read their own values, apart from its trend."""
        count = max(map(len, self._values.values()), default=1)
        scaled = np.tile(encoder.scaled(encoder.means[None]), (count, 1))
        read = {}
        for factor in _factors(encoder):
            feature, place = encoder.feature_of(factor), encoder.places[factor.feature]
            if isinstance(feature, CategoryFeature):
                continue
            column = encoder.reading_of.get(factor, place)
            name = feature.name if feature.name in self._values else encoder.part_of(factor)
            if name in self._values and name not in read:
                numbers = np.tile(encoder.means, (count, 1))
                numbers[:, place] = self._values[name]
                read[name] = encoder.scaled(numbers)
            moves = name in read and not isinstance(factor, Integers)  # Single values' effects would hide the shape.
            scaled[:, column] = read[name][:, column] if moves else factor.usual(feature)
        codes = [np.full(count, self._values.get(each.name, each.average)).astype(int) for each in encoder.categories]
        return scaled, codes


def _factors(encoder: Encoder) -> list[Factor]:
    """Returns the encoder's factors, and a straight one for each feature, since even an unused feature has a part."""
    return [*encoder.reading_of, *map(Power, range(len(encoder.features)))]


def in_own_units(encoder: Encoder) -> Encoder:
    """Returns the encoder whose columns the record's coefficients multiply."""
    features = (
        replace(each, centre=0.0, scale=1.0) if isinstance(each, NumberFeature) else each for each in encoder.features
    )
    return replace(encoder, features=tuple(features))


def histogram_of(fit: Fit, feature: NumberFeature) -> tuple[Floats, Floats]:
    """Returns the edges of the bins that training's values fell in, and each bin's share of those not missing."""
    histogram = fit.reference.numbers[fit.model.encoder.numbers.index(feature)]
    shares = np.array(histogram.shares[:-1])
    return np.array([feature.low, *histogram.edges, feature.high]), shares / (shares.sum() or 1)


def usual_range(fit: Fit, feature: NumberFeature) -> tuple[float, float]:
    """Returns the training range without a long thin tail, beside which most rows would be too crowded to see."""
    inner = histogram_of(fit, feature)[0][1:-1]
    if len(inner) < _FEWEST_EDGES_TO_TRIM:
        return feature.low, feature.high
    return max(feature.low, inner[0] - np.ptp(inner)), min(feature.high, inner[-1] + np.ptp(inner))


def quantiles(fit: Fit, feature: NumberFeature, shares: Floats) -> Floats:
    """Estimates quantiles of training's values from their histogram."""
    ends, each = histogram_of(fit, feature)
    return np.interp(shares, np.append(0, np.cumsum(each)), ends)


def within_support(fit: Fit, grid: Grid, moving: str | None = None) -> Grid:
    """Keeps the values whose rows lie on both sides of the average of every number that they are paired with.

    An effect is shown with the other features at their averages, and elsewhere that would be a guess. The part
    that is `moving` too is not held there.
    """
    kept = np.ones(len(grid.values), bool)
    for own, other, rows in _pairs_of(fit, grid):
        if other.use == "interpolate" and fit.model.encoder.part_of(other) != moving:
            at, shares = (
                round(other.usual(fit.model.encoder.feature_of(other))),
                rows / rows.sum(axis=1)[:, None].clip(1),
            )
            around = np.minimum(shares[:, : at + 1].sum(axis=1), shares[:, at:].sum(axis=1)) > _SUPPORT_SHARE
            kept &= around[_slots(own, grid, grid.values)]
    chosen = np.flatnonzero(kept)
    if len(chosen) < 2:
        return grid
    return grid.only(chosen if grid.labels else np.arange(chosen[0], chosen[-1] + 1))


def supported_cells(fit: Fit, first: Grid, second: Grid) -> Mask:
    """Marks the pairings of `WhatIf.across` whose cell held a training row, or all of them if that was not counted."""
    x, y = (each.ravel() for each in np.meshgrid(first.values, second.values))
    marks = np.ones(len(x), bool)
    for own, other, rows in _pairs_of(fit, first):
        if fit.model.encoder.part_of(other) == second.name:
            marks &= rows[_slots(own, first, x), _slots(other, second, y)] > 0
    return marks if marks.any() else ~marks


def _pairs_of(fit: Fit, grid: Grid) -> list[tuple[Factor, Factor, Ints]]:
    """Returns each fixed pair's own factor, its other one, and its rows by their slots."""
    encoder, pairs = fit.model.encoder, []
    fixed = {frozenset(term.features) for term in encoder.fixed.terms}
    for term, rows in fit.cell_rows.items():
        factors: tuple[Factor, ...] = term.factors
        if len(factors) == 2 and frozenset(term.features) in fixed and all(each.use != "multiply" for each in factors):
            first = encoder.feature_of(factors[0])
            table = rows.reshape(len(factors[0].table(first, np.zeros(factors[0].width(first)))), -1)
            sides = (factors[0], factors[1], table), (factors[1], factors[0], table.T)
            pairs += [each for each in sides if encoder.part_of(each[0]) == grid.name]
    return pairs


def _slots(factor: Factor, grid: Grid, values: Floats) -> Ints:
    expression = factor.expression(grid.feature)
    return np.rint(values if expression is None else evaluate(expression, values, values)).astype(int)
