"""Defines the gamma family, for positive amounts whose noise is in proportion to their mean."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.families.loss import Family


@dataclass(frozen=True)
class Gamma(Family):
    """Half the deviance is  log(μ/y) + y/μ - 1,  where μ = exp(linear)."""

    degree = 0
    domain = "amounts above 0 (tweedie allows 0)"

    def variance(self, mean: Floats) -> Floats:
        return np.square(mean)

    def outside(self, target: Floats) -> Mask:
        return target <= 0

    def value(self, target: Floats, linear: Floats) -> Floats:
        gap = linear - np.log(target)
        return gap + np.expm1(-gap)

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        ratio = target * np.exp(-linear)
        return 1 - ratio, ratio
