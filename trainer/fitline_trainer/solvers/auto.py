"""The default optimizer: a descent that needs no tuning and arrives."""

from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.solvers.decorrelation import decorrelated
from fitline_trainer.solvers.huber import bend_at, exact_majority, fit_huber
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.pinball import FINEST, fit_pinball
from fitline_trainer.solvers.poisson import fit_poisson
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.squared import fit_squared, rough_least_squares
from fitline_trainer.solvers.trace import Trace

DECORRELATE_ABOVE = 1e6  # A condition number. A penalty needs the terms themselves, and mixes of sparse ones are dense.
# Relative errors to stop at. A ridge that was itself estimated leaves a fit uncertain by far more than SMOOTHED.
EXACT, SMOOTHED, ROUGH = 1e-10, 1e-4, 1e-3
_SMOOTHING = {EXACT: FINEST, SMOOTHED: 0.05, ROUGH: 0.01}  # What is left of a corner, beside the mean residual.


def solve(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    if objective.loss == "squared":
        return fit_squared(problem, objective, trace)
    if objective.is_penalised or problem.basis.is_sparse or problem.whitening.condition <= DECORRELATE_ABOVE:
        return _solve_on_rows(problem, objective, trace)
    problem, trace, lift = decorrelated(problem, trace)
    solution = _solve_on_rows(problem, objective, trace)
    return replace(solution, theta=lift @ solution.theta)


def solve_roughly(problem: Problem, objective: Objective, start: Floats | None) -> Floats:
    """To the few digits that a comparison between folds needs. `start` is the answer to a similar problem."""
    if objective.loss == "squared":
        return rough_least_squares(problem, objective, start)
    return _descend(problem, objective, start, Trace(), ROUGH).theta


def _solve_on_rows(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    solution = _descend(problem, objective, None, trace, EXACT if objective.ridge is None else SMOOTHED)
    if exact_majority(problem, objective, solution):
        line = fit_pinball(problem, replace(objective, loss="absolute"), solution.theta, trace)
        if (bend := bend_at(problem, line.theta)) <= 1e-4 * (solution.bend or 0):
            return replace(line, objective=line.objective * bend, bend=bend)
    return solution


def _descend(problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float) -> Solution:
    if objective.loss == "poisson":
        return fit_poisson(problem, objective, start, trace, error)
    start = rough_least_squares(problem, objective) if start is None else start
    objective = with_converted_ridge(problem, objective, start)
    if objective.pinball:
        return fit_pinball(problem, objective, start, trace, _SMOOTHING[error])
    return fit_huber(problem, objective, start, trace, error)


def with_converted_ridge(problem: Problem, objective: Objective, near: Floats) -> Objective:
    """A ridge smooths by its ratio to the loss's curvature, which may depend on the noise around the fit `near`."""
    if objective.ridge is None:
        return objective
    mix = np.append(1.0, -near)
    noise = np.sqrt(max(mix @ problem.summary.covariance @ mix, 1e-16))
    return replace(objective, ridge=objective.ridge * objective.function.typical_curvature(noise))
