"""Defines Huber's loss, which predicts the centre of the clean rows."""

from dataclasses import dataclass
from math import erf, sqrt

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.loss import Distribution, Loss, Sample, WorkingResponse

_BEND_IN_DEVIATIONS = 1.345  # Keeps 95% of least squares' efficiency when the noise is normal.
BEND_IN_MEDIANS = _BEND_IN_DEVIATIONS / 0.6744897501960817  # The median of |r| is 0.674σ for normal noise.


@dataclass(frozen=True)
class Huber(Loss):
    """The loss is ½r² up to the bend, and straight from there. A fit's bend follows the residuals that it leaves."""

    degree = 2
    bend: float = np.inf

    @staticmethod
    def around(residuals: Floats, weights: Floats | None = None) -> "Huber":
        return Huber(BEND_IN_MEDIANS * Sample(np.abs(residuals), weights).quantile(0.5))

    def value(self, target: Floats, linear: Floats) -> Floats:
        residuals = target - linear
        inner = np.clip(residuals, -self.bend, self.bend)
        return inner * (residuals - 0.5 * inner)

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        excess = linear - target
        slope = np.clip(excess, -self.bend, self.bend)
        # Past the bend the curvature is 0. A trace of it keeps steps finite where few rows are inside.
        trace = 1e-3 * self.bend / np.maximum(np.abs(excess), 1e-300)
        return slope, np.where(slope == excess, 1.0, trace)

    def scaled_to(self, residuals: Floats) -> "Huber":
        return Huber(max(Huber.around(residuals).bend, 1e-6 * float(np.abs(residuals).max())) or 1.0)

    def working(self, target: Floats, linear: Floats) -> WorkingResponse:
        """Returns Huber's weights, by which a row beyond the bend pulls no harder than one at the bend."""
        return WorkingResponse(target, 1 / np.maximum(np.abs(target - linear) / self.bend, 1.0))

    def typical_curvature(self, noise: float) -> float:
        return erf(_BEND_IN_DEVIATIONS / sqrt(2))  # The share of rows inside the bend.

    def best_constant(self, target: Distribution) -> float:
        """Takes gradient steps of length 1 from the median, with the bend following along."""
        sample = target.sample()
        centre = sample.quantile(0.5)
        for _ in range(200):
            residuals = sample.values - centre
            bend = Huber.around(residuals, sample.weights).bend
            step = Sample(np.clip(residuals, -bend, bend), sample.weights).mean()
            centre += step
            if abs(step) <= 1e-10 * bend:
                break
        return centre
