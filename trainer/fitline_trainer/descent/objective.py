"""What to minimise, and what an optimizer returns."""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.version.recipe import LossName
from fitline_trainer.descent.losses import Pinball


@dataclass(frozen=True)
class Objective:
    loss: LossName = "squared"
    quantile: float | None = None
    l1: float = 0.0
    l2: float = 0.0

    @property
    def pinball(self) -> Pinball | None:
        if self.loss == "quantile":
            return Pinball(self.quantile or 0.5, 1 - (self.quantile or 0.5))
        return Pinball(1.0, 1.0) if self.loss == "absolute" else None

    @property
    def is_least_squares(self) -> bool:
        return self.loss == "squared" and not self.l1 and not self.l2

    def for_target_over(self, scale: float) -> "Objective":
        """The objective that has the same optimum once the target is divided by `scale`."""
        return replace(self, l2=self.l2 * scale) if self.pinball else replace(self, l1=self.l1 / scale)

    def in_target_units(self, value: float, scale: float) -> float:
        return float(value) * scale * (1.0 if self.pinball else scale)

    def penalty(self, standardised: Floats) -> float:
        return float(self.l1 * np.abs(standardised).sum() + 0.5 * self.l2 * standardised @ standardised)


@dataclass(frozen=True)
class Solution:
    theta: Floats  # [intercept, coefficients], in the basis.
    objective: float
    converged: bool
    remainder: Floats | None = None  # What theta lacks of the optimum, when that is known to more digits.
    bend: float | None = None  # Huber's.
    learning_rate: float | None = None
