"""Defines the binomial family with a logit link, for yes or no. Its prediction is a probability."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.families.link import Link
from fitline_models.model.families.loss import Family


@dataclass(frozen=True)
class Logistic(Family):
    """Half the deviance is the log loss  -y·log(μ) - (1-y)·log(1-μ),  less its value at μ = y for a share."""

    link = Link("logit")
    degree = 0  # The target is never rescaled.
    dispersion = 1.0
    domain = "yes or no, or shares from 0 to 1"

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def outside(self, target: Floats) -> Mask:
        return (target < 0) | (target > 1)

    def value(self, target: Floats, linear: Floats) -> Floats:
        loss: Floats = np.log1p(np.exp(-np.abs(linear))) + ((linear > 0) - target) * linear
        if (shares := (target > 0) & (target < 1)).any():
            share = np.where(shares, target, 0.5)
            loss = np.maximum(loss + shares * (share * np.log(share) + (1 - share) * np.log1p(-share)), 0.0)
        return loss

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        unlikely = self.link.inverse(-np.abs(linear))  # The chance of the less likely answer keeps its digits.
        return (linear > 0) - target + np.where(linear > 0, -unlikely, unlikely), unlikely * (1 - unlikely)
