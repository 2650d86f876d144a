"""Defines squared loss, which predicts the mean."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.loss import Loss, WorkingResponse


@dataclass(frozen=True)
class Squared(Loss):
    """The loss is ½r², for the residual r = target - linear."""

    degree = 2
    has_standard_errors = True

    def value(self, target: Floats, linear: Floats) -> Floats:
        return 0.5 * np.square(target - linear)

    def derivatives(self, target: Floats, linear: Floats) -> tuple[Floats, Floats]:
        slope = linear - target
        return slope, np.ones_like(slope)

    def working(self, target: Floats, linear: Floats) -> WorkingResponse:
        return WorkingResponse(target, np.ones_like(linear))
