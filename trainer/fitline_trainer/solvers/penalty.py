"""The penalties and the limits on signs, coordinate by coordinate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ l1·|z| + ½·l2·z², where a coordinate with a sign of +1 or -1 may not take the other."""

    l1: Floats
    l2: Floats
    signs: Floats

    def value(self, z: Floats) -> float:
        return float(self.l1 @ np.abs(z) + 0.5 * (self.l2 * z) @ z)

    @cached_property
    def kinked(self) -> Mask:
        """The coordinates at whose 0 the objective has a corner, where the optimum may well lie."""
        return np.asarray((self.l1 > 0) | (self.signs != 0))

    @cached_property
    def _holds(self) -> tuple[Floats, Floats]:
        """The pulls, downwards and upwards, that a coordinate withstands at 0."""
        return np.where(self.signs > 0, -np.inf, -self.l1), np.where(self.signs < 0, np.inf, self.l1)

    def shrink(self, z: Floats, rate: float | Floats) -> Floats:
        """The proximal step: towards 0 by rate·l1, stopping there exactly; and to 0 from a forbidden sign."""
        down, up = self._holds
        return z - np.minimum(np.maximum(z, rate * down), rate * up)

    def net_slope(self, slope: Floats, z: Floats) -> Floats:
        """The smallest subgradient, given the slope of the smooth part. It is 0 at the optimum and nowhere else."""
        if not self.kinked.any():
            return slope
        return np.where(z == 0, -self.shrink(-slope, 1.0), slope + self.l1 * np.sign(z))

    def take(self, which: Mask) -> "Penalty":
        return Penalty(self.l1[which], self.l2[which], self.signs[which])
