"""Settles `--l1 auto` and `--l2 auto`, by cross-validation on all the rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.huber import Huber
from fitline_models.model.families.squared import Squared
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import PARAMETERS, TARGET
from fitline_trainer.design.dataset import TimeIndex
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.auto import solve_roughly
from fitline_trainer.solvers.huber import bend_at
from fitline_trainer.solvers.newton import loss_sums
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.validation.cross_validation import fold_problems
from fitline_trainer.validation.splitters import Splitter, k_fold, rolling

_WORK = 5e10  # Rows times columns², over all the folds.
_PATIENCE = 0.1  # A search ends when this share of its candidates in a row are clearly no better.


def tune_penalties(
    subset: Subset, basis: Basis, objective: Objective, recipe: Recipe, time_index: TimeIndex | None
) -> Objective:
    """Returns the objective with the penalties that cross-validate best, in the target's own units."""
    count = 10 if subset.rows < 500 and objective.loss == "squared" else 5
    splitter = rolling(time_index) if time_index else k_fold(subset, count, recipe.seed)
    grid = _GridSearch(subset, basis, objective.for_target_over(basis.target.scale), splitter)
    return min(grid.search(recipe), key=lambda each: each[1].mean())[0].for_target_over(1 / basis.target.scale)


class _GridSearch:
    """Scores penalties by their loss on each test fold."""

    def __init__(self, subset: Subset, basis: Basis, objective: Objective, splitter: Splitter) -> None:
        self._objective, self._tick = objective, subset.tick
        self._whole, self._pairs = fold_problems(subset, basis, splitter)
        if objective.function != Squared():  # Each fit then passes over its rows, so a large problem gets fewer folds.
            self._pairs = self._pairs[-1 - int(_WORK / (subset.rows * (1 + basis.cells_in_row) ** 2)) :]
        self._scoring = objective.function
        if objective.loss == "huber":  # Every candidate is scored by one loss, so the bend is fixed for scoring.
            self._scoring = Huber(bend_at(self._whole, solve_roughly(self._whole, objective, None)))

    def search(self, recipe: Recipe) -> Iterator[tuple[Objective, Floats]]:
        """Yields each candidate objective with its loss on each fold."""
        fine = recipe.loss == "squared"
        l1s, l2s = np.array([self._objective.l1]), np.array([self._objective.l2])
        if recipe.l1 == "auto":
            l1s = self._l1_that_drops_everything() * np.logspace(0, -5, 41 if fine else 16)
        if recipe.l2 == "auto":
            unit = 1.0 if self._objective.pinball is None else 1 / (self._target_spread() or 1.0)
            l2s = unit * np.logspace(2, -6, 5 if recipe.l1 == "auto" else 41 if fine else 17)
        if recipe.l1 != "auto":
            yield from self._path([replace(self._objective, l2=float(l2)) for l2 in l2s])
            return
        for l2 in l2s:
            yield from self._path([replace(self._objective, l1=float(l1), l2=float(l2)) for l1 in l1s])

    def _path(self, candidates: list[Objective]) -> Iterator[tuple[Objective, Floats]]:
        """Yields the regularisation path from strong penalties to weak, each fit starting where the last one ended."""
        thetas: list[Floats | None] = [None] * len(self._pairs)
        best, worse = np.full(len(self._pairs), np.inf), 0
        for objective in candidates:
            losses = np.empty(len(self._pairs))
            for index, (fitted, scored) in enumerate(self._pairs):
                theta = thetas[index] = solve_roughly(fitted, objective, thetas[index])
                losses[index] = self._loss(scored, theta) * len(self._pairs) / self._whole.gram.weight
                self._tick()
            yield objective, losses
            clearly = losses.mean() > 1.02 * best.mean() or (objective.l1 > 0 and (losses > 1.001 * best).all())
            best, worse = min(best, losses, key=np.mean), worse + 1 if clearly else 0
            if worse >= int(_PATIENCE * len(candidates)):
                return

    def _loss(self, scored: Problem, theta: Floats) -> float:
        if self._scoring == Squared():
            return scored.gram.mean_square(theta) * scored.gram.weight / 2
        return scored.total(partial(loss_sums, self._scoring, theta))[0]

    def _target_spread(self) -> float:
        return float(np.sqrt(self._whole.gram.variances[TARGET]))

    def _l1_that_drops_everything(self) -> float:
        whole = self._whole
        if self._objective.pinball:
            return max(self._objective.pinball.above, self._objective.pinball.below)
        pulls = whole.gram.products_with(TARGET)[PARAMETERS] / whole.gram.weight
        return float(np.abs(whole.hessian.slope(pulls)).max(initial=0.0)) or 1.0
