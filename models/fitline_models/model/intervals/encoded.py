"""Holds rows as a model reads them, which is what every kind of interval is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.linear_model import Model

Offsets = tuple[Floats, Floats]  # Below and above the sum of each row's terms.


@dataclass(slots=True, eq=False)  # Not frozen, which would triple the cost of making one for each request.
class Encoded:
    model: Model
    numbers: Floats
    scaled: Floats
    codes: Sequence[Ints]
    linear: Floats  # The sum of the terms.
    weights: Floats | float = 1.0  # Over training's mean. The noise's variance is inversely proportional to them.

    @staticmethod
    def of(model: Model, numbers: Floats, codes: Sequence[Ints], weights: Floats | float = 1.0) -> "Encoded":
        scaled = model.encoder.scaled(numbers)
        return Encoded(model, numbers, scaled, codes, model.linear(scaled, codes), weights)

    @property
    def typical(self) -> "Encoded":
        """Returns the rows with each new level at the median one, around which the others lie."""
        return replace(self, linear=self.linear + self.model.level_median(self.scaled, self.codes))

    @property
    def variance(self) -> Floats:
        """Returns each row's error variance over the noise's at the mean weight. A rare or new level adds to it."""
        return np.full(len(self.linear), 1 / self.weights + self.model.level_variance(self.scaled, self.codes))


def from_roots(below: Floats, above: Floats, rows: Encoded) -> Offsets:
    """Converts offsets from a count's root, which has even noise and takes 0, to offsets from its logarithm."""
    root = np.exp(rows.linear / 2)
    with np.errstate(divide="ignore"):
        lower, upper = (2 * np.log(np.maximum(root + each, 0.0)) - rows.linear for each in (below, above))
    return lower, upper
