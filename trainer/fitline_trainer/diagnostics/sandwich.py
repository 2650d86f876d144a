"""Computes sandwich covariances, which hold when the noise is uneven, shared in clusters, or carried over in time.

Each is F·M·Fᵀ, where F is the classical factor. M sums products of the rows' scores: weight · residual · row · F.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil, sqrt
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats, Keys
from fitline_models.core.comparison import ADVISE
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import ONE, TARGET, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import total_of
from fitline_trainer.evaluation.inference import Inference

Method = Literal["classical", "hc3", "newey_west", "cluster"]
ALONE = 1e-8  # A row whose leverage is this close to 1 sets a coefficient by itself, and shows no noise.
GROUP_CELLS = 4_000_000  # With more groups times columns, groups are joined. The covariance stays valid.


@dataclass(frozen=True, eq=False)
class Covariance:
    method: Method
    middle: Floats | None  # M over σ². None stands for the identity.
    freedom: float  # Of Student's t.


@dataclass(frozen=True, eq=False)
class Scorer:
    """Computes the rows' residuals and leverage in a pass. It can be sent to other machines."""

    basis: Basis
    theta: Floats
    factor: Floats  # With a row for each column of a batch.
    square: Floats  # factor · factorᵀ
    mean_weight: float
    sigma: float

    @staticmethod
    def of(inference: Inference) -> "Scorer":
        problem, factor = inference.problem, np.insert(inference.factor, TARGET, 0.0, axis=0)
        mean_weight = problem.gram.weight / problem.rows
        return Scorer(problem.basis, inference.theta, factor, factor @ factor.T, mean_weight, inference.sigma or 1.0)

    def weights(self, batch: Batch) -> Floats:
        return batch.row_weights / self.mean_weight

    def weighted_residuals(self, batch: Batch) -> Floats:
        """Returns weight times residual, in units of σ."""
        return self.weights(batch) * batch.residuals(self.theta) / self.sigma

    def residual_shares(self, batch: Batch) -> Floats:
        """Returns 1 - leverage: the share of a row's noise that the fit leaves in its residual."""
        return 1 - self.weights(batch) * batch.squared_lengths(self.factor, self.square)


def hc3(inference: Inference) -> Covariance:
    """Estimates each row's noise by its residual in the fit without it (MacKinnon and White, 1985)."""
    scorer = Scorer.of(inference)
    middle = inference.problem.total(partial(_own_products, scorer))
    if scorer.basis.is_sparse:
        middle = scorer.factor.T @ middle @ scorer.factor
    return Covariance("hc3", middle, inference.freedom)


def _own_products(scorer: Scorer, batch: Batch) -> Floats:
    """Sums the scores' outer products. Dense rows go through the factor first, which keeps more digits."""
    left = scorer.residual_shares(batch)
    squares = np.where(left > ALONE, np.square(scorer.weighted_residuals(batch) / left), scorer.weights(batch))
    if scorer.basis.is_sparse:
        return batch.cross_products(squares)
    return Batch(batch.times(scorer.factor), None, None).cross_products(squares)


@dataclass(frozen=True, eq=False)
class _GroupSums:
    """Holds each group's Σ weighted residual · row, sorted by key. Joining groups drops the keys' lowest bits."""

    keys: Keys
    sums: Floats
    dropped: int = 0

    def __add__(self, other: "_GroupSums") -> "_GroupSums":
        dropped = max(self.dropped, other.dropped)
        keys = np.concatenate([each.keys >> np.uint64(dropped - each.dropped) for each in (self, other)])
        while len(np.unique(keys)) * self.sums.shape[1] > GROUP_CELLS:
            keys, dropped = keys >> np.uint64(1), dropped + 1
        keys, groups = np.unique(keys, return_inverse=True)
        both = Batch(np.concatenate([self.sums, other.sums]), None, None)
        return _GroupSums(keys, both.summed_by(groups, np.ones(len(both))), dropped)


def _group_sums(scorer: Scorer, keys_of: Callable[[Block], Keys], block: Block) -> _GroupSums:
    def of_piece(piece: Block) -> _GroupSums:
        batch, (keys, groups) = scorer.basis.encode(piece), np.unique(keys_of(piece), return_inverse=True)
        return _GroupSums(keys, batch.summed_by(groups, scorer.weighted_residuals(batch)))

    return total_of(map(of_piece, scorer.basis.cut(block)))


def _grouped(inference: Inference, keys_of: Callable[[Block], Keys]) -> tuple[Floats, Floats]:
    """Returns each group's score, and its sum of weighted residuals."""
    scorer = Scorer.of(inference)
    sums = inference.problem.subset.total(partial(_group_sums, scorer, keys_of)).sums
    return sums @ scorer.factor, sums[:, ONE]


def _clusters(block: Block) -> Keys:
    assert block.clusters is not None
    return block.clusters


def clustered(inference: Inference) -> Covariance | None:
    """Returns Liang and Zeger's covariance with the usual small-sample factor, or None for a single cluster."""
    scores, _ = _grouped(inference, _clusters)
    if (count := len(scores)) < 2:
        return None
    factor = count / (count - 1) * (inference.problem.rows - 1) / inference.freedom
    return Covariance("cluster", factor * scores.T @ scores, count - 1)


def _time_keys(date: int, low: float, high: float, block: Block) -> Keys:
    """Returns keys that sort in the order of time."""
    shares = np.nan_to_num((block.rows.numbers[:, date] - low) / (high - low))
    return np.asarray(np.clip(shares, 0, 1) * 2**48, np.uint64)


@dataclass(frozen=True, eq=False)
class Periods:
    """Holds a series' scores in the order of time. Rows of one date count together, as in Driscoll and Kraay."""

    inference: Inference
    scores: Floats
    correlation: float  # Of one period's residual with the next one's.

    @staticmethod
    def of(inference: Inference, date: int) -> "Periods":
        """Sums the scores by period. `date` is the date feature's place among the numbers."""
        feature = inference.problem.basis.encoder.numbers[date]
        scores, residuals = _grouped(inference, partial(_time_keys, date, feature.low, feature.high))
        return Periods(inference, scores, float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1.0)))

    @property
    def bandwidth(self) -> int:
        """Returns Andrews's (1991) bandwidth for noise that follows AR(1). Lags below it count."""
        count, rho = len(self.scores), min(abs(self.correlation), 0.97)
        return min(ceil(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * count) ** (1 / 3)) + 1, ceil(count / 2))

    @property
    def are_correlated(self) -> bool:
        """Tells whether the autocorrelation is beyond chance, and enough to widen a trend's error by a tenth."""
        return self.correlation > max(0.1, ADVISE.z / sqrt(len(self.scores)))

    def newey_west(self) -> Covariance:
        """Weights lag l by 1 - l / bandwidth (Bartlett's kernel), by summing the scores in windows of that width."""
        width, inference = self.bandwidth, self.inference
        running = np.cumsum(np.pad(self.scores, ((width, width - 1), (0, 0))), axis=0)
        windows = running[width:] - running[:-width]
        middle = windows.T @ windows / width * inference.problem.rows / inference.freedom
        # With these degrees of freedom, Student's t is close to Kiefer and Vogelsang's fixed-b critical values.
        return Covariance("newey_west", middle, min(len(self.scores) / width, inference.freedom))
