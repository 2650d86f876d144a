"""Tests whether one set of losses is larger than another, and the two policies that act on the answer.

The losses may be any family's, one for each row. Their sums are kept as `Errors`, which add up block by block.
"""

import math
from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Keys
from fitline_models.core.metrics import Errors

_NORMAL_VARIATION = math.sqrt(math.pi / 2 - 1)  # The coefficient of variation of |error|, for normal errors.


@dataclass(frozen=True)
class Comparison:
    """Says how far one mean loss is above another."""

    ratio: float
    z: float  # The standard normal score of the difference. It is negative where the first loss is the smaller.

    @staticmethod
    def paired(
        losses: Floats, others: Floats, weights: Floats | None = None, groups: Keys | None = None
    ) -> "Comparison":
        """Compares two models' losses on the same rows, by the paired t test."""
        return Comparison.of_pairs(paired_losses(losses, others, weights, groups))

    @staticmethod
    def of_pairs(pairs: Errors) -> "Comparison":
        """Makes the paired t test from a sum of `paired_losses`."""
        ratio, freedom = _ratio(pairs.mean + pairs.bias, pairs.mean), pairs.rows - 1
        if freedom < 1 or not pairs.bias:
            return Comparison(ratio, 0.0)
        # Wallace's approximation turns t into z. It needs 1 + t² / freedom, which is 1 / (1 - (mean / RMS)²).
        rest = 1 - (pairs.bias / pairs.rmse) ** 2
        z = math.sqrt(-freedom * math.log(rest)) * (8 * freedom + 1) / (8 * freedom + 3) if rest > 0 else math.inf
        return Comparison(ratio, math.copysign(z, pairs.bias))

    @staticmethod
    def unpaired(errors: Errors, others: Errors) -> "Comparison":
        """Compares two mean absolute errors that were measured on different rows, by the logarithm of their ratio."""
        ratio = _ratio(errors.mae, others.mae)
        if not (errors.rows and others.rows and errors.mae and others.mae):
            return Comparison(ratio, 0.0)
        return Comparison(ratio, (math.log(errors.mae) - math.log(others.mae)) / log_ratio_error(errors, others))


@dataclass(frozen=True)
class Policy:
    """Says what a comparison must show before anything is done: a difference that matters, and that is not chance."""

    ratio: float
    z: float

    @property
    def false_alarms(self) -> float:
        """Returns the two-sided p-value that `z` stands for."""
        return math.erfc(self.z / math.sqrt(2))

    def is_met(self, comparison: Comparison, ratio: float | None = None) -> bool:
        """Tells whether the first loss is clearly the larger. `ratio` asks for more than the policy's own."""
        return comparison.ratio > (ratio or self.ratio) and comparison.z > self.z


# Bad advice costs one more training.
ADVISE = Policy(1.05, 2.5)
# A version that is held back, or an alarm, needs a person. And a lucky live version meets every later retraining.
BLOCK = Policy(1.05, 3.5)
ROUNDING = 1e-9  # A difference this small, beside the target's range, is rounding error.
DRIFT = 1.25  # An error, or a target's level, may move by this factor over time as a matter of course.


def paired_losses(losses: Floats, others: Floats, weights: Floats | None = None, groups: Keys | None = None) -> Errors:
    """Returns the sums that a paired test needs: `mean` is that of `others`, and `bias` and `rmse` the differences'.

    Rows of one group share their noise, so each group counts as one observation. It must lie within one call.
    """
    if weights is not None:
        losses, others = weights * losses, weights * others
    if groups is not None:
        which = np.unique(groups, return_inverse=True)[1]
        losses, others = (np.bincount(which, each).astype(float) for each in (losses, others))
    return Errors.of(others, losses)


def recorded_errors(mae: float, rows: int) -> Errors:
    """Returns errors of which only the mean absolute size and the count are known."""
    return Errors(rows, rows, rmse=mae * math.hypot(1, _NORMAL_VARIATION), mae=mae)


def log_ratio_error(errors: Errors, others: Errors) -> float:
    """Returns the standard error of log(MAE / MAE) from n and m rows: c·√(1/n + 1/m), by the delta method.

    c is the coefficient of variation of |error|. Few rows understate it, so it is at least that of normal errors.
    """
    shapes = [each.rmse / each.mae for each in (errors, others) if 0 < each.mae < math.inf]
    variation = math.sqrt(max([_NORMAL_VARIATION**2, *(shape * shape - 1 for shape in shapes)]))
    return variation * math.sqrt(1 / errors.rows + 1 / others.rows)


def _ratio(loss: float, other: float) -> float:
    return loss / other if other else math.inf if loss else 1.0
