"""Implements Newton's method with a line search, for any smooth loss. Each gradient costs a pass over the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.families.loss import Loss
from fitline_trainer.design.batch import PARAMETERS, TARGET, Batch
from fitline_trainer.solvers.active_set import lowest_point
from fitline_trainer.solvers.gram import Hessian
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.problem import Batches, Problem
from fitline_trainer.solvers.steps import newton_step
from fitline_trainer.solvers.trace import Trace

_MAX_STEPS = 200
_MAX_TRIALS = 40
_ACTIVE_SET_ROUNDS = 4  # The next step carries on where these stop.
_FAST_CONVERGENCE = 0.05  # A preconditioner is kept while each step leaves at most this share of the way.


@dataclass(frozen=True)
class Iterate:
    theta: Floats
    value: float  # Of the whole objective.
    gradient: Floats  # Of the loss alone.
    curvature: float  # The loss's mean second derivative.


def loss_sums(loss: Loss, theta: Floats, batch: Batch) -> tuple[float, Floats, float]:
    """Returns the loss, its gradient and its second derivative, each added up over the rows."""
    rows = batch.dense[:, TARGET], batch.linear(theta)
    value, slope, curvature = map(batch.weighted, (loss.value(*rows), *loss.derivatives(*rows)))
    return value.sum(), batch.summed(slope)[PARAMETERS], curvature.sum()


def _curvature(loss: Loss, theta: Floats, batch: Batch) -> Floats:
    _, curvature = loss.derivatives(batch.dense[:, TARGET], batch.linear(theta))
    return batch.cross_products(batch.weighted(curvature))[PARAMETERS, PARAMETERS]


class NewtonDescent:
    def __init__(self, problem: Problem, objective: Objective, trace: Trace, batches: Batches | None = None) -> None:
        """Prepares a descent. `batches` may stand in for the problem's rows, with the same total weight."""
        self.batches = batches or problem
        self._objective, self._trace = objective, trace
        self._standard, self._weight = problem.standard, problem.gram.weight
        self._penalty = objective.penalty(problem.standard)
        # Where terms repeat each other, only a penalty that tells them apart has a reason to trade one for another.
        self._flat = problem.whitening.flat if objective.is_uniform else None
        self.shape = problem.gram.moments[PARAMETERS, PARAMETERS]  # The preconditioner, over the mean curvature.

    def at(self, loss: Loss, theta: Floats) -> Iterate:
        theta = self._objective.allowed(theta)
        value, gradient, curvature = self.batches.total(partial(loss_sums, loss, theta))
        penalty = self._penalty.value(self._standard.coordinates(theta))
        return Iterate(theta, value / self._weight + penalty, gradient / self._weight, curvature / self._weight)

    def record(self, point: Iterate) -> None:
        self._trace.record(point.value, point.theta)

    def minimise(self, loss: Loss, here: Iterate, tolerance: float, broad: bool) -> tuple[Iterate, bool]:
        """Descends until the Newton decrement is below `tolerance`, and tells whether it converged.

        A loss is `broad` when it curves at very many rows. Its curvature then has the shape of squared
        loss's, and is measured again only if the descent slows.
        """
        promised, measure = np.inf, not broad
        for _ in range(_MAX_STEPS):
            if measure:
                curvature = self.batches.total(partial(_curvature, loss, here.theta))
                self.shape = curvature / curvature[0, 0]
            step, promise = self._step(here)
            self.last_step = step
            slow = promise > _FAST_CONVERGENCE * promised
            if promise <= tolerance or (measure and slow and promise <= 1e-13 * here.value):
                return self.without(loss, here, here.theta + step == 0), True
            there = self._search(loss, here, step, promise)
            if there is None and measure:  # Rounding hides whatever is left.
                return here, promise <= 1e-10 * abs(here.value) + 1e-15
            measure = not broad or there is None or slow
            if there is not None:
                here, promised = there, promise
                self.record(here)
        return here, False

    def _step(self, here: Iterate) -> tuple[Floats, float]:
        """Returns the proximal Newton step, and its decrement: how steeply the objective falls along it."""
        l1, l2 = self._penalty.l1, self._penalty.l2
        hessian, z = Hessian(self._standard, self.shape * here.curvature), self._standard.coordinates(here.theta)
        floor = 1e-14 * here.curvature  # Centring can cancel a term's curvature to nothing, or below.
        matrix, slope = hessian.matrix + np.diag(l2 + floor), hessian.slope(here.gradient) + l2 * z
        if self._flat is None:
            move = lowest_point(matrix, slope, z, self._penalty, _ACTIVE_SET_ROUNDS)[0] - z
        else:
            move = newton_step(matrix + here.curvature * self._flat @ self._flat.T, slope)
            move -= self._flat @ (self._flat.T @ move)
        step = hessian.step(move, here.gradient)
        dropped = 1 + np.flatnonzero(self._standard.used)[z + move == 0]
        step[dropped] = -here.theta[dropped]
        shrinking = l1 @ np.where(z * (z + move) > 0, np.sign(z) * move, np.abs(z + move) - np.abs(z))
        return step, -float(here.gradient @ step + l2 * z @ move + shrinking)

    def _slope_along(self, point: Iterate, step: Floats) -> float:
        z, move = self._standard.coordinates(point.theta), self._standard.coordinates(step)
        arriving = np.where(z == 0, -np.abs(move), np.sign(z) * move)
        return float(point.gradient @ step + self._penalty.l2 * z @ move + self._penalty.l1 @ arriving)

    def _search(self, loss: Loss, here: Iterate, step: Floats, promise: float) -> Iterate | None:
        """Searches the line: returns the whole step if it descends, or else a point near the lowest along it.

        Slopes guide the search: close to the optimum they keep their digits, and values do not.
        """
        short, short_slope, long, long_slope = 0.0, -promise, 1.0, np.inf
        length, best = 1.0, None
        for _ in range(_MAX_TRIALS):
            there = self.at(loss, here.theta + length * step)
            slope = self._slope_along(there, step)
            if slope <= 0 and there.value <= here.value * (1 + 1e-9) + 1e-15:
                best, short, short_slope = there, length, slope
                if length == 1 or slope >= -0.3 * promise:
                    break
            elif slope <= 0.3 * promise and there.value <= here.value + 1e-15 * abs(here.value):
                return there
            else:
                long, long_slope = length, slope if slope > 0 else np.inf
            share = short_slope / (short_slope - long_slope) if np.isfinite(long_slope) else 0.0
            length = short + (long - short) * min(max(share, 0.1), 0.9 if short else 0.5)
        return None if best is None or np.array_equal(best.theta, here.theta) else best

    def without(self, loss: Loss, here: Iterate, traces: Mask) -> Iterate:
        """Sets to exactly 0 the coefficients of which smoothing and shortened steps left only traces."""
        if not self._penalty.kinked.any() or not here.theta[traces].any():
            return here
        there = self.at(loss, np.where(traces, 0.0, here.theta))
        return there if there.value <= here.value + 1e-8 * abs(here.value) else here
