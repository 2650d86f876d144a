"""Each loss as a function of the residuals: its value, slope and curvature."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from fitline_models.arrays import Floats


class Loss(Protocol):
    def __call__(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        """The value, first derivative and second derivative at each residual."""


@dataclass(frozen=True)
class Squared:
    """½r²"""

    def __call__(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        return 0.5 * r * r, r, np.ones_like(r)


@dataclass(frozen=True)
class Huber:
    """½r² up to the bend, and a straight line from there."""

    BEND_IN_MEDIANS: ClassVar[float] = 1.345 / 0.6744897501960817  # The median of |r| is 0.674σ for normal noise.
    bend: float

    def __call__(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        slope = np.clip(r, -self.bend, self.bend)
        # Past the bend the curvature is 0. A trace of it keeps steps finite where few rows are inside.
        trace = 1e-3 * self.bend / np.maximum(np.abs(r), 1e-300)
        return slope * (r - 0.5 * slope), slope, np.where(slope == r, 1.0, trace)


@dataclass(frozen=True)
class Pinball:
    """`above`·r for a row above the line, and `below`·|r| for one under it.

    Smoothing rounds the corner, by writing sqrt(r² + smoothing²) for |r|.
    """

    above: float
    below: float
    smoothing: float = 0.0

    @property
    def quantile(self) -> float:
        return self.above / (self.above + self.below)

    def __call__(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        even, tilt = (self.above + self.below) / 2, (self.above - self.below) / 2
        if not self.smoothing:
            return even * np.abs(r) + tilt * r, even * np.sign(r) + tilt, np.zeros_like(r)
        size = np.sqrt(r * r + self.smoothing**2)
        ratio = even / size
        return even * size + tilt * r, ratio * r + tilt, ratio * np.square(self.smoothing / size)
