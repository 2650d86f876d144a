"""What has become of the table's rows and columns, told from what the two versions remember of theirs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.text import counted, quote, quoted
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import number
from fitline_trainer.release.pairing import named_as

COLLAPSE = 1 / 3  # Less than this share of the rows, or of a feature's values or labels, is a collapse.
OTHER_UNITS = 1.5  # The least factor that is taken for a change of units. Miles to kilometres is 1.6.
_MATTERS = 0.05  # A feature matters if its effect is at least this share of the model's error.
_CONSTANT = 0.05  # Of the rows that used to differ from the commonest value, at most this share still do.
_FEWEST_EXPECTED = 20  # Of a rare value's rows, before their absence is more than chance.
_SLIGHT = 0.1  # A smaller gap between distributions is no move, however many rows show it.
_BEYOND_CHANCE = 2.2  # Kolmogorov and Smirnov's statistic: two samples of one table pass it once in 8,000 times.


def collapsed(live: Fit, new: Fit) -> Iterator[str]:
    if (now := new.record.rows.used) < COLLAPSE * (was := live.record.rows.used):
        yield f"it has {counted(now, 'row')}, and had {was:,}"
    elif (now := _distinct_rows(new) or now) < COLLAPSE * (was := _distinct_rows(live) or 0):
        yield f"it has {counted(now, 'distinct row')}, and had {'' if live.record.provenance else 'at least '}{was:,}"
    if new.record.metrics.train.r2 is None and live.record.metrics.train.r2 is not None:
        yield f"{quote(new.record.target.name)} has one value in every row"


def mattering(fit: Fit) -> list[Feature]:
    return [each.feature for each in _seen(fit).values() if each.matters]


def target_spread(fit: Fit) -> float:
    """About the target's standard deviation, from the predictions' deciles and the errors. Wild rows barely move it."""
    edges = fit.reference.predictions.edges or (0.0,)
    return math.hypot((edges[-1] - edges[0]) / 2.56, (fit.record.metrics.train.mae or 0) * 1.25)


def _distinct_rows(fit: Fit) -> int | None:
    """For a version that did not count them, as many as its sample of points shows."""
    if fit.record.provenance:
        return fit.record.provenance.distinct_rows
    return len({*zip(fit.points.actual, fit.points.predicted, strict=True)}) if fit.points else None


def changed_features(live: Fit, new: Fit) -> Iterator[str]:
    """Only those that mattered to the live version: no harm comes of the others."""
    pairs = _pairs(live, new)
    moved = [(was, now) for was, now in pairs if _has_moved(was, now)]
    swapped: set[str] = set()
    for was, now in pairs:
        if was.matters and was.name not in swapped:
            if other := _swapped_with(was, now, moved):
                swapped.add(other)
                yield f"{quote(was.name)} and {quote(other)} have changed places"
            elif change := _gone_blank(was, now) or _lost_labels(was, now) or _other_units(was, now):
                yield f"{quote(was.name)} {change}"


def furthest_moved(live: Fit, new: Fit) -> str | None:
    """A clue for a person, when the live version misses and no single rule says why."""
    moved = [(was, now) for was, now in _pairs(live, new) if was.matters and _has_moved(was, now)]
    if not moved:
        return None
    was, now = max(moved, key=lambda pair: _distance(*pair))
    assert isinstance(was.feature, NumberFeature) and isinstance(now.feature, NumberFeature)  # noqa: PT018
    return f"{quote(was.name)} averages {number(now.feature.mean, 3)}, and averaged {number(was.feature.mean, 3)}"


@dataclass(frozen=True)
class _Seen:
    """One feature, as a version's training saw it."""

    feature: Feature
    rows: int
    shares: Floats  # Of all the rows, by bin or level.
    missing: float
    edges: Floats  # A number's: its least value, the bins' edges, and its greatest.
    effect: float  # In the target's units, as is `error`.
    error: float

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def matters(self) -> bool:
        return self.effect > _MATTERS * self.error

    @cached_property
    def below(self) -> Floats:
        """The share of values below each edge."""
        return np.append(0.0, np.cumsum(self.shares / self.shares.sum()))


def _pairs(live: Fit, new: Fit) -> list[tuple[_Seen, _Seen]]:
    now, names = _seen(new), named_as(live.model.features, new.model.features)
    pairs = ((was, now.get(each.name)) for was, each in zip(_seen(live).values(), names, strict=True))
    return [(was, each) for was, each in pairs if each and each.feature.kind == was.feature.kind]


def _seen(fit: Fit) -> dict[str, _Seen]:
    reference, spread = fit.reference, target_spread(fit)
    error = spread * math.sqrt(min(1.0, max(1e-12, 1 - (fit.record.metrics.train.r2 or 0))))
    histograms, categories, seen = iter(reference.numbers), iter(reference.categories), {}
    effects = {each.name: each.effect for each in fit.record.features}
    for feature in fit.model.features:
        if isinstance(feature, CategoryFeature):
            shares, edges = list(next(categories)[: feature.average]), []
            missing = shares.pop(len(feature.levels)) if feature.has_missing_level else 0.0
        else:
            histogram = next(histograms)
            (*shares, missing), edges = histogram.shares, [feature.low, *histogram.edges, feature.high]
            if len(edges) == 3 and edges[1] == edges[0] / 2 + edges[2] / 2:  # Two values, and none between them.
                shares, edges = [shares[0], 0.0, shares[1]], [edges[0], *np.nextafter(edges[::2], edges[1]), edges[2]]
        effect = spread * abs(effects.get(feature.name) or 0)
        seen[feature.name] = _Seen(feature, reference.rows, np.array(shares), missing, np.array(edges), effect, error)
    return seen


def _gone_blank(was: _Seen, now: _Seen) -> str | None:
    """Or constant, as when an export fills blanks with 0."""
    rows = min(was.rows, now.rows)
    if 1 - now.missing < COLLAPSE * (1 - was.missing) and (1 - was.missing) * rows >= _FEWEST_EXPECTED:
        return f"is blank in {now.missing:.0%} of the rows, and was in {was.missing:.0%}"
    varied, varies = (each.shares.sum() - each.shares.max(initial=0) for each in (was, now))
    if varies < _CONSTANT * varied and varied * rows >= _FEWEST_EXPECTED:
        return f"has one value in {now.shares.max():.0%} of the rows, and had in {was.shares.max():.0%}"
    return None


def _lost_labels(was: _Seen, now: _Seen) -> str | None:
    if not (isinstance(was.feature, CategoryFeature) and isinstance(now.feature, CategoryFeature)):
        return None
    absent = None, now.feature.average
    levels = zip(was.feature.levels, was.shares.tolist(), strict=False)
    gone = {level: share for level, share in levels if now.feature.code_of(level) in absent}
    if (share := sum(gone.values())) <= 1 - COLLAPSE:
        return None
    return f"has lost {quoted(sorted(gone, key=lambda level: -gone[level]), 3)}, which {share:.0%} of the rows had"


def _other_units(was: _Seen, now: _Seen) -> str | None:
    """The values are the old ones times a factor, and yet move the target as much as before.

    A range that has merely narrowed or grown can look the same, but its effect shrinks or grows with it.
    """
    if not _has_moved(was, now):
        return None
    old, new = (math.hypot(*each.edges[1:-1]) / math.sqrt(len(each.edges) - 2) for each in (was, now))
    if not (old and new and now.effect) or abs(stretch := math.log(factor := new / old)) < math.log(OTHER_UNITS):
        return None
    same_shape = not _has_moved(replace(was, edges=was.edges * factor), now)
    same_effect = abs(math.log(now.effect / was.effect)) < abs(stretch) / 3
    beyond_chance = now.effect * math.sqrt(now.rows) > 3 * now.error
    return f"is {number(factor, 3)} times what it was" if same_shape and same_effect and beyond_chance else None


def _swapped_with(was: _Seen, now: _Seen, moved: list[tuple[_Seen, _Seen]]) -> str | None:
    """The other number, if each is now spread as the other was."""
    if not _has_moved(was, now):
        return None
    near = COLLAPSE * _distance(was, now)
    matches = (old.name for old, new in moved if _distance(old, now) < near and _distance(was, new) < near)
    return next(matches, None)


def _has_moved(was: _Seen, now: _Seen) -> bool:
    """Dates are expected to."""
    if was.feature.kind != "number" or min(len(was.shares), len(now.shares)) < 2:
        return False
    chance = math.sqrt(sum(1 / (each.rows * (1 - each.missing)) for each in (was, now)))
    return _distance(was, now) > max(_BEYOND_CHANCE * chance, _SLIGHT)


def _distance(a: _Seen, b: _Seen) -> float:
    """The least that the largest gap between two numbers' distribution functions can be, given only their bins."""

    def ahead(one: _Seen, other: _Seen) -> float:
        most = np.append(other.below, 1.0)[np.searchsorted(other.edges, one.edges[1:], side="right")]
        return float((one.below[1:] - most).max())

    return max(ahead(a, b), ahead(b, a), 0.0)
