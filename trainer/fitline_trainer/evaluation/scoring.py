"""Scores on rows that a fit has never seen. Its means, levels and tuning come from the other rows too."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.arrays import Floats, Mask
from fitline_models.metrics import Errors, finite
from fitline_models.model import Model
from fitline_models.predict.intervals import Calibrated
from fitline_models.version.holdout import Holdout
from fitline_models.version.recipe import Recipe
from fitline_models.version.version import Evaluation
from fitline_trainer.data.dataset import Block, Dataset
from fitline_trainer.data.profile import Profile, profile
from fitline_trainer.data.seen_rows import with_seen_rows
from fitline_trainer.data.subset import Subset
from fitline_trainer.descent.learning import best_constant, learn
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.quantiles import Values, quantile
from fitline_trainer.descent.summary import Summary
from fitline_trainer.descent.trace import Trace
from fitline_trainer.evaluation.complement import remainder
from fitline_trainer.selection.tuning import Choice, basis_for, choose

FEWEST_ROWS = 10  # A smaller table holds none out.
CALIBRATION_ROWS = 5_000


@dataclass(frozen=True)
class Split:
    holdout: Holdout
    fitted: Subset
    held_out: Subset
    profile: Profile
    summary: Summary | None  # Of the fitted rows, if it is known already.
    choice: Choice


@dataclass(frozen=True)
class HoldoutScore:
    evaluation: Evaluation
    errors: Errors
    baseline: Errors
    calibrated: Calibrated


def _date_index(dataset: Dataset) -> int | None:
    """The first date feature's place among the numbers."""
    kinds = [each.kind for each in dataset.features if each.kind != "category"]
    return kinds.index("date") if "date" in kinds else None


def _is_held(holdout: Holdout, block: Block) -> Mask:
    return holdout.holds(block.rows, block.keys, block.positions)


def _dates(index: int, block: Block) -> Values:
    return np.nan_to_num(block.rows.numbers[:, index], nan=-1e9), None  # A missing date is never the latest.


def split(dataset: Dataset, columns: Profile, whole: Problem, recipe: Recipe, latest: bool) -> Split | None:
    """None when a side would have too few rows. `columns` and `whole` describe all the rows."""
    everything = whole.subset
    if not recipe.test_size or everything.rows < FEWEST_ROWS:
        return None
    earlier = everything.rows - round(recipe.test_size * everything.rows)
    if not latest:
        holdout = Holdout("hash", recipe.test_size, recipe.seed)
    elif (index := _date_index(dataset)) is None:
        holdout = Holdout("position", float(earlier))
    else:
        cut = quantile(everything.total, everything.rows, partial(_dates, index), (earlier + 0.5) / everything.rows)
        holdout = Holdout("date", cut, date_index=index)
    fitted, held_out = everything.divide(partial(_is_held, holdout))
    if min(fitted.rows, held_out.rows) < 2:
        return None
    known = remainder(whole, columns, held_out) if recipe.degree == 1 else None
    learned, summary = known or (profile(fitted, dataset.features, dataset.target), None)
    return Split(
        with_seen_rows(holdout, dataset, everything),
        fitted,
        held_out,
        learned,
        summary,
        choose(fitted, learned, recipe),
    )


def evaluate(split: Split, recipe: Recipe) -> HoldoutScore:
    basis = basis_for(split.profile, recipe, split.choice.degree)
    model = learn(Problem(split.fitted, basis, split.summary), split.choice, recipe, Trace()).model
    constant = best_constant(split.fitted, split.profile, split.choice.objective)
    (errors, baseline), unseen = split.held_out.total_and_sample(partial(_errors, model, constant), CALIBRATION_ROWS)

    mean_weight, centre = errors.weight / errors.rows, 0.0
    with np.errstate(all="ignore"):
        if recipe.loss == "quantile":
            centre = float(np.median(_residuals(model, split.fitted.sample(CALIBRATION_ROWS))))
        distances = np.abs(_residuals(model, unseen) - centre) * np.sqrt(_relative_weights(unseen, mean_weight))
        r2_error = _r2_error(model, unseen, errors)
    calibrated = Calibrated(centre, np.sort(np.nan_to_num(distances, nan=np.finfo(float).max)))
    return HoldoutScore(Evaluation(model, split.holdout, r2_error), errors, baseline, calibrated)


def evaluate_latest(
    dataset: Dataset, columns: Profile, whole: Problem, recipe: Recipe, main: HoldoutScore | None
) -> HoldoutScore | None:
    """A random split flatters a forecast, so a model with a date is always tried on its latest rows too."""
    if _date_index(dataset) is None:
        return None
    if recipe.split == "last":
        return main
    sides = split(dataset, columns, whole, recipe, latest=True)
    return evaluate(sides, recipe) if sides else None


def _errors(model: Model, constant: float, block: Block) -> tuple[Errors, Errors]:
    predicted = model.predict(block.rows)
    return Errors.of(block.target, predicted, block.weights), Errors.of(block.target, constant, block.weights)


def _relative_weights(block: Block, mean_weight: float) -> Floats:
    return np.ones(len(block.rows)) if block.weights is None else block.weights / mean_weight


def _residuals(model: Model, block: Block) -> Floats:
    """On the scale that was fitted."""
    linear = model.linear(model.encoder.scaled(block.rows.numbers), model.encoder.codes(block.rows))
    return (np.log(block.target) if model.log_target else block.target) - linear


def _r2_error(model: Model, sample: Block, errors: Errors) -> float | None:
    """By the delta method: how much each row moves the ratio of the two mean squares."""
    if not errors.spread:
        return None
    misses = np.square((sample.target - model.predict(sample.rows)) / errors.spread)
    deviations = np.square((sample.target - errors.mean) / errors.spread)
    influence = _relative_weights(sample, errors.weight / errors.rows) * (
        misses - np.square(errors.rmse / errors.spread) * deviations
    )
    return finite(influence.std(ddof=1) / np.sqrt(errors.rows))
