"""Computes a fit's scores from sums that merge block by block."""

import math
from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.tags import stored_as


@stored_as("Metrics")
@dataclass(frozen=True)
class Metrics:
    """Holds the scores of some rows. None is a figure that is undefined, or too large for a double."""

    r2: float | None
    mse: float | None
    rmse: float | None
    mae: float | None
    deviance: float | None = None  # The mean, under a family's loss. For logistic it is twice the log loss.
    auc: float | None = None  # For logistic: the chance that a yes has a higher prediction than a no.
    gini: float | None = None  # For other families: twice the area between the ordered Lorenz curve and the diagonal.


@stored_as("Tenth")
@dataclass(frozen=True)
class Tenth:
    """Holds the mean target and prediction in a tenth of the rows, taken in the order of their predictions."""

    actual: float
    predicted: float


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


@dataclass(frozen=True, eq=False)
class Ranking:
    """Holds sums in narrow bins of the linear predictor, which give ranks without sorting all the rows."""

    bins: Ints  # In rising order.
    sums: Floats  # [3, bins]: the weight, and the weighted sums of the target and of the prediction.
    binary: bool

    @staticmethod
    def of(linear: Floats, actual: Floats, predicted: Floats, weights: Floats | None, binary: bool) -> "Ranking":
        sums = np.array([np.ones(len(actual)), actual, predicted]) * (1.0 if weights is None else weights)
        return Ranking._merged(np.rint(np.nan_to_num(linear) * 1024).astype(np.int64), sums, binary)

    @staticmethod
    def _merged(bins: Ints, sums: Floats, binary: bool) -> "Ranking":
        distinct, places = np.unique(bins, return_inverse=True)
        return Ranking(distinct, np.array([np.bincount(places, each) for each in sums]), binary)

    def __add__(self, other: "Ranking") -> "Ranking":
        return self._merged(np.append(self.bins, other.bins), np.hstack([self.sums, other.sums]), self.binary)

    @property
    def concordance(self) -> float | None:
        """Returns the AUC of a binary target, and otherwise the Gini index. Rows in one bin count as ties."""
        weights, actual, _ = self.sums
        rivals = weights - actual if self.binary else weights
        if not (rivals.sum() > 0 and actual.sum() > 0):
            return None
        outranked = (np.cumsum(rivals) - rivals / 2) @ (actual / actual.sum()) / rivals.sum()
        return finite(outranked if self.binary else 2 * outranked - 1)

    @property
    def tenths(self) -> tuple[Tenth, ...]:
        """Returns tenths of equal weight. A bin that straddles two is shared between them."""
        weight, *totals = np.pad(self.sums.cumsum(axis=1), ((0, 0), (1, 0)))
        cuts = np.linspace(0, weight[-1], 11)
        means = [np.diff(np.interp(cuts, weight, each)) / cuts[1] for each in totals]
        return tuple(map(Tenth, *np.nan_to_num(means).tolist()))


@dataclass(frozen=True)
class Errors:
    """Holds weighted means over some rows. Adding two gives those of all their rows.

    Squares are kept as their roots, so that no choice of units overflows them.
    """

    rows: int = 0
    weight: float = 0.0
    mean: float = 0.0  # Of the target.
    spread: float = 0.0  # The target's standard deviation.
    rmse: float = 0.0
    mae: float = 0.0
    bias: float = 0.0  # The mean of prediction minus target.
    deviance: float | None = None  # This and the ranking are for a family. `Loss.errors` fills them in.
    ranking: Ranking | None = None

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
            None if self.deviance is None or other.deviance is None else ours * self.deviance + theirs * other.deviance,
            self.ranking + other.ranking if self.ranking and other.ranking else None,
        )

    @property
    def metrics(self) -> Metrics:
        ratio = self.rmse / self.spread if self.spread else math.nan
        figures = map(finite, (1 - ratio * ratio, self.rmse * self.rmse, self.rmse, self.mae, self.deviance))
        ranks = {"auc" if self.ranking.binary else "gini": self.ranking.concordance} if self.ranking else {}
        return Metrics(*figures, **ranks)

    @property
    def tenths(self) -> tuple[Tenth, ...] | None:
        return self.ranking.tenths if self.ranking else None


def root_mean_square(values: Floats, shares: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest * math.sqrt(shares.dot(np.square(values / largest))) if largest else 0.0
