"""Defines the Poisson family, for counts."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.loss import Family


@dataclass(frozen=True)
class Poisson(Family):
    """Half the deviance is  y·log(y/μ) - y + μ,  where μ = exp(linear)."""

    degree = 1
    root_scale = True
    dispersion = 1.0
    domain = "counts of 0 or more"

    def variance(self, mean: Floats) -> Floats:
        return mean

    def value(self, target: Floats, linear: Floats) -> Floats:
        counted = target > 0
        gap = linear - np.log(np.where(counted, target, 1.0))
        return np.where(counted, target * (np.expm1(gap) - gap), np.exp(linear))  # Keeps its digits near a perfect fit.

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(linear)
        return mean - target, mean
