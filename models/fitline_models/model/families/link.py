"""From the sum of a model's terms to the target's own units."""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as


@stored_as("Link")
@dataclass(frozen=True)
class Link:
    """prediction = mean_factor · e^sum, or the sum itself without `log`; kept between the floor and the ceiling."""

    log: bool = False
    mean_factor: float = 1.0  # Least squares on logarithms finds the typical value. This makes it the mean.
    floor: float | None = None
    ceiling: float | None = None

    def prediction(self, linear: Floats) -> Floats:
        values = self._floored(np.exp(linear) * self.mean_factor if self.log else linear)
        return values if self.ceiling is None else np.minimum(values, self.ceiling)

    def bound(self, linear: Floats) -> Floats:
        """An interval's end, which is no mean, and may pass the ceiling."""
        return self._floored(np.exp(linear) if self.log else linear)

    def linear(self, target: Floats) -> Floats:
        """The target on the scale of the sum."""
        return np.log(target) if self.log else target

    def _floored(self, values: Floats) -> Floats:
        return values if self.floor is None else np.maximum(values, self.floor)
