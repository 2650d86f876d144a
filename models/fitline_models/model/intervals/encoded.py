"""Rows as a model reads them, which is what every kind of interval is given."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def from_roots(below: Floats, above: Floats, rows: Encoded) -> Offsets:
    """A count's root has even noise, and unlike its logarithm takes 0."""
    root = np.exp(rows.linear / 2)
    with np.errstate(divide="ignore"):
        return 2 * np.log(np.maximum(root + below, 0.0)) - rows.linear, 2 * np.log(
            np.maximum(root + above, 0.0)
        ) - rows.linear
