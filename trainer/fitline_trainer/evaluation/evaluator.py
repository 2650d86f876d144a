"""Settles a recipe's model and scores it on unseen rows: held-out ones, or for a series its later ones.

The scored model's means, levels and tuning come from the other rows alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from math import ceil

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.core.comparison import ADVISE, Comparison
from fitline_models.core.metrics import Errors, finite
from fitline_models.model.families.loss import Loss
from fitline_models.model.holdout import Holdout
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.terms.formula import is_auto
from fitline_models.model.version import Evaluation
from fitline_trainer.design.batch import ONE, TARGET, TERMS
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.panel import Panel
from fitline_trainer.design.profile import POOL_ABOVE_LEVELS, RARE_BELOW_ROWS, Profile, profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.evaluation.backtest import Backtest
from fitline_trainer.selection.selector import FitContext, choose, outnumbers_rows
from fitline_trainer.selection.terms import THOROUGH
from fitline_trainer.solvers.gram import Gram
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.validation.cross_validation import OutOfFold, cross_validate
from fitline_trainer.validation.entities import Entity, find_entity
from fitline_trainer.validation.splitters import (
    FOLDS,
    Split,
    holding_out,
    is_clustered,
    is_held_out,
    k_fold,
    latest_holdout,
    random_holdout,
    rolling,
    with_seen_rows,
)

_FEWEST_ROWS_TO_SPLIT = 10  # A smaller table holds none out.
_LEAST_SPREAD_LEFT = 0.1  # With less of some column's spread left, the subtraction would lose digits.
_MOST_FILL_ERROR = (
    0.01  # In standard deviations: how far the value that fills a blank may be from the other rows' mean.
)


@dataclass(frozen=True)
class HoldoutSplit:
    holdout: Holdout
    split: Split
    profile: Profile  # Of the training rows.
    gram: Gram | None  # Of the training rows in the plain line's terms, if it is known already.

    def score(self, spec: ModelSpec, recipe: Recipe) -> "HoldoutScore":
        fold = OutOfFold.of(self.split, self.profile, spec, recipe, self.gram)
        return HoldoutScore(**vars(fold), holdout=self.holdout, spec=spec)


@dataclass(frozen=True, eq=False)
class HoldoutScore(OutOfFold):
    holdout: Holdout
    spec: ModelSpec  # As it was chosen, before it was set on these rows.

    @property
    def evaluation(self) -> Evaluation:
        with np.errstate(all="ignore"):
            return Evaluation(self.model, self.holdout, self._r2_error())

    def _r2_error(self) -> float | None:
        """Returns R²'s standard error by the delta method: from how much each row moves the ratio of mean squares."""
        sample, errors = self.sample, self.errors
        if family := self.result.problem.basis.family:  # Its R² is the share of a constant's deviance that it removes.
            unit = self.baseline.deviance or np.nan
            misses, deviations = (
                family.deviance(sample.target, each) / unit for each in (self.predicted, self.constant)
            )
            left = (errors.deviance or 0.0) / unit
        elif errors.spread:
            misses, deviations = (
                np.square((sample.target - each) / errors.spread) for each in (self.predicted, errors.mean)
            )
            left = np.square(errors.rmse / errors.spread)
        else:
            return None
        weights = 1.0 if sample.weights is None else sample.weights * errors.rows / errors.weight
        influence = weights * (misses - left * deviations)
        if sample.clusters is not None and np.ptp(sample.clusters):  # Then the clusters are the observations.
            totals = np.bincount(np.unique(sample.clusters, return_inverse=True)[1], influence - influence.mean())
            return finite(totals.std(ddof=1) * np.sqrt(len(totals) / len(influence) / errors.rows))
        return finite(influence.std(ddof=1) / np.sqrt(errors.rows))


Score = HoldoutScore | Backtest


@dataclass(frozen=True)
class Evaluator:
    """Chooses and scores models, always on the same split of the rows."""

    dataset: Dataset
    columns: Profile
    line: Problem  # All the rows in the terms that the recipe names, before any `auto` has added to them.
    setting: FitContext

    @cached_property
    def _split(self) -> HoldoutSplit | None:
        return None if self.setting.time_index else self._split_at(latest=self.setting.recipe.split == "last")

    @cached_property
    def panel(self) -> Panel:
        assert self.setting.time_index
        return Panel.of(self.line.subset, self.setting.time_index)

    def _split_at(self, latest: bool) -> HoldoutSplit | None:
        """Holds out the latest rows, or else random ones. Returns None if a side would have too few."""
        dataset, rows, recipe = self.dataset, self.line.subset, self.setting.recipe
        if not (share := recipe.test_size) or rows.rows < _FEWEST_ROWS_TO_SPLIT:
            return None
        holdout = (
            latest_holdout(rows, share, _first_date(dataset)) if latest else random_holdout(rows, share, recipe.seed)
        )
        split = next(holding_out(holdout).split(rows), None)
        purged = latest and split is not None and is_clustered(rows)
        if split and purged:  # The latest rows of some clusters are predicted from the earlier rows of the others.
            held = partial(is_held_out, random_holdout(split.test, share, recipe.seed))
            split = replace(split, train=split.train.divide(held)[0], test=split.test.divide(held)[1])
        if split is None or min(split.train.rows, split.test.rows) < 2:
            return None
        plain = recipe.degree == 1 and not (recipe.term or purged)
        known = _by_subtraction(self.line, self.columns, split.test) if plain else None
        trained, gram = known or (profile(split.train, dataset.features, dataset.target), None)
        return HoldoutSplit(with_seen_rows(holdout, dataset, rows), split, trained, gram)

    def choose(self, recipe: Recipe) -> ModelSpec:
        """Settles every `auto` without the held-out rows."""
        sides = self._split
        if outnumbers_rows(self.columns, recipe, self.line.rows):
            recipe = replace(recipe, l2="auto")
        rows, columns = (sides.split.train, sides.profile) if sides else (self.line.subset, self.columns)
        return choose(rows, columns, replace(self.setting, recipe=recipe))

    def score(self, recipe: Recipe, spec: ModelSpec | None = None) -> Score | None:
        """Returns the fit without the held-out rows and its errors on them, or None if there are none."""
        if (time_index := self.setting.time_index) and recipe.test_size:
            rows, spec = self.line.subset, spec or self.choose(recipe)
            folds = cross_validate(self.dataset, rows, rolling(time_index), spec, recipe)
            return Backtest.of(self.panel, [fold.model for fold in folds], recipe)
        if (sides := self._split) is None:
            return None
        if recipe != self.setting.recipe:  # Its Gram matrix may be in other terms.
            sides = replace(sides, gram=None)
        return sides.score(spec or self.choose(recipe), recipe)

    def plain_line(self) -> Errors | None:
        """Returns the errors that `--term auto` is measured against, of the same recipe with no terms."""
        recipe = self.setting.recipe
        score = self.score(replace(recipe, term=(), holidays=None)) if is_auto(recipe) else None
        return score.errors if score else None

    def latest(self, score: Score | None) -> tuple[Errors, Errors] | None:
        """Returns the model's and a constant's errors on the latest rows, as a random split flatters a forecast."""
        if not isinstance(score, HoldoutScore) or _first_date(self.dataset) is None:
            return None
        if (recipe := self.setting.recipe).split != "last":
            sides = self._split_at(latest=True)
            score = sides.score(score.spec, recipe) if sides else None
        return (score.errors, score.baseline) if score else None

    def new_entities(self, score: Score | None, sample: Block) -> dict[str, Errors]:
        """Returns the errors for new values of each column that the rows repeat, where they are clearly larger."""
        if not isinstance(score, HoldoutScore) or self.setting.recipe.cluster:
            return {}
        model, rows, found = score.model, self.line.subset, {}
        entity = find_entity(self.dataset.features, sample)
        traits = {model.features[at].name for at in entity.described} if entity else set()  # Never new by themselves.
        wide = ((at, each.name) for at, each in enumerate(model.encoder.categories) if each.average > POOL_ABOVE_LEVELS)
        hidden = {name: _nested(model, sample, at) for at, name in wide}
        hidden |= {name: [] for name in model.encoder.numbered}
        if hidden := {name: places for name, places in hidden.items() if name not in traits}:
            errors = partial(_errors_if_unseen, score.spec.objective.function, model, hidden)
            found = dict(zip(hidden, score.split.test.total(errors), strict=True))
        # Hiding a label leaves what other features have memorised. Only a fit to other entities shows that,
        # which a sample can make unless random effects need every row.
        if entity and not (model.posterior and rows.rows > THOROUGH.rows):
            name = self.dataset.entity if entity.key is None else entity.features[entity.key].name
            rows = rows.holding(entity.grouped(rows.sample(max(THOROUGH.rows, 100 * model.encoder.fixed.size))))
            splits = k_fold(rows, FOLDS, self.setting.recipe.seed).split(rows)
            enough = islice(splits, ceil(FOLDS * 100 / entity.count))  # To test a hundred entities.
            found[name] = sum((self._refitted(split, score.spec, entity).errors for split in enough), Errors())
        return {name: each for name, each in found.items() if ADVISE.is_met(Comparison.unpaired(each, score.errors))}

    def _refitted(self, split: Split, spec: ModelSpec, entity: Entity) -> OutOfFold:
        """Fits some entities. With no label, `auto` may have picked features that tell them apart, so it reruns."""
        columns = profile(split.train, self.dataset.features, self.dataset.target)
        if is_auto(self.setting.recipe) and not entity.label:
            spec = choose(split.train, columns, self.setting)
        return OutOfFold.of(split, columns, spec, self.setting.recipe)


def _first_date(dataset: Dataset) -> int | None:
    """Returns the first date feature's place among the numbers."""
    kinds = [each.kind for each in dataset.features if each.kind != "category"]
    return kinds.index("date") if "date" in kinds else None


def _by_subtraction(whole: Problem, columns: Profile, held_out: Subset) -> tuple[Profile, Gram] | None:
    """Returns the training rows' profile and Gram matrix by subtraction, which spares a pass, or None if unsafe.

    The profile keeps the whole's centres and scales, which change no fit of plain terms. It keeps the whole's levels
    and fills for blanks too, provided that the other rows would give the same.
    """
    basis, encoder = whole.basis, whole.basis.encoder
    plain = len(encoder.terms) == len(encoder.features) and all(term.is_plain for term in encoder.terms)
    if whole.fits_in_memory or not plain or basis.log_target or basis.family:
        return None
    rest = whole.gram - Problem(held_out, basis).gram
    if not _keeps_its_digits(rest, whole.gram):
        return None
    features: list[Feature] = list(columns.features)
    for term, places in encoder.columns.items():
        (at,), means = term.features, rest.means[TERMS][places]
        if isinstance(feature := encoder.features[at], CategoryFeature):
            shares = np.append(means, 1 - means.sum())[: len(feature.shares)]  # Any reference level comes last.
            if round(shares.min() * rest.rows) < RARE_BELOW_ROWS:
                return None
        elif not feature.nullable:
            features[at] = _with_mean(feature, means.item())
        else:
            drift = means.item() - (feature.mean - feature.centre) / feature.scale
            if drift**2 > _MOST_FILL_ERROR**2 * rest.variances[TERMS][places].item():
                return None
    return replace(columns, features=tuple(features), target=_with_mean(basis.target, float(rest.means[TARGET]))), rest


def _keeps_its_digits(rest: Gram, whole: Gram) -> bool:
    if rest.weight < _LEAST_SPREAD_LEFT * whole.weight:
        return False
    return bool(np.delete(rest.variances * rest.weight >= _LEAST_SPREAD_LEFT * whole.squares, ONE).all())


def _with_mean(feature: NumberFeature, scaled: float) -> NumberFeature:
    return replace(feature, mean=feature.centre + feature.scale * scaled)


def _nested(model: Model, sample: Block, at: int) -> list[int]:
    """Returns the categories whose label is new whenever this one's is, as a name is with its id, and this one."""
    codes = model.encoder.codes(sample.rows)

    def determines(own: Ints) -> bool:
        found = np.zeros(own.max() + 1, int)
        found[own] = codes[at]
        return bool((found[own] == codes[at]).all())

    return [other for other, own in enumerate(codes) if determines(own)]


def _errors_if_unseen(loss: Loss, model: Model, hidden: Mapping[str, list[int]], block: Block) -> tuple[Errors, ...]:
    """Returns the rows' errors as if each feature's values were new, and so the labels of the categories beside it."""
    encoder = model.encoder
    known, codes = encoder.scaled(block.rows.numbers), encoder.codes(block.rows)

    def errors(name: str) -> Errors:
        scaled, unseen = known.copy(), list(codes)
        if factor := encoder.numbered.get(name):
            scaled[:, encoder.reading_of[factor]] = 0  # The slot with no effect.
        for at in hidden[name]:
            unseen[at] = np.full_like(codes[at], encoder.categories[at].unseen_code)
        return loss.errors(block.target, model.link.prediction(model.linear(scaled, unseen)), block.weights)

    return tuple(map(errors, hidden))
