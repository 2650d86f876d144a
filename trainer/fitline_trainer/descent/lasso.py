"""The lowest point of a quadratic plus the lasso's penalty."""

from collections import deque
from collections.abc import Callable
from itertools import islice

import numpy as np

from fitline_models.arrays import Floats
from fitline_trainer.descent.momentum import descend

_DAMPING = 1e-13  # Keeps a step finite along directions in which terms repeat each other.
_STEPS_IN_ROUND = 20


def newton_move(matrix: Floats, slope: Floats) -> Floats:
    """The gradient step that is preconditioned by the whole curvature."""
    size = np.sqrt(np.maximum(matrix.diagonal(), _DAMPING**2 * matrix.diagonal().max(initial=0.0)) + 1e-300)
    scaled = matrix / np.outer(size, size)
    np.fill_diagonal(scaled, 1 + _DAMPING)
    return np.asarray(-np.linalg.solve(scaled, slope / size) / size)


class Lasso:
    """Minimises  slopeᵀ·d + ½·dᵀ·matrix·d + l1·‖start + d‖₁.

    Proximal steps find which coordinates are 0 and what sign the others have. With the signs known
    the objective is smooth, and a preconditioned step goes straight to its lowest point.
    """

    def __init__(self, matrix: Floats, slope: Floats, start: Floats, l1: float) -> None:
        self._matrix, self._slope, self._start, self._l1 = matrix, slope, start, l1

    def slope(self, z: Floats) -> Floats:
        return self._slope + self._matrix @ (z - self._start)

    def _value(self, z: Floats) -> float:
        change = (np.abs(z) - np.abs(self._start)).sum()
        return float((self._slope + self.slope(z)) @ (z - self._start) / 2 + self._l1 * change)

    def solve(self, rounds: int = 300, on_round: Callable[[Floats], None] = lambda z: None) -> tuple[Floats, bool]:
        z, sizes = self._start, np.abs(self._matrix)
        rate = 1 / np.maximum(sizes.sum(axis=1), 1e-300)  # Gershgorin's bound on the curvature.
        for count in range(rounds):
            steps = 1 if count == 0 and z.any() else _STEPS_IN_ROUND  # A warm start has most signs right.
            z = deque(islice(descend(self.slope, z, rate, self._l1), steps), maxlen=1)[0]
            z = self._settle(z)
            on_round(z)
            # Optimal: no coordinate that is 0 is pulled harder than the penalty holds it.
            rounding = 1e-13 * (np.abs(self._slope) + sizes @ np.abs(z - self._start))
            if (np.abs(self.slope(z)) <= self._l1 * (1 + 1e-9) + rounding)[z == 0].all():
                return z, True
        return z, False

    def _settle(self, z: Floats) -> Floats:
        """The lowest point that changes no sign. Coordinates may go to 0 on the way."""
        while (free := np.flatnonzero(z)).size:
            move, signs = np.zeros_like(z), np.sign(z)
            move[free] = newton_move(self._matrix[np.ix_(free, free)], (self.slope(z) + self._l1 * signs)[free])
            crossing = np.flatnonzero((z + move) * signs < 0)
            if not crossing.size:
                return z + move
            reach = -z[crossing] / move[crossing]
            # Stopping at the first crossing always descends. Going further often drops many at once.
            trials = []
            for length in (reach.min(), np.median(reach), 1.0):
                trials.append(z + length * move)
                trials[-1][crossing[reach <= length]] = 0.0
            z = min(trials, key=self._value)
        return z
