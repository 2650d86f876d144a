"""Poisson loss. The basis divides the counts by their mean, so the best constant has every parameter at 0."""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import TARGET, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.solvers.newton import Descent
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.trace import Trace


def fit_poisson(problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float) -> Solution:
    descent, loss = Descent(problem, objective, trace), objective.function
    here = descent.at(loss, np.zeros(1 + problem.basis.encoder.size) if start is None else start)
    descent.record(here)
    with np.errstate(all="ignore"):  # A step that is too long overflows, and the line search shortens it.
        here, converged = descent.minimise(loss, here, error**2 * here.value + 1e-28, broad=True)
    return Solution(here.theta, here.value, converged)


@dataclass(frozen=True, kw_only=True)
class _WorkingBasis(Basis):
    theta: Floats

    def encode(self, block: Block) -> Batch:
        batch = super().encode(block)
        linear = batch.linear(self.theta)
        mean = np.maximum(np.exp(linear), 1e-100)
        batch.dense[:, TARGET] = linear + batch.dense[:, TARGET] / mean - 1
        return replace(batch, weights=batch.weighted(mean))


def working_problem(problem: Problem, theta: Floats) -> Problem:
    """The weighted least squares that has Poisson loss's gradient and curvature at theta."""
    return Problem(problem.subset, _WorkingBasis(**problem.basis.as_arguments(), theta=theta))
