"""Finds what a fit learns about each column before it descends: means, ranges and category levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.rows import Labels
from fitline_models.core.text import Names
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import CategoryFeature, Column, Feature, NumberFeature, has_many_levels
from fitline_models.model.terms.formula import is_auto, parse_reference
from fitline_trainer.design.dataset import Block, TimeIndex
from fitline_trainer.design.headings import names_people
from fitline_trainer.design.subset import Subset
from fitline_trainer.design.term_limit import MAX_TERMS

POOL_ABOVE_LEVELS = 30
RARE_BELOW_ROWS = 5
MANY_LEVELS = 100  # Under --term auto, a category with more than these is a random effect.


@dataclass(frozen=True)
class _Spans:
    """Holds the means and ranges of several number columns. Missing values count for nothing."""

    weight: Floats
    mean: Floats
    low: Floats
    high: Floats
    missing: Mask
    binary: Mask

    @staticmethod
    def of(numbers: Floats, weights: Floats | None) -> "_Spans":
        weights = np.ones(len(numbers)) if weights is None else weights
        weight = np.full(numbers.shape[1], weights.sum())
        mean, low, high = np.dot(weights / weights.sum(), numbers), numbers.min(axis=0), numbers.max(axis=0)
        missing = np.isnan(low)
        for index in np.flatnonzero(missing):
            values = numbers[:, index]
            blank = np.flatnonzero(np.isnan(values))
            shares, filled = weights.copy(), values.copy()
            shares[blank] = filled[blank] = 0.0
            weight[index] = shares.sum()
            mean[index] = np.dot(shares / (weight[index] or 1.0), filled)
            low[index], high[index] = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        binary = (low >= 0) & (high <= 1)
        binary[binary] = ~((numbers[:, binary] > 0) & (numbers[:, binary] < 1)).any(axis=0)
        return _Spans(weight, mean, low, high, missing, binary)

    def __add__(self, other: "_Spans") -> "_Spans":
        weight = self.weight + other.weight
        theirs = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        mean = self.mean * (1 - theirs) + other.mean * theirs
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Spans(weight, mean, low, high, self.missing | other.missing, self.binary & other.binary)

    def feature(self, index: int, column: Column) -> NumberFeature:
        low, high = (float(self.low[index]), float(self.high[index])) if self.weight[index] else (0.0, 0.0)
        mean = min(max(float(self.mean[index]), low), high)  # Rounding must not move a constant's mean.
        return NumberFeature(
            column.name,
            column.kind,
            column.spelling,
            nullable=bool(self.missing[index]),
            mean=mean,
            low=low,
            high=high,
            centre=mean,
            scale=power_of_two(high / 2 - low / 2),
            binary=bool(self.binary[index]),
        )


@dataclass(frozen=True)
class _LevelCounts:
    """Holds the rows and the weight of each label of one category."""

    labels: tuple[str | None, ...]
    rows: Ints
    weights: Floats

    @staticmethod
    def of(labels: Labels, weights: Floats | None) -> "_LevelCounts":
        rows = np.bincount(labels.codes, minlength=len(labels.values))
        weighed = rows if weights is None else np.bincount(labels.codes, weights, len(labels.values))
        return _LevelCounts(labels.values, rows, weighed.astype(float))

    def __add__(self, other: "_LevelCounts") -> "_LevelCounts":
        return _LevelCounts(self.labels, self.rows + other.rows, self.weights + other.weights)

    @property
    def rare(self) -> Mask:
        """Marks the labels that a fixed term pools."""
        return (self.rows < RARE_BELOW_ROWS) & (np.count_nonzero(self.rows) > POOL_ABOVE_LEVELS)

    def random_feature(self, column: Column) -> CategoryFeature:
        """Returns a feature with every label of the dataset, so that all fits to its rows share their codes."""
        missing = self.labels[-1] is None
        return CategoryFeature(
            column.name,
            spelling=column.spelling,
            nullable=missing,
            levels=self.labels[: len(self.labels) - missing],  # type: ignore[arg-type]
            has_missing_level=missing,
            shares=tuple((self.weights / self.weights.sum()).tolist()),
            accepts_unseen=True,
            rows=tuple(self.rows.tolist()),
            many_levels=True,
        )

    def feature(self, column: Column, pools: bool) -> CategoryFeature:
        seen = {label: index for index, label in enumerate(self.labels) if self.rows[index]}
        named = {label: index for label, index in seen.items() if label is not None}
        fewest = RARE_BELOW_ROWS if pools and len(named) > POOL_ABOVE_LEVELS else 0
        levels = tuple(label for label, index in named.items() if self.rows[index] >= fewest)
        pooled = tuple(label for label, index in named.items() if self.rows[index] < fewest)
        codes: list[Sequence[str | None]] = [[label] for label in levels]
        codes += [[None]] * (None in seen) + [pooled] * bool(pooled)
        shares = self.weights / self.weights.sum()
        return CategoryFeature(
            column.name,
            spelling=column.spelling,
            nullable=None in seen,
            levels=levels,
            has_missing_level=None in seen,
            pooled=pooled,
            shares=tuple(float(sum(shares[seen[label]] for label in labels)) for labels in codes),
            accepts_unseen=bool(pooled),
            rows=tuple(int(sum(self.rows[seen[label]] for label in labels)) for labels in codes),
        )


@dataclass(frozen=True)
class Profile:
    """Holds what some training rows show of each feature and of the target."""

    features: tuple[Feature, ...]
    target: NumberFeature
    log_target: NumberFeature | None  # Its logarithm, where every target is positive.


def profile(
    subset: Subset,
    features: Sequence[Column],
    target: Column,
    recipe: Recipe | None = None,
    earlier: Sequence[Feature] = (),
    time_index: TimeIndex | None = None,
) -> Profile:
    """Surveys the rows. With a recipe it decides which categories have many levels; otherwise `features` say so."""
    spans, targets, counts = subset.total(_survey)
    numbers = iter(range(len(spans.mean)))
    categories = dict(zip((each.name for each in features if each.kind == "category"), counts, strict=True))
    many = {each.name for each in (*features, *earlier) if has_many_levels(each)}
    if recipe:
        many |= _with_many_levels(categories, len(spans.mean), recipe, [each.name for each in features])
    keys = time_index.series.keys if time_index else ()

    def described(column: Column) -> Feature:
        if column.kind != "category":
            return spans.feature(next(numbers), column)
        levels = categories[column.name]
        return levels.random_feature(column) if column.name in many else levels.feature(column, column.name not in keys)

    return Profile(
        tuple(map(described, features)),
        targets.feature(0, target),
        targets.feature(1, target) if targets.low[0] > 0 else None,
    )


def _with_many_levels(
    categories: Mapping[str, _LevelCounts], numbers: int, recipe: Recipe, names: list[str]
) -> set[str]:
    """Returns the categories to fit as random effects. A plain line keeps all that it can fit exactly.

    It cannot fit one that would lose most of its rows to the pool of rare labels, or the widest beyond the term limit.
    Nor does it fit many people exactly unless it is asked to, as every reader sees the names of coefficients.
    """
    widths = {name: int((~each.rare).sum() + each.rare.any()) - 1 for name, each in categories.items()}
    referenced = {parse_reference(text, names)[0] for text in recipe.reference}
    many, total = set(), numbers + sum(widths.values())
    for name in sorted(widths.keys() - referenced, key=lambda name: (-widths[name], name)):
        rows, rare = categories[name].rows, categories[name].rare
        people = names_people(name) and not Names(recipe.categorical).places(name)
        better_shrunk = (len(rows) > MANY_LEVELS and (people or is_auto(recipe))) or 2 * rows[rare].sum() > rows.sum()
        if better_shrunk or (max(total, len(rows)) > MAX_TERMS and len(rows) > POOL_ABOVE_LEVELS):
            many.add(name)
            total -= widths[name]
    return many


def _survey(block: Block) -> tuple[_Spans, _Spans, tuple[_LevelCounts, ...]]:
    counts = tuple(_LevelCounts.of(labels, block.weights) for labels in block.rows.labels)
    targets = np.array([block.target, np.log(np.where(block.target > 0, block.target, 1.0))]).T
    return _Spans.of(block.rows.numbers, block.weights), _Spans.of(targets, block.weights), counts


def power_of_two(size: float) -> float:
    """Returns the power of two just above `size`, kept where its inverse is finite too; 1 for 0."""
    return math.ldexp(1.0, min(max(math.frexp(size)[1], -1020), 1020))


def widen(feature: Feature, earlier: Sequence[Feature]) -> Feature:
    """Extends a feature to accept every null and label that its namesake in an earlier version did."""
    before = next((earlier[at] for at in Names(each.name for each in earlier).places(feature.name)), feature)
    feature = replace(feature, nullable=feature.nullable or before.nullable)
    if isinstance(feature, CategoryFeature) and isinstance(before, CategoryFeature) and not feature.many_levels:
        accepted = (*before.levels, *before.pooled, *before.retired)
        retired = tuple(label for label in accepted if feature.code_of(label) is None)
        return replace(feature, retired=retired, accepts_unseen=feature.accepts_unseen or before.accepts_unseen)
    return feature
