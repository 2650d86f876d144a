"""Proposes each feature's own candidate terms: curves for a number, and every level for a category."""

from collections.abc import Iterator, Sequence
from math import floor

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.terms.factors.calendar import Calendar, Unit
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Integers, Levels
from fitline_models.model.terms.factors.numeric import Blank, Power
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.dataset import Block

STRETCHES = 6, 40  # A curve has √rows / 2, within these.
PAIR_STRETCHES = 5, 12  # Each side of a pair has rows^¼ stretches or levels, within these.
_FEWEST_ROWS = 10  # In a stretch, or a third of a tiny table. With fewer, a curve would memorise them.
_SPIKE = 0.1  # A value with this share of the rows may differ from its neighbours.
MOST_CURVES = 40
_BY_DISTANCE = 0.3  # How much a stretch's width counts, beside its share of the rows.


class Curves:
    """Places knots by `sample`, for a final fit of so many `rows`. The curves share a budget of `columns`."""

    def __init__(self, features: Sequence[Feature], sample: Block, rows: int, columns: int) -> None:
        self._features = features
        each = columns / np.clip(sample.rows.numbers.shape[1], 1, MOST_CURVES)
        self._fine = max(1, int(min(np.clip(np.sqrt(rows) / 2, *STRETCHES), each or STRETCHES[0])))
        self._coarse = int(np.clip(rows**0.25, *PAIR_STRETCHES))
        numbers = (at for at, each in enumerate(features) if each.kind != "category")
        self.values = dict(zip(numbers, sample.rows.numbers.T, strict=True))

    def curve(self, at: int, paired: bool) -> Curve:
        feature = self._features[at]
        assert not isinstance(feature, CategoryFeature)
        knots = _knots(self.values[at], self._coarse if paired else self._fine)
        return Curve(at, knots) if len(knots) > 1 else Curve.across(at, feature)

    def each_value(self, at: int) -> Curve:
        """Returns a curve with a knot at each value, which treats the number as a category."""
        values = tuple(np.unique(self.values[at][~np.isnan(self.values[at])]).tolist())
        return Curve(at, values, "hats") if len(values) > 1 else self.curve(at, paired=False)

    def integers(self, at: int) -> Integers | None:
        """Returns a date's days, or a whole number's values, if they are too many for a curve to tell apart."""
        values = self.values.get(at, np.empty(0))
        distinct, feature = np.unique(np.floor(values[~np.isnan(values)])), self._features[at]
        if isinstance(feature, CategoryFeature) or len(distinct) <= self._fine + 1:
            return None
        whole = feature.kind == "date" or not (values % 1 > 0).any()
        return Integers(at, floor(feature.low), floor(feature.high)) if whole else None

    def own_terms(self, at: int, may_bend: bool) -> Iterator[Term]:
        """Yields the feature's candidate terms, each of which gets a ridge strength of its own."""
        feature = self._features[at]
        if isinstance(feature, CategoryFeature):
            yield from [] if feature.many_levels else [Term.of(Levels(at))]
            return
        yield Term.of(Power(at))
        if may_bend and len((curve := self._bending(at, paired=False)).knots) > 2:
            yield Term.of(curve)
            yield from map(Term.of, self._cycles(at) if feature.kind == "date" else self._spike(at))
        if feature.nullable:
            yield Term.of(Blank(at))

    def _bending(self, at: int, paired: bool) -> Curve:
        """Returns the feature's curve. What was peculiar to a date's last weeks says little of the later ones."""
        curve = self.curve(at, paired)
        if self._features[at].kind != "date":
            return curve
        return Curve(at, (*curve.knots, 2 * curve.knots[-1] - curve.knots[-2]), "fading")

    def _cycles(self, at: int) -> list[Calendar]:
        """Returns the hour, weekday and month, of those that vary and have come round twice."""
        days = self.values[at][~np.isnan(self.values[at])]
        periods: dict[Unit, float] = {"hour": 1 if (days % 1).any() else np.inf, "weekday": 7, "month": 360}
        return [Calendar(at, unit) for unit, period in periods.items() if len(days) and np.ptp(days) >= 2 * period]

    def _spike(self, at: int) -> list[Curve]:
        """Returns a jump on either side of a value that many rows share, as 0 often is in an amount."""
        distinct, counts = np.unique(self.values[at][~np.isnan(self.values[at])], return_counts=True)
        if len(distinct) <= self._fine + 1 or counts.max() < _SPIKE * counts.sum():
            return []
        spike, near = distinct[counts.argmax()], distinct[max(0, counts.argmax() - 1) : counts.argmax() + 2]
        return [Curve(at, tuple(np.unique(spike + (near - spike) / 64).tolist()))]

    def sides(self, at: int) -> list[AnyFactor]:
        """Returns the factors by which the feature may enter a pair."""
        return [self.side(at), *(self._cycles(at) if self._features[at].kind == "date" else [])]

    def side(self, at: int) -> Curve | Levels:
        """Returns the feature as one side of a pair."""
        feature = self._features[at]
        if not isinstance(feature, CategoryFeature):
            return self._bending(at, paired=True)
        if feature.average <= self._coarse:
            return Levels(at)
        commonest = np.sort(np.argsort(-np.array(feature.shares), kind="stable")[: self._coarse])
        return Levels(at, only=tuple(feature.code_names[code] for code in commonest))


def _knots(values: Floats, stretches: int) -> tuple[float, ...]:
    """Picks knots among the values, with about as many rows between each two, but closer than that in a long tail."""
    present = values[~np.isnan(values)]
    distinct, counts = np.unique(present, return_counts=True)
    if len(distinct) > stretches + 1:
        counts = counts.clip(max=len(present) / stretches)  # A common value, as 0 often is, must not use up the knots.
        ranks = np.cumsum(counts) - counts / 2
        reached = ranks / np.ptp(ranks) + _BY_DISTANCE * (distinct / 2 - distinct[0] / 2) / np.ptp(distinct / 2)
        distinct = np.unique(distinct[reached.searchsorted(np.linspace(reached[0], reached[-1], stretches + 1))])
    knots, before, total = distinct[:1].tolist(), 0, len(present)
    reached, fewest = np.sort(present).searchsorted(distinct, "right"), min(_FEWEST_ROWS, total // 3)
    for knot, rows in zip(distinct[1:].tolist(), reached[1:].tolist(), strict=True):
        if rows == total or min(rows - max(before, reached[0] - fewest // 2), total - rows) >= fewest:
            knots, before = [*knots, knot], rows
    return tuple(knots)
