"""Prediction intervals: where a new row's target is likely to fall."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import ClassVar

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.errors import Fault, InvalidValuesError
from fitline_models.model import LinearMap
from fitline_models.tags import stored_as
from fitline_models.terms.encoder import Encoder

_CELLS_AT_ONCE = 1 << 20


def _refusal(reason: str) -> InvalidValuesError:
    return InvalidValuesError([Fault(None, "interval", reason)], reason)


@stored_as("StudentT")
@dataclass(frozen=True, eq=False)
class StudentT:
    """For least squares: ± t · sigma · sqrt(1 + ‖[1, terms] · factor‖²)."""

    method: ClassVar[str] = "student_t"
    sigma: float
    freedom: int
    factor: Floats  # factor · factorᵀ · sigma² is the covariance of [intercept, coefficients].

    def offsets(self, level: float, encoder: Encoder, scaled: Floats, codes: Sequence[Ints]) -> tuple[Floats, Floats]:
        from scipy.special import stdtrit  # Slow to import, and most requests need no interval.

        project = LinearMap(encoder, self.factor[0], self.factor[1:])
        leverage = np.empty(len(scaled))
        step = _CELLS_AT_ONCE // max(1, self.factor.shape[1])
        for start in range(0, len(scaled), step):
            some = slice(start, start + step)
            leverage[some] = np.square(project(scaled[some], [each[some] for each in codes])).sum(axis=1)
        half = -float(stdtrit(self.freedom, (1 - level) / 2)) * self.sigma * np.sqrt(1 + leverage)
        return -half, half


@stored_as("Calibrated")
@dataclass(frozen=True, eq=False)
class Calibrated:
    """For any fit: the distance from `centre` that the asked share of held-out residuals stayed within."""

    method: ClassVar[str] = "calibrated"
    centre: float  # The median training residual, which is not 0 for a quantile.
    distances: Floats  # Sorted.

    def offsets(self, level: float, encoder: Encoder, scaled: Floats, codes: Sequence[Ints]) -> tuple[Floats, Floats]:
        count = len(self.distances)
        rank = level * (count + 1)  # A new distance falls below the i-th of n with chance i / (n + 1).
        if rank > count + 1e-9:
            raise _refusal(
                f"An interval at {level:g} needs {ceil(level / (1 - level) - 1e-9):,} held-out rows, and this "
                f"version keeps {count:,}. Ask for less, or train with more rows or a larger --test-size."
            )
        half = np.full(len(scaled), np.interp(rank, np.arange(count + 1), np.append(0.0, self.distances)))
        return self.centre - half, self.centre + half


@stored_as("NoInterval")
@dataclass(frozen=True)
class NoInterval:
    """No honest interval exists."""

    method: ClassVar[str] = "none"
    reason: str

    def offsets(self, level: float, encoder: Encoder, scaled: Floats, codes: Sequence[Ints]) -> tuple[Floats, Floats]:
        raise _refusal(self.reason)


Uncertainty = StudentT | Calibrated | NoInterval
