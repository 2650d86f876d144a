"""Scores, from sums that merge block by block."""

import math
from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as


@stored_as("Metrics")
@dataclass(frozen=True)
class Metrics:
    """None is a figure that is undefined, or too large for a double."""

    r2: float | None
    mse: float | None
    rmse: float | None
    mae: float | None


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True)
class Errors:
    """Weighted means over some rows. Adding two gives those of all their rows.

    Squares are kept as their roots, so that no choice of units overflows them.
    """

    rows: int = 0
    weight: float = 0.0
    mean: float = 0.0  # Of the target.
    spread: float = 0.0  # The target's standard deviation.
    rmse: float = 0.0
    mae: float = 0.0
    bias: float = 0.0  # The mean of prediction minus target.

    @staticmethod
    def of(actual: Floats, predicted: Floats | float, weights: Floats | None = None) -> "Errors":
        if not len(actual):
            return Errors()
        weight = float(len(actual) if weights is None else weights.sum())
        shares = np.full(len(actual), 1 / weight) if weights is None else weights / weight
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(actual[0] + shares.dot(actual - actual[0]))  # Exact for a constant target.
            misses = predicted - actual
            spread = root_mean_square(actual - mean, shares)
            mae, bias = float(shares.dot(np.abs(misses))), float(shares.dot(misses))
            return Errors(len(actual), weight, mean, spread, root_mean_square(misses, shares), mae, bias)

    def __add__(self, other: "Errors") -> "Errors":
        if not (self.rows and other.rows):
            return self if self.rows else other
        weight = self.weight + other.weight
        ours, theirs = self.weight / weight, other.weight / weight
        a, b, shift = math.sqrt(ours), math.sqrt(theirs), other.mean - self.mean
        return Errors(
            self.rows + other.rows,
            weight,
            self.mean + theirs * shift,
            math.hypot(a * self.spread, b * other.spread, a * b * shift),
            math.hypot(a * self.rmse, b * other.rmse),
            ours * self.mae + theirs * other.mae,
            ours * self.bias + theirs * other.bias,
        )

    @property
    def metrics(self) -> Metrics:
        ratio = self.rmse / self.spread if self.spread else math.nan
        return Metrics(finite(1 - ratio * ratio), finite(self.rmse * self.rmse), finite(self.rmse), finite(self.mae))


def root_mean_square(values: Floats, shares: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest * math.sqrt(shares.dot(np.square(values / largest))) if largest else 0.0
