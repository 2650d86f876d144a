"""Defines link functions, which turn the linear predictor (the sum of a model's terms) into a prediction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as


@stored_as("Link")
@dataclass(frozen=True)
class Link:
    """A prediction is mean_factor · inverse(linear predictor), kept between the floor and the ceiling."""

    function: Literal["identity", "log", "logit"] = "identity"
    mean_factor: float = 1.0  # Least squares on logarithms finds the typical value. This makes it the mean.
    floor: float | None = None
    ceiling: float | None = None

    @property
    def is_identity(self) -> bool:
        return self.function == "identity"

    def linear(self, target: Floats) -> Floats:
        """Applies the link function, which gives the target on the linear predictor's scale."""
        if self.function == "logit":
            return np.log(target) - np.log1p(-target)
        return np.log(target) if self.function == "log" else target

    def inverse(self, linear: Floats) -> Floats:
        if self.function == "logit":
            return np.asarray(1 / (1 + np.exp(np.minimum(-linear, 700.0))))  # Any more would overflow.
        return np.exp(linear) if self.function == "log" else linear

    def slope(self, linear: Floats) -> Floats:
        """Returns the derivative of the inverse."""
        if self.function == "logit":
            return self.inverse(linear) * self.inverse(-linear)
        return np.exp(linear) if self.function == "log" else np.ones_like(linear)

    def prediction(self, linear: Floats) -> Floats:
        values = self._floored(linear if self.function == "identity" else self.inverse(linear) * self.mean_factor)
        return values if self.ceiling is None else np.minimum(values, self.ceiling)

    def bound(self, linear: Floats) -> Floats:
        """Converts an interval's end, which is no mean and may pass the ceiling."""
        return self._floored(self.inverse(linear))

    def _floored(self, values: Floats) -> Floats:
        return values if self.floor is None else np.maximum(values, self.floor)
