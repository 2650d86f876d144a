"""Finds what a table has lost or redefined, from the row counts and histograms that two versions keep of theirs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.comparison import BLOCK
from fitline_models.core.text import counted, quote, quoted
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import number
from fitline_trainer.release.clients import some_labels
from fitline_trainer.release.evidence import named_as

COLLAPSE = 1 / 3  # Less than this share of the rows, or of a feature's values or labels, is a collapse.
NEGLIGIBLE = 0.05  # A share that is as good as nothing: of an error, of a spread, or of the rows that used to vary.
_OTHER_UNITS = 1.5  # The least factor that is taken for a change of units. Miles to kilometres is 1.6.
_FEWEST_EXPECTED = 20  # Of a rare value's rows, before their absence is more than chance.


def table_change(live: Fit, new: Fit) -> str | None:
    """Describes what has changed. A change of one kind brings on those after it, so only the first kind is told."""
    kinds = _collapses(live, new), _feature_changes(live, new), _new_leaks(live, new)
    return next(filter(None, ("; ".join(islice(changes, 3)) for changes in kinds)), None)


def _collapses(live: Fit, new: Fit) -> Iterator[str]:
    if (now := new.record.rows.used) < COLLAPSE * (was := live.record.rows.used):
        yield f"it has {counted(now, 'row')}, and had {was:,}"
    elif (now := _distinct_rows(new) or now) < COLLAPSE * (was := _distinct_rows(live) or 0):
        yield f"it has {counted(now, 'distinct row')}, and had {'' if live.record.provenance else 'at least '}{was:,}"
    if new.record.metrics.train.r2 is None and live.record.metrics.train.r2 is not None:
        yield f"{quote(new.record.target.name)} has one value in every row"


def leaks(fit: Fit) -> set[str]:
    """Returns the features that give the target away."""
    return {name for finding in fit.record.findings if finding.code == "leakage" for name in finding.columns}


def _new_leaks(live: Fit, new: Fit) -> Iterator[str]:
    # An exact relation that the live version had too is the data's nature, whichever columns it is laid to.
    if (names := sorted(leaks(new))) and not leaks(live):
        target = quote(new.record.target.name)
        yield f"{quoted(names)} now {'gives' if len(names) == 1 else 'give'} {target} almost exactly, which is leakage"


def mattering(fit: Fit) -> list[Feature]:
    return [each.feature for each in _marginals(fit).values() if each.matters]


def target_spread(fit: Fit) -> float:
    """Returns a robust estimate of the target's standard deviation, from the predictions' deciles and the errors."""
    edges = fit.reference.predictions.edges or (0.0,)
    return math.hypot((edges[-1] - edges[0]) / 2.56, (fit.record.metrics.train.mae or 0) * 1.25)


def _distinct_rows(fit: Fit) -> int | None:
    """Returns the count of distinct rows. For a version that did not count them, its sample gives a lower bound."""
    if fit.record.provenance:
        return fit.record.provenance.distinct_rows
    return len({*zip(fit.points.actual, fit.points.predicted, strict=True)}) if fit.points else None


def _feature_changes(live: Fit, new: Fit) -> Iterator[str]:
    """Describes each changed feature that mattered to the live version. No harm comes of the others."""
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
    """Names the number whose distribution moved most. This decides nothing, but helps to explain a hold."""
    moved = [(was, now) for was, now in _pairs(live, new) if was.matters and _has_moved(was, now)]
    if not moved:
        return None
    was, now = max(moved, key=lambda pair: _distance(*pair))
    assert isinstance(was.feature, NumberFeature) and isinstance(now.feature, NumberFeature)  # noqa: PT018
    return f"{quote(was.name)} averages {number(now.feature.mean, 3)}, and averaged {number(was.feature.mean, 3)}"


@dataclass(frozen=True)
class _Marginal:
    """Holds one feature's distribution and effect in a version's training rows."""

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
        return self.effect > NEGLIGIBLE * self.error

    @cached_property
    def below(self) -> Floats:
        """Returns the share of values below each edge."""
        return np.append(0.0, np.cumsum(self.shares / self.shares.sum()))


def _pairs(live: Fit, new: Fit) -> list[tuple[_Marginal, _Marginal]]:
    now, names = _marginals(new), named_as(live.model.features, new.model.features)
    pairs = ((was, now.get(each.name)) for was, each in zip(_marginals(live).values(), names, strict=True))
    return [(was, each) for was, each in pairs if each and each.feature.kind == was.feature.kind]


def _marginals(fit: Fit) -> dict[str, _Marginal]:
    reference, spread = fit.reference, target_spread(fit)
    error = spread * math.sqrt(min(1.0, max(1e-12, 1 - (fit.record.metrics.train.r2 or 0))))
    histograms, seen = iter(reference.numbers), {}
    effects = {each.name: each.effect for each in fit.record.features}
    for feature in fit.model.features:
        if isinstance(feature, CategoryFeature):
            shares, edges = list(feature.shares), []
            missing = shares.pop(len(feature.levels)) if feature.has_missing_level else 0.0
        else:
            histogram = next(histograms)
            (*shares, missing), edges = histogram.shares, [feature.low, *histogram.edges, feature.high]
            if len(edges) == 3 and edges[1] == edges[0] / 2 + edges[2] / 2:  # Two values, and none between them.
                shares, edges = [shares[0], 0.0, shares[1]], [edges[0], *np.nextafter(edges[::2], edges[1]), edges[2]]
        effect = spread * abs(effects.get(feature.name) or 0)
        seen[feature.name] = _Marginal(
            feature, reference.rows, np.array(shares), missing, np.array(edges), effect, error
        )
    return seen


def _gone_blank(was: _Marginal, now: _Marginal) -> str | None:
    """Describes a feature that has gone blank, or constant, as when an export fills blanks with 0."""
    rows = min(was.rows, now.rows)
    if 1 - now.missing < COLLAPSE * (1 - was.missing) and (1 - was.missing) * rows >= _FEWEST_EXPECTED:
        return f"is blank in {now.missing:.0%} of the rows, and was in {was.missing:.0%}"
    varied, varies = (each.shares.sum() - each.shares.max(initial=0) for each in (was, now))
    if varies < NEGLIGIBLE * varied and varied * rows >= _FEWEST_EXPECTED:
        return f"has one value in {now.shares.max():.0%} of the rows, and had in {was.shares.max():.0%}"
    return None


def _lost_labels(was: _Marginal, now: _Marginal) -> str | None:
    if not (isinstance(was.feature, CategoryFeature) and isinstance(now.feature, CategoryFeature)):
        return None
    absent = None, now.feature.average
    levels = zip(was.feature.levels, was.shares.tolist(), strict=False)
    gone = {level: share for level, share in levels if now.feature.code_of(level) in absent}
    # By Good and Turing, fresh rows differ in about the share of labels that occur once.
    recurring = 1 - was.feature.rows.count(1) / max(1, sum(was.feature.rows))
    if 1 - (share := sum(gone.values())) >= COLLAPSE * recurring:
        return None
    commonest = sorted(gone, key=lambda level: -gone[level])
    return f"has lost {some_labels(was.feature, commonest)}, which {share:.0%} of the rows had"


def _other_units(was: _Marginal, now: _Marginal) -> str | None:
    """Describes values that are the old ones times a factor, and yet move the target as much as before.

    A range that has merely narrowed or grown can look the same, but its effect shrinks or grows with it.
    """
    if not _has_moved(was, now):
        return None
    old, new = (math.hypot(*each.edges[1:-1]) / math.sqrt(len(each.edges) - 2) for each in (was, now))
    if not (old and new and now.effect) or abs(stretch := math.log(factor := new / old)) < math.log(_OTHER_UNITS):
        return None
    same_shape = not _has_moved(replace(was, edges=was.edges * factor), now)
    same_effect = abs(math.log(now.effect / was.effect)) < abs(stretch) / 3
    beyond_chance = now.effect * math.sqrt(now.rows) > BLOCK.z * now.error
    return f"is {number(factor, 3)} times what it was" if same_shape and same_effect and beyond_chance else None


def _swapped_with(was: _Marginal, now: _Marginal, moved: list[tuple[_Marginal, _Marginal]]) -> str | None:
    """Returns the name of another number, if each of the two is now distributed as the other was."""
    if not _has_moved(was, now):
        return None
    near = COLLAPSE * _distance(was, now)
    matches = (old.name for old, new in moved if _distance(old, now) < near and _distance(was, new) < near)
    return next(matches, None)


def _has_moved(was: _Marginal, now: _Marginal) -> bool:
    """Makes the Kolmogorov-Smirnov test, for a number. A date is expected to move."""
    if was.feature.kind != "number" or min(len(was.shares), len(now.shares)) < 2:
        return False
    chance = math.sqrt(sum(1 / (each.rows * (1 - each.missing)) for each in (was, now)))
    return _distance(was, now) > max(2.2 * chance, 2 * NEGLIGIBLE)  # Chance passes 2.2 once in 8,000 times.


def _distance(a: _Marginal, b: _Marginal) -> float:
    """Returns a lower bound, from their bins, on the largest gap between two numbers' distribution functions."""

    def ahead(one: _Marginal, other: _Marginal) -> float:
        most = np.append(other.below, 1.0)[np.searchsorted(other.edges, one.edges[1:], side="right")]
        return float((one.below[1:] - most).max())

    return max(ahead(a, b), ahead(b, a), 0.0)
