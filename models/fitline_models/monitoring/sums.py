"""Sums of errors. They add up, so rows can be taken in any order and in any number of parts."""

import math

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.metrics import finite

_LARGEST = 1e140  # A miss counts as this much at most, so that no sum of squares overflows.


class Misses(msgspec.Struct, frozen=True):
    """Of some differences, such as prediction - actual."""

    rows: int = 0
    total: float = 0.0
    absolute: float = 0.0
    square: float = 0.0
    largest: float = 0.0

    @staticmethod
    def between(these: Floats | float, those: Floats) -> "Misses":
        with np.errstate(over="ignore"):
            misses = np.clip(these - those, -_LARGEST, _LARGEST)
        sizes = np.abs(misses)
        sums = misses.sum(), sizes.sum(), np.square(sizes).sum(), sizes.max(initial=0)
        return Misses(len(misses), *map(float, sums))

    def __add__(self, other: "Misses") -> "Misses":
        return Misses(
            self.rows + other.rows,
            self.total + other.total,
            self.absolute + other.absolute,
            self.square + other.square,
            max(self.largest, other.largest),
        )

    @property
    def mean(self) -> float:
        return self.total / self.rows

    @property
    def mae(self) -> float:
        return self.absolute / self.rows

    @property
    def mse(self) -> float:
        return self.square / self.rows

    @property
    def variance(self) -> float:
        """0 where the subtraction leaves only rounding."""
        variance = self.mse - self.mean**2
        return variance if variance > 1e-12 * self.mse else 0.0

    def metrics(self, constant: "Misses") -> dict[str, float | None]:
        """The misses of any `constant` guess on the same rows vary as the target does, which R² needs."""
        r2 = finite(1 - self.mse / constant.variance) if constant.variance else None
        return {"mae": self.mae, "rmse": math.sqrt(self.mse), "mse": self.mse, "r2": r2, "bias": self.mean}
