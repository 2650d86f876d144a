"""One fit: from some rows and a choice of model to the function that predicts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Block
from fitline_trainer.solvers.identifiability import with_smallest_effects
from fitline_trainer.solvers.learning import Learned, learn
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.trace import Trace


@dataclass(frozen=True)
class Solved:
    learned: Learned
    model: Model  # With its whole link.

    def shifted(self, by: float) -> "Solved":
        """With that added to the sum of its terms."""
        solution, theta = self.learned.solution, self.learned.solution.theta.copy()
        theta[0] += by / self.learned.problem.basis.linear_units[1]
        learned = replace(self.learned, solution=replace(solution, theta=theta))
        return Solved(learned, replace(self.model, intercept=learned.model.intercept))


def solve_choice(problem: Problem, choice: ModelSpec, recipe: Recipe, trace: Trace | None = None) -> Solved:
    learned = learn(problem, choice.on(problem.basis, problem.rows, recipe), recipe, trace or Trace())
    if recipe.optimizer == "auto":
        learned = with_smallest_effects(learned)
    model = learned.model
    link = replace(
        model.link, floor=None if model.link.log and not choice.floor else choice.floor, ceiling=choice.ceiling
    )
    if problem.basis.log_target and recipe.loss == "squared":
        # The factor that makes the predictions for these rows add up to their targets.
        actual, typical = problem.subset.total(partial(_totals, model))
        link = replace(link, mean_factor=actual / typical if 0 < typical < np.inf else 1.0)
    return Solved(learned, replace(model, link=link))


def _totals(model: Model, block: Block) -> tuple[float, float]:
    weights = np.ones(len(block.rows)) if block.weights is None else block.weights
    return float(weights @ block.target), float(weights @ model.predict(block.rows))
