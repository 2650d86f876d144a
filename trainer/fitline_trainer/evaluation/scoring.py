"""Scores on rows that a fit has never seen. Its means, levels and tuning come from the other rows too."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.core.arrays import Mask
from fitline_models.core.metrics import Errors, finite
from fitline_models.model.holdout import Holdout
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Evaluation
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.profile import Profile, profile
from fitline_trainer.design.seen_rows import with_seen_rows
from fitline_trainer.design.subset import Subset
from fitline_trainer.evaluation.calibration import Unseen
from fitline_trainer.evaluation.complement import complement
from fitline_trainer.solvers.gram import Gram
from fitline_trainer.solvers.learning import best_constant
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.quantiles import Values, quantile
from fitline_trainer.solvers.solving import solve_choice

FEWEST_ROWS = 10  # A smaller table holds none out.
CALIBRATION_ROWS = 5_000


@dataclass(frozen=True)
class Split:
    holdout: Holdout
    fitted: Subset
    held_out: Subset
    profile: Profile
    summary: Gram | None  # Of the fitted rows in the plain line's terms, if it is known already.


@dataclass(frozen=True)
class HoldoutScore:
    evaluation: Evaluation
    errors: Errors
    baseline: Errors
    unseen: Unseen


def date_index(dataset: Dataset) -> int | None:
    """The first date feature's place among the numbers."""
    kinds = [each.kind for each in dataset.features if each.kind != "category"]
    return kinds.index("date") if "date" in kinds else None


def _is_held(holdout: Holdout, block: Block) -> Mask:
    return holdout.holds(block.rows, block.keys, block.positions)


def _dates(index: int, block: Block) -> Values:
    return np.fmax(block.rows.numbers[:, index], -1e9), None  # A missing date is never the latest.


def split(dataset: Dataset, columns: Profile, whole: Problem, recipe: Recipe, latest: bool) -> Split | None:
    """None when a side would have too few rows. `columns` and `whole` describe all the rows."""
    everything = whole.subset
    if not recipe.test_size or everything.rows < FEWEST_ROWS:
        return None
    earlier = everything.rows - round(recipe.test_size * everything.rows)
    if not latest:
        holdout = Holdout("hash", recipe.test_size, recipe.seed)
    elif (index := date_index(dataset)) is None:
        holdout = Holdout("position", float(earlier))
    else:
        cut = quantile(everything.total, everything.rows, partial(_dates, index), (earlier + 0.5) / everything.rows)
        holdout = Holdout("date", cut, date_index=index)
    fitted, held_out = everything.divide(partial(_is_held, holdout))
    if min(fitted.rows, held_out.rows) < 2:
        return None
    known = complement(whole, columns, held_out) if recipe.degree == 1 and not recipe.term else None
    learned, summary = known or (profile(fitted, dataset.features, dataset.target), None)
    return Split(with_seen_rows(holdout, dataset, everything), fitted, held_out, learned, summary)


def evaluate(split: Split, choice: ModelSpec, recipe: Recipe) -> HoldoutScore:
    solved = solve_choice(Problem(split.fitted, choice.basis(split.profile, recipe), split.summary), choice, recipe)
    model, constant = solved.model, best_constant(split.fitted, split.profile, choice.objective)
    (errors, baseline), sample = split.held_out.total_and_sample(partial(_errors, model, constant), CALIBRATION_ROWS)
    with np.errstate(all="ignore"):
        evaluation = Evaluation(model, split.holdout, _r2_error(model, sample, errors))
    return HoldoutScore(evaluation, errors, baseline, Unseen(solved.learned, split.holdout, sample))


def _errors(model: Model, constant: float, block: Block) -> tuple[Errors, Errors]:
    predicted = model.predict(block.rows)
    return Errors.of(block.target, predicted, block.weights), Errors.of(block.target, constant, block.weights)


def _r2_error(model: Model, sample: Block, errors: Errors) -> float | None:
    """By the delta method: how much each row moves the ratio of the two mean squares."""
    if not errors.spread:
        return None
    misses = np.square((sample.target - model.predict(sample.rows)) / errors.spread)
    deviations = np.square((sample.target - errors.mean) / errors.spread)
    weights = 1.0 if sample.weights is None else sample.weights * errors.rows / errors.weight
    influence = weights * (misses - np.square(errors.rmse / errors.spread) * deviations)
    return finite(influence.std(ddof=1) / np.sqrt(errors.rows))
