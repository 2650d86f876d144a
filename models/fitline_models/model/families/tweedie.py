"""Defines the Tweedie family, for amounts with zeros: a Poisson number of gamma amounts, added up."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.loss import Family


@dataclass(frozen=True)
class Tweedie(Family):
    """Half the deviance is  μ^(2-p)/(2-p) + y·μ^(1-p)/(p-1),  less its value at μ = y, for a power 1 < p < 2."""

    root_scale = True
    domain = "amounts of 0 or more"
    power: float = 1.5

    @property
    def degree(self) -> float:
        return 2 - self.power

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def value(self, target: Floats, linear: Floats) -> Floats:
        up, down, positive = 2 - self.power, self.power - 1, target > 0
        logarithm = np.log(np.where(positive, target, 1.0))
        gap = linear - logarithm
        ratio = np.expm1(up * gap) / up + np.expm1(-down * gap) / down  # Keeps its digits near a perfect fit.
        return np.exp(up * np.where(positive, logarithm, linear)) * np.where(positive, ratio, 1 / up)

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        up, down = 2 - self.power, self.power - 1
        rising, falling = np.exp(up * linear), target * np.exp(-down * linear)
        return rising - falling, up * rising + down * falling
