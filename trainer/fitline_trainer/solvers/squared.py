"""Fits squared loss. Every step is taken on the Gram matrix, so it costs the same for ten rows or a billion."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.design.batch import PARAMETERS, TARGET
from fitline_trainer.solvers.active_set import lowest_point
from fitline_trainer.solvers.objective import CONJUGATE_GRADIENTS, MOMENTUM, NEWTON, Objective, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.refinement import refine
from fitline_trainer.solvers.steps import conjugate_gradients, momentum
from fitline_trainer.solvers.trace import Trace
from fitline_trainer.solvers.whitening import Whitening, whiten

MAX_STEPS = 1_000
MAX_WORK = 40_000_000  # Steps times terms². Gradient steps that have not arrived by then give way to Newton's.
NEWTON_ABOVE = 1e8  # Condition numbers. Past this, a slope that rounding hides may still be far from the optimum.
REFINE_ABOVE = 1e6  # Past this, the summary gives fewer than ten digits.
REFINE_ANYWAY_CELLS = 30_000  # So few take a few milliseconds to refine.
_JOINING = 64


class _Quadratic:
    """Expresses the objective in the standardised coefficients z."""

    def __init__(self, problem: Problem, objective: Objective, whitening: Whitening | None = None) -> None:
        self._problem, self._whitening = problem, whitening
        self.penalty = objective.penalty(problem.standard)
        self._gradient = -problem.gram.products_with(TARGET)[PARAMETERS] / problem.gram.weight  # At θ = 0.
        self.slope_at_zero = problem.hessian.slope(self._gradient)

    def curvature_times(self, direction: Floats) -> Floats:
        return self._determined(self._problem.hessian.times(direction) + self.penalty.l2 * direction)

    def slope(self, z: Floats) -> Floats:
        return self._determined(self.slope_at_zero) + self.curvature_times(z)

    def _determined(self, slope: Floats) -> Floats:
        """Projects out the null space, so that the fit has the least norm."""
        if self._whitening is None or self.penalty.l2.any() or not (flat := self._whitening.flat).size:
            return slope
        return slope - flat @ (flat.T @ slope)

    def theta(self, z: Floats) -> Floats:
        return self._problem.hessian.step(z, self._gradient)

    def solution(self, z: Floats, converged: bool = False) -> Solution:
        theta = self.theta(z)
        return Solution(theta, self._problem.gram.mean_square(theta) / 2 + self.penalty.value(z), converged)

    def gradient_steps(self, z: Floats) -> tuple[str, Iterator[Floats]]:
        l2 = self.penalty.l2
        if not self.penalty.kinked.any():
            return CONJUGATE_GRADIENTS, conjugate_gradients(self.slope, self.curvature_times, z, 1 / (1 + l2))
        rate = 1 / (np.abs(self._problem.hessian.matrix).sum(axis=1) + l2)  # Gershgorin's bound on the curvature.
        return MOMENTUM, momentum(self.slope, z, rate, self.penalty)

    def newton_point(self, z: Floats) -> tuple[Floats, bool]:
        if self._whitening:
            return z + self._whitening.move(self.slope(z)), True
        # Of the coordinates that are held at 0, only those pulled hardest join in, until no other is pulled free.
        working, z, arrived = ~self.penalty.kinked | (z != 0), z.copy(), None
        while True:
            pulls = np.abs(self.penalty.net_slope(slope := self.slope(z), z)) * ~working
            if arrived is not None and not pulls.any():
                return z, arrived
            hardest = np.argsort(-pulls)[: max(_JOINING, working.sum())]
            working[hardest if len(z) <= _JOINING else hardest[pulls[hardest] > 0]] = True
            penalty = self.penalty.take(working)
            curvature = self._problem.hessian.block(working) + np.diag(penalty.l2)
            z[working], arrived = lowest_point(curvature, slope[working], z[working], penalty)

    def follow(self, steps: Iterator[Floats], z: Floats, trace: Trace) -> tuple[Floats, bool]:
        """Takes the steps until the slope is 0 to within rounding, and tells whether that happened."""
        pull = np.abs(self.slope_at_zero).max(initial=0.0)
        steepest = self._whitening.steepest if self._whitening else 10 * np.sqrt(len(z))
        while True:
            net = self.penalty.net_slope(self.slope(z), z)
            if np.abs(net).max(initial=0.0) <= 1e-15 * (pull + steepest * np.sqrt(z @ z)):
                return z, True
            if (following := next(steps, None)) is None:
                return z, False
            self.record(z := following, trace)

    def record(self, z: Floats, trace: Trace) -> None:
        here = self.solution(z)
        trace.record(here.objective, here.theta)


def fit_squared(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    """Takes gradient steps from 0, then Newton's if those do not arrive, and refines an ill-conditioned fit."""
    whitening = problem.whitening_with(objective.l2) if objective.is_uniform else None
    quadratic = _Quadratic(problem, objective, whitening)
    z, arrived, rules = np.zeros_like(quadratic.slope_at_zero), False, []
    quadratic.record(z, trace)
    limit = min(MAX_STEPS, MAX_WORK // (1 + problem.hessian.cells))
    # Neighbouring stretches of a curve are so alike that a fit needs a step for each, at least.
    may_arrive = objective.ridge is None or (trace.is_read and limit >= len(z))
    if whitening.condition <= NEWTON_ABOVE if whitening else may_arrive:
        rule, steps = quadratic.gradient_steps(z)
        z, arrived = quadratic.follow(islice(steps, limit), z, trace)
        rules.append(rule)
    if not arrived:
        # The lasso keeps at most a term for each row. Adding those is far quicker than dropping all the others.
        crowded = objective.l1 and np.count_nonzero(z) > problem.rows
        z, arrived = quadratic.newton_point(0 * z if crowded else z)
        quadratic.record(z, trace)
        rules.append(NEWTON)
    solution = quadratic.solution(z, arrived)
    if whitening and (whitening.condition > REFINE_ABOVE or problem.rows * len(solution.theta) <= REFINE_ANYWAY_CELLS):
        solution = refine(problem, objective, whitening, solution.theta, trace)
    return replace(solution, rule=", then ".join(rules))


def rough_least_squares(problem: Problem, objective: Objective | None = None, start: Floats | None = None) -> Floats:
    """Solves the penalised normal equations directly, which is exact enough for a fold, a start or a finding."""
    objective = objective or Objective()
    quadratic = _Quadratic(problem, objective, whiten(problem.hessian, objective.l2) if objective.is_uniform else None)
    z = np.zeros_like(quadratic.slope_at_zero) if start is None else problem.standard.coordinates(start)
    return quadratic.theta(quadratic.newton_point(0 * z if objective.is_uniform else z)[0])
