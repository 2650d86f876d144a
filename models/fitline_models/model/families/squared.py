"""Squared loss, which predicts the mean."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.distribution import Distribution


@dataclass(frozen=True)
class Squared:
    """½r², for the residual r = target - linear."""

    DEGREE: ClassVar[int] = 2
    LOG_LINK: ClassVar[bool] = False

    def value(self, target: Floats, linear: Floats) -> Floats:
        return 0.5 * np.square(target - linear)

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        slope = linear - target
        return slope, np.ones_like(slope)

    def typical_curvature(self, noise: float) -> float:
        return 1.0

    def best_constant(self, target: Distribution) -> float:
        return target.mean()
