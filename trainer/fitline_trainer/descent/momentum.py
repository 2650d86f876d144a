"""Gradient descent with momentum on a quadratic. This is the update rule."""

from collections.abc import Callable, Iterator

import numpy as np

from fitline_models.arrays import Floats


def descend(slope: Callable[[Floats], Floats], z: Floats, rate: float | Floats, l1: float) -> Iterator[Floats]:
    """Nesterov's method, without end. `rate` is 1 over the largest curvature, so that no step overshoots.

        ahead = z + momentum · (z - previous z)
        z     = shrink(ahead - rate · slope(ahead), rate · l1)

    The momentum builds up from 0, and starts again whenever it points uphill.
    """
    ahead, streak = z, 0
    while True:
        following = shrink(ahead - rate * slope(ahead), rate * l1)
        streak = 0 if ((ahead - following) / rate) @ (following - z) > 0 else streak + 1
        ahead = following + streak / (streak + 3) * (following - z)
        z = following
        yield z


def shrink(z: Floats, by: float | Floats) -> Floats:
    """The lasso's proximal step: towards 0, stopping there exactly."""
    return z - np.minimum(np.maximum(z, -by), by)
