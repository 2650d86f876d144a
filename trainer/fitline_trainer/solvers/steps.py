"""Defines the update rules. `slope` is the gradient of the objective's smooth part."""

from collections.abc import Callable, Iterator

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.solvers.objective import Penalty

Function = Callable[[Floats], Floats]
_DAMPING = 1e-13  # Keeps a Newton step finite along directions in which terms repeat each other.


def gradient_step(z: Floats, slope: Floats, rate: float | Floats, penalty: Penalty) -> Floats:
    """Steps downhill by rate · slope, and then takes the proximal step of any lasso and signs."""
    return penalty.shrink(z - rate * slope, rate)


def momentum(slope: Function, z: Floats, rate: Floats, penalty: Penalty) -> Iterator[Floats]:
    """Yields the iterates of Nesterov's method. `rate` is 1 over the largest curvature, so that no step overshoots.

        ahead = z + momentum · (z - previous z)
        z     = a gradient step from ahead

    The momentum builds up from 0, and starts again whenever it points uphill.
    """
    ahead, streak = z, 0
    while True:
        following = gradient_step(ahead, slope(ahead), rate, penalty)
        streak = 0 if ((ahead - following) / rate) @ (following - z) > 0 else streak + 1
        ahead = following + streak / (streak + 3) * (following - z)
        z = following
        yield z


def conjugate_gradients(slope: Function, curvature_times: Function, z: Floats, rate: Floats) -> Iterator[Floats]:
    """Yields gradient steps on a quadratic, each with the best momentum and length (Hestenes and Stiefel).

        direction = -rate · slope + momentum · previous direction
        z         = z + length · direction

    Rounding aside, it arrives in as many steps as there are coordinates.
    """
    here = slope(z)
    direction = -rate * here
    while (curvature := direction @ (turn := curvature_times(direction))) > 0:
        z = z - (here @ direction) / curvature * direction
        yield z
        here = slope(z)
        direction = -rate * here + (rate * here) @ turn / curvature * direction


def newton_step(curvature: Floats, slope: Floats) -> Floats:
    """Returns the step -curvature⁻¹ · slope, or one for each column of slopes."""
    size = np.sqrt(np.maximum(curvature.diagonal(), _DAMPING**2 * curvature.diagonal().max(initial=0.0)) + 1e-300)
    scaled = curvature / np.outer(size, size)
    np.fill_diagonal(scaled, 1 + _DAMPING)
    return np.asarray(-(np.linalg.solve(scaled, (slope.T / size).T).T / size).T)
