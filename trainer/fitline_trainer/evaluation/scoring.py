"""Scores a model on held-out rows. Its means, levels and tuning come from the other rows alone."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.core.metrics import finite
from fitline_models.model.holdout import Holdout
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Evaluation
from fitline_trainer.design.batch import ONE, TARGET, TERMS
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.profile import RARE_BELOW_ROWS, Profile, profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.gram import Gram
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.validation.cross_validation import OutOfFold
from fitline_trainer.validation.splitters import (
    Split,
    holding_out,
    is_clustered,
    is_held_out,
    latest_holdout,
    random_holdout,
    with_seen_rows,
)

FEWEST_ROWS = 10  # A smaller table holds none out.
_LEAST_SHARE = 0.1  # With less of some column's spread left, the subtraction would lose digits.
_MOST_DRIFT = 0.01  # In standard deviations: how far the value that fills a blank may be from the other rows' mean.


@dataclass(frozen=True)
class HoldoutSplit:
    holdout: Holdout
    split: Split
    profile: Profile  # Of the training rows.
    gram: Gram | None  # Of the training rows in the plain line's terms, if it is known already.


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


def date_index(dataset: Dataset) -> int | None:
    """Returns the first date feature's place among the numbers."""
    kinds = [each.kind for each in dataset.features if each.kind != "category"]
    return kinds.index("date") if "date" in kinds else None


def hold_out(dataset: Dataset, columns: Profile, whole: Problem, recipe: Recipe, latest: bool) -> HoldoutSplit | None:
    """Splits the rows of `whole`, which `columns` describes. Returns None if a side would have too few."""
    rows, share = whole.subset, recipe.test_size
    if not share or rows.rows < FEWEST_ROWS:
        return None
    holdout = latest_holdout(rows, share, date_index(dataset)) if latest else random_holdout(rows, share, recipe.seed)
    split = next(holding_out(holdout).split(rows), None)
    purged = latest and split is not None and is_clustered(rows)
    if split and purged:  # The latest rows of some clusters are predicted from the earlier rows of the others.
        held = partial(is_held_out, random_holdout(split.test, share, recipe.seed))
        split = replace(split, train=split.train.divide(held)[0], test=split.test.divide(held)[1])
    if split is None or min(split.train.rows, split.test.rows) < 2:
        return None
    known = complement(whole, columns, split.test) if recipe.degree == 1 and not (recipe.term or purged) else None
    trained, gram = known or (profile(split.train, dataset.features, dataset.target), None)
    return HoldoutSplit(with_seen_rows(holdout, dataset, rows), split, trained, gram)


def evaluate(sides: HoldoutSplit, spec: ModelSpec, recipe: Recipe) -> HoldoutScore:
    fold = OutOfFold.of(sides.split, sides.profile, spec, recipe, sides.gram)
    return HoldoutScore(**vars(fold), holdout=sides.holdout, spec=spec)


def complement(whole: Problem, columns: Profile, held_out: Subset) -> tuple[Profile, Gram] | None:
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
            if drift**2 > _MOST_DRIFT**2 * rest.variances[TERMS][places].item():
                return None
    return replace(columns, features=tuple(features), target=_with_mean(basis.target, float(rest.means[TARGET]))), rest


def _keeps_its_digits(rest: Gram, whole: Gram) -> bool:
    if rest.weight < _LEAST_SHARE * whole.weight:
        return False
    return bool(np.delete(rest.variances * rest.weight >= _LEAST_SHARE * whole.squares, ONE).all())


def _with_mean(feature: NumberFeature, scaled: float) -> NumberFeature:
    return replace(feature, mean=feature.centre + feature.scale * scaled)
