"""Defines quantile loss, and absolute loss, which is twice that of the median."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.huber import Huber
from fitline_models.model.families.loss import Distribution, Loss, WorkingResponse


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss is `above`·r for a row above the line, and `below`·|r| for one under it.

    Smoothing rounds the corner, by writing sqrt(r² + smoothing²) for |r|.
    """

    degree = 1
    above: float
    below: float
    smoothing: float = 0.0

    @property
    def quantile(self) -> float:
        return self.above / (self.above + self.below)

    @property
    def _halves(self) -> tuple[float, float]:
        """Returns `even` and `tilt`, such that the loss is even·|r| + tilt·r."""
        return (self.above + self.below) / 2, (self.above - self.below) / 2

    def _size(self, residuals: Floats) -> Floats:
        return np.sqrt(residuals * residuals + self.smoothing**2) if self.smoothing else np.abs(residuals)

    def value(self, target: Floats, linear: Floats) -> Floats:
        (even, tilt), residuals = self._halves, target - linear
        return even * self._size(residuals) + tilt * residuals

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        (even, tilt), excess = self._halves, linear - target
        if not self.smoothing:
            return even * np.sign(excess) - tilt, np.zeros_like(excess)
        size = self._size(excess)
        ratio = even / size
        return ratio * excess - tilt, ratio * np.square(self.smoothing / size)

    def scaled_to(self, residuals: Floats) -> "Pinball":
        return replace(self, smoothing=Huber().scaled_to(residuals).bend)

    def working(self, target: Floats, linear: Floats) -> WorkingResponse:
        """Returns the quadratic that touches the loss from above (Hunter and Lange), rounded within the smoothing."""
        (even, tilt), size = self._halves, np.maximum(np.abs(target - linear), self.smoothing)
        return WorkingResponse(target + tilt / even * size, self.smoothing / size)

    def typical_curvature(self, noise: float) -> float:
        """Returns the slope's jump at the line times the density of the rows there."""
        normal = NormalDist()
        return (self.above + self.below) * normal.pdf(normal.inv_cdf(self.quantile)) / noise

    def best_constant(self, target: Distribution) -> float:
        return target.quantile(self.quantile)


ABSOLUTE = Pinball(1.0, 1.0)
