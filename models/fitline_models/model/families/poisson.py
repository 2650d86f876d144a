"""Poisson loss, which predicts the mean of a count and never goes below 0."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.distribution import Distribution


@dataclass(frozen=True)
class Poisson:
    """Half the deviance: y·log(y/μ) - y + μ, where μ = exp(linear)."""

    DEGREE: ClassVar[int] = 1
    LOG_LINK: ClassVar[bool] = True

    def value(self, target: Floats, linear: Floats) -> Floats:
        counted = target > 0
        gap = linear - np.log(np.where(counted, target, 1.0))
        return np.where(counted, target * (np.expm1(gap) - gap), np.exp(linear))  # Keeps its digits near a perfect fit.

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(linear)
        return mean - target, mean

    def typical_curvature(self, noise: float) -> float:
        return 1.0

    def best_constant(self, target: Distribution) -> float:
        return target.mean()
