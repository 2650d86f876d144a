"""Fits Huber's loss, alternating descent with secant steps on its bend."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.huber import BEND_IN_MEDIANS, Huber
from fitline_trainer.design.batch import Batch
from fitline_trainer.solvers.newton import NewtonDescent
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.pinball import fit_pinball
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.quantiles import Values, quantile
from fitline_trainer.solvers.trace import Trace

_NO_BEND = 1e-14  # Of the scaled target: most rows are on the line.
_MAX_ROUNDS = 100


def _sizes(theta: Floats, batch: Batch) -> Values:
    return np.abs(batch.residuals(theta)), batch.weights


def _count_within(distance: float, theta: Floats, batch: Batch) -> int:
    return int((np.abs(batch.residuals(theta)) <= distance).sum())


def bend_at(problem: Problem, theta: Floats) -> float:
    median = quantile(problem.total, problem.rows, partial(_sizes, theta), 0.5)
    return max(BEND_IN_MEDIANS * median, _NO_BEND)


def fit_huber(problem: Problem, objective: Objective, start: Floats, trace: Trace, digits: float) -> Solution:
    """Finds the bend that its own fit gives back."""
    descent, theta, bend = NewtonDescent(problem, objective, trace), start, bend_at(problem, start)
    broad = objective.ridge is not None or problem.rows > max(5_000, 50 * len(start))
    low, high, previous, error = 0.0, np.inf, None, 1e-3
    for _ in range(_MAX_ROUNDS):
        here = descent.at(Huber(bend), theta)
        if trace.epoch < 0:
            descent.record(here)
        here, converged = descent.minimise(Huber(bend), here, (error * bend) ** 2 + 1e-31, broad)
        theta, gap = here.theta, bend_at(problem, here.theta) - bend
        if error <= digits and abs(gap) <= 10 * digits * bend + _NO_BEND:
            return Solution(theta, here.value, converged, bend=bend)
        if abs(gap) > 100 * error * bend:  # Otherwise its sign is not to be trusted.
            low, high = (bend, high) if gap > 0 else (low, bend)
        # While the bend is still moving, a rough fit serves as well as an exact one.
        error = max(digits, min(error / 10, 1e-4 * abs(gap) / bend))
        bend, previous = _next_bend(bend, gap, previous, low, high), (bend, gap)
    return Solution(theta, here.value, False, bend=bend)


def _next_bend(bend: float, gap: float, previous: tuple[float, float] | None, low: float, high: float) -> float:
    """Returns the secant step's bend, or a bisection's if that leaves the bracket."""
    guess = bend + gap
    if previous and previous[0] != bend and (slope := (gap - previous[1]) / (bend - previous[0])) < 0:
        guess = min(max(bend - gap / slope, bend * 1e-3, _NO_BEND), bend * 10 + gap)
    return guess if low < guess < high else (low + min(high, 2 * bend)) / 2


def exact_majority(problem: Problem, objective: Objective, solution: Solution) -> bool:
    """Tells whether most rows lie on one line that this solution missed, as many one-sided outliers can make it.

    The bend is then 0, where Huber's loss is the absolute loss.
    """
    if objective.is_penalised or (solution.bend or 0) <= 2 * _NO_BEND:
        return False
    rows = max(200, 6 * len(solution.theta))
    some = Problem(problem.subset.holding(problem.subset.sample(rows)), problem.basis)
    theta, absolute = solution.theta, replace(objective, loss="absolute")
    for smoothing, near in (0.01, 0.1), (1e-6, 1e-4):  # Nearly always, the rough look is enough to say no.
        theta = fit_pinball(some, absolute, theta, Trace(), smoothing).theta
        on_line = some.total(partial(_count_within, near * (solution.bend or 0), theta))
        if 2 * on_line <= some.rows + len(theta):  # Any absolute fit passes through a row for each parameter.
            return False
    return True
