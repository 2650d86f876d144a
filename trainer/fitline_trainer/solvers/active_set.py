"""Minimises a quadratic by the active-set method, where the lasso or a limit on signs may hold coordinates at 0."""

from collections import deque
from itertools import islice

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.solvers.objective import Penalty
from fitline_trainer.solvers.steps import momentum, newton_step

_STEPS_IN_ROUND = 20


def lowest_point(
    curvature: Floats, slope: Floats, start: Floats, penalty: Penalty, rounds: int = 300
) -> tuple[Floats, bool]:
    """Minimises  slopeᵀ·d + ½·dᵀ·curvature·d + l1·|start + d|,  and says whether it arrived. The quadratic holds l2."""
    kinked, smooth = penalty.kinked, ~penalty.kinked
    if not kinked.any():
        return start + newton_step(curvature, slope), True
    if kinked.all():
        return _ActiveSet(curvature, slope, start, penalty).solve(rounds)
    # The smooth coordinates follow the others linearly, which leaves a smaller problem: the Schur complement.
    across = curvature[np.ix_(smooth, kinked)]
    steps = newton_step(curvature[np.ix_(smooth, smooth)], np.column_stack([slope[smooth], across]))
    own, following = steps[:, 0], steps[:, 1:]
    rest = curvature[np.ix_(kinked, kinked)] + across.T @ following
    rest += np.diag(1e-12 * curvature.diagonal()[kinked])  # The sum may have cancelled to below 0.
    z, smaller = start.copy(), _ActiveSet(rest, slope[kinked] + own @ across, start[kinked], penalty.take(kinked))
    z[kinked], arrived = smaller.solve(rounds)
    z[smooth] += own + following @ (z - start)[kinked]
    return z, arrived


class _ActiveSet:
    """Proximal steps find which coordinates are 0 and what sign the others have.

    With the signs known the objective is smooth, and a Newton step goes straight to its lowest point.
    """

    def __init__(self, curvature: Floats, slope: Floats, start: Floats, penalty: Penalty) -> None:
        self._curvature, self._slope, self._start, self._penalty = curvature, slope, start, penalty

    def slope(self, z: Floats) -> Floats:
        return self._slope + self._curvature @ (z - self._start)

    def _value(self, z: Floats) -> float:
        change = self._penalty.l1 @ (np.abs(z) - np.abs(self._start))
        return float((self._slope + self.slope(z)) @ (z - self._start) / 2 + change)

    def solve(self, rounds: int) -> tuple[Floats, bool]:
        z, sizes, penalty = self._start, np.abs(self._curvature), self._penalty
        rate = 1 / np.maximum(sizes.sum(axis=1), 1e-300)  # Gershgorin's bound on the curvature.
        for count in range(rounds):
            steps = 1 if count == 0 and z.any() else _STEPS_IN_ROUND  # A warm start has most signs right.
            z = self._settle(deque(islice(momentum(self.slope, z, rate, penalty), steps), maxlen=1)[0])
            # Optimal: no coordinate that is 0 is pulled harder than the penalty holds it.
            rounding = 1e-9 * penalty.l1 + 1e-13 * (np.abs(self._slope) + sizes @ np.abs(z - self._start))
            if (np.abs(penalty.net_slope(self.slope(z), z)) <= rounding)[z == 0].all():
                return z, True
        return z, False

    def _settle(self, z: Floats) -> Floats:
        """Returns the lowest point that changes no sign. Coordinates may go to 0 on the way."""
        while (free := np.flatnonzero(z)).size:
            move, signs = np.zeros_like(z), np.sign(z)
            slope = self.slope(z) + self._penalty.l1 * signs
            move[free] = newton_step(self._curvature[np.ix_(free, free)], slope[free])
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
