"""Fits absolute and quantile loss by smoothing the corner, and shrinking the smoothing tenfold at a time."""

from dataclasses import replace
from functools import partial
from math import ceil, sqrt

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.families.pinball import ABSOLUTE, Pinball
from fitline_trainer.design.batch import ONE, TERMS, Batch
from fitline_trainer.solvers.newton import NewtonDescent
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.problem import HeldBatch, Problem
from fitline_trainer.solvers.trace import Trace

# Smoothing is measured against the mean absolute residual, plus any penalty.
FINEST = 1e-11
_BROAD_SMOOTHING = 0.008
_FINEST_WITH_RIDGE = 1e-6
_SMOOTHING_DECAY = 0.1
_ROUNDING = 1e-15  # Of the scaled target.
_MANY_ROWS = 20_000


def fit_pinball(
    problem: Problem, objective: Objective, start: Floats, trace: Trace, finest: float = FINEST
) -> Solution:
    loss = objective.pinball
    assert loss is not None
    descent = NewtonDescent(problem, objective, trace)
    descent.record(descent.at(loss, start))
    many = problem.rows > max(_MANY_ROWS, 200 * len(start))
    theta, smoothing, converged = _sharpen(descent, loss, start, np.inf, max(finest, _BROAD_SMOOTHING * many), many)
    if many and finest < _BROAD_SMOOTHING:
        shortcut = _finish_on_near_rows(problem, objective, theta, smoothing, finest, trace)
        theta, smoothing, converged = shortcut or _sharpen(descent, loss, theta, smoothing, finest, False)
    end = descent.at(loss, theta)
    if objective.ridge is not None and problem.standard.intercept:
        # Where rows crowd along the line, a rounded corner pushes it off them. Then the wrong share lies below.
        allowed = (loss.above + loss.below) * max(2 * sqrt(loss.quantile * (1 - loss.quantile) / problem.rows), 0.003)
        while abs(end.gradient[0]) > allowed and (finest := finest * _SMOOTHING_DECAY) > _FINEST_WITH_RIDGE:
            theta, smoothing, converged = _sharpen(descent, loss, theta, smoothing, finest, False)
            end = descent.at(loss, theta)
    end = descent.without(loss, end, np.abs(theta) < 1e-7 * end.value)
    descent.record(end)
    return Solution(end.theta, end.value, converged)


def _sharpen(
    descent: NewtonDescent, loss: Pinball, theta: Floats, smoothing: float, finest: float, broad: bool
) -> tuple[Floats, float, bool]:
    """Follows the optimum as the smoothing falls to `finest`."""
    before, converged = None, True
    while True:
        size = descent.at(ABSOLUTE, theta).value
        last = max(finest * size, _ROUNDING)
        if smoothing <= 1.5 * last or size <= 1e3 * _ROUNDING:
            return theta, smoothing, converged
        smoothing = max(min(smoothing * _SMOOTHING_DECAY, size / 2), last)
        rounded = replace(loss, smoothing=smoothing)
        here = descent.at(rounded, theta)
        if before is not None and not broad:  # Late on, the optimum moves in proportion to the smoothing.
            guess = descent.at(rounded, np.where(theta == 0, 0.0, theta + _SMOOTHING_DECAY * (theta - before)))
            here = min(here, guess, key=lambda point: point.value)
        before = theta
        rough = broad or finest > _BROAD_SMOOTHING
        tolerance = smoothing / descent.batches.rows * (0.1 * len(theta) if rough else 1e-4)
        here, converged = descent.minimise(rounded, here, tolerance * min(loss.above, loss.below), broad)
        theta = here.theta


def _finish_on_near_rows(
    problem: Problem, objective: Objective, theta: Floats, smoothing: float, finest: float, trace: Trace
) -> tuple[Floats, float, bool] | None:
    """Finishes on the rows near the line. Far rows only pull it up or down, so each side's act as their mean.

    That leaves few enough rows to hold in memory (Portnoy and Koenker, 1997). The answer is exact
    if no far row has changed sides. Those that have are kept apart in the next try.
    """
    loss = objective.pinball
    assert loss is not None
    wanted = max(2_000, ceil(2 * sqrt(problem.rows * len(theta))))
    reach = np.zeros(1 + len(theta))  # How far the line may move at a row: most where its terms are unusual.
    reach[ONE], reach[TERMS][problem.standard.used] = 1.0, problem.standard.spread**-2
    stride = ceil(problem.rows / 50_000)
    sample = problem.total(lambda batch: [_distances(theta, reach, batch.take(slice(None, None, stride)))])
    cut = float(np.quantile(np.concatenate(sample), min(1.0, wanted / problem.rows)))

    tried: list[Floats] = []
    for _ in range(6):
        near_of = partial(_near, theta, reach, cut, tuple(tried))
        if problem.total(lambda batch: int(near_of(batch).sum())) > 4 * wanted:  # noqa: B023
            return None
        near, sums = problem.total(partial(_divide, theta, near_of))
        far = sums[sums[:, ONE] > 0]
        held = HeldBatch(
            near[0].extended([*near[1:], Batch(far / far[:, [ONE]], None, far[:, ONE])]), problem.subset.tick
        )
        descent = NewtonDescent(problem, objective, trace, held)
        result = _sharpen(descent, loss, theta, smoothing, finest, False)
        whole = NewtonDescent(problem, objective, trace).at(loss, result[0]).value
        if whole <= descent.at(loss, result[0]).value + finest * whole:
            return result
        tried.append(result[0])
    return None


def _distances(theta: Floats, reach: Floats, batch: Batch) -> Floats:
    return np.abs(batch.residuals(theta)) / np.sqrt(batch.squared().times(reach))


def _near(theta: Floats, reach: Floats, cut: float, tried: tuple[Floats, ...], batch: Batch) -> Mask:
    near = _distances(theta, reach, batch) <= cut
    for other in tried:
        near |= batch.residuals(other) * batch.residuals(theta) <= 0
    return near


def _divide(theta: Floats, near_of: "partial[Mask]", batch: Batch) -> tuple[list[Batch], Floats]:
    """Returns the near rows, and the sums of the columns over the far rows above the line and below it."""
    near, above = near_of(batch), batch.residuals(theta) > 0
    sides = batch.weighted(np.array([above & ~near, ~above & ~near], float))
    return [batch.take(near)], batch.summed(sides.T).T
