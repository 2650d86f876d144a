"""Squared loss. Every step is taken on the summary, so it costs the same for ten rows or a billion."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fitline_models.arrays import Floats
from fitline_trainer.descent.lasso import Lasso
from fitline_trainer.descent.momentum import descend
from fitline_trainer.descent.objective import Objective, Solution
from fitline_trainer.descent.polish import polish
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.trace import Trace
from fitline_trainer.descent.whitening import Whitening, whiten

PRECONDITION_ABOVE = 10  # Condition numbers. Below this, momentum alone arrives in about a hundred steps.
POLISH_ABOVE = 1e6  # Past this, the summary gives fewer than ten digits.
POLISH_ANYWAY_CELLS = 30_000  # So few take a few milliseconds to polish.
_MAX_STEPS = 1_000


class _Quadratic:
    """The objective as a function of the standardised coefficients z."""

    def __init__(self, problem: Problem, objective: Objective, trace: Trace) -> None:
        self._problem, self._objective, self._trace = problem, objective, trace
        self._gradient = -problem.summary.moments[1:, 0]  # Where every parameter is 0.
        self.slope_at_zero = problem.hessian.slope(self._gradient)

    def slope(self, z: Floats) -> Floats:
        return self.slope_at_zero + self._problem.hessian.matrix @ z + self._objective.l2 * z

    def solution(self, z: Floats, converged: bool) -> Solution:
        theta = self._problem.hessian.step(z, self._gradient)
        return Solution(theta, self._problem.summary.mean_square(theta) / 2 + self._objective.penalty(z), converged)

    def record(self, z: Floats) -> None:
        here = self.solution(z, False)
        self._trace.record(here.objective, here.theta)


def fit_squared(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    if objective.l1:
        return fit_roughly(problem, objective, None, trace)
    quadratic = _Quadratic(problem, objective, trace)
    whitening = problem.whitening_with(objective.l2) if objective.l2 else problem.whitening
    solution = quadratic.solution(*_descend(quadratic, whitening))
    if whitening.condition > POLISH_ABOVE or problem.rows * len(solution.theta) <= POLISH_ANYWAY_CELLS:
        return polish(problem, objective, whitening, solution.theta, trace)
    return solution


def _descend(quadratic: _Quadratic, whitening: Whitening) -> tuple[Floats, bool]:
    z = np.zeros_like(quadratic.slope_at_zero)
    quadratic.record(z)
    if whitening.condition > PRECONDITION_ABOVE:
        steps = _whitened_steps(quadratic, whitening, z)
    else:
        steps = descend(quadratic.slope, z, 1 / whitening.steepest, 0.0)
    pull = np.abs(quadratic.slope_at_zero).max(initial=0.0)
    for z in islice(steps, _MAX_STEPS):
        quadratic.record(z)
        # Optimal: the slope is 0, as far as the rounding of its own sum can tell.
        slope = quadratic.slope(z)
        slope -= whitening.flat @ (whitening.flat.T @ slope)
        if np.abs(slope).max(initial=0.0) <= 1e-15 * (pull + whitening.steepest * np.linalg.norm(z)):
            return z, True
    return z, False


def _whitened_steps(quadratic: _Quadratic, whitening: Whitening, z: Floats) -> Iterator[Floats]:
    while True:
        z = z + whitening.move(quadratic.slope(z))
        yield z


def fit_roughly(problem: Problem, objective: Objective, start: Floats | None, trace: Trace) -> Solution:
    """From the summary alone: all that the lasso needs, and enough for a fold or a starting point."""
    quadratic = _Quadratic(problem, objective, trace)
    z = np.zeros_like(quadratic.slope_at_zero) if start is None else problem.standard.coordinates(start)
    if not objective.l1:
        return quadratic.solution(whiten(problem.hessian, objective.l2).move(quadratic.slope_at_zero), True)
    quadratic.record(z)
    matrix = problem.hessian.matrix + objective.l2 * np.eye(len(z))
    return quadratic.solution(*Lasso(matrix, quadratic.slope(z), z, objective.l1).solve(on_round=quadratic.record))
