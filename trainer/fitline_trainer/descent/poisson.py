"""Poisson loss. The basis divides the counts by their mean, so the best constant has every parameter at 0."""

import numpy as np

from fitline_models.arrays import Floats
from fitline_trainer.descent.newton import Descent
from fitline_trainer.descent.objective import Objective, Solution
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.trace import Trace


def fit_poisson(problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float) -> Solution:
    descent, loss = Descent(problem, objective, trace), objective.function
    here = descent.at(loss, np.zeros(1 + problem.basis.encoder.size) if start is None else start)
    descent.record(here)
    here, converged = descent.minimise(loss, here, error**2 * here.value + 1e-31, broad=True)
    return Solution(here.theta, here.value, converged)
