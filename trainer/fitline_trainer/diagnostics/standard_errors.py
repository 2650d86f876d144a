"""Gives each coefficient's standard error, interval and p-value, by the method that suits the noise.

Sandwich covariances hold when the noise is uneven, shared in clusters, or carried over in time. Each is F·M·Fᵀ, where
F is the classical factor. M sums products of the rows' scores: weight · residual · row · F.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil, sqrt
from operator import attrgetter
from typing import Literal

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Keys, Mask
from fitline_models.core.comparison import ADVISE, ROUNDING
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import finite
from fitline_models.core.text import quote
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Estimate
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import ONE, TARGET, TERMS, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import total_of
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.units import Units

_UNDETERMINED = Estimate(None, None, None, None)
Method = Literal["classical", "hc3", "newey_west", "cluster"]
_LEAST_SHARE = 1e-8  # A row whose 1 - leverage is less than this sets a coefficient by itself, and shows no noise.
GROUP_CELLS = 4_000_000  # With more groups times columns, groups are joined. The covariance stays valid.
_HARMLESS_RATIO = 1.1  # A standard error that is off by less still gives a 95% interval that covers 92%.
_MOST_TESTED = 256  # Coefficients, of which the numbers' come first. Uneven noise seldom shows in one alone.


@dataclass(frozen=True, eq=False)
class Covariance:
    method: Method
    middle: Floats | None  # M over σ². None stands for the identity.
    freedom: float  # Of Student's t.


def standard_errors(
    inference: Inference | None, sample: Block, recipe: Recipe, units: Units, coefficients: Floats, date: int | None
) -> tuple[list[Estimate], Method]:
    """Returns an estimate for the intercept and each coefficient, if the fit is unpenalised, and the method used.

    `coefficients` are in the data's own units. For a series, `date` is its date's place among the numbers.
    """
    from scipy.special import stdtr, stdtrit

    if not (inference and inference.on_optimum):
        return [], "classical"
    loadings = units.of_changes(inference.factor)
    lengths = np.hypot.reduce(loadings, axis=1, initial=0.0)
    loadings /= np.where(lengths > 0, lengths, 1.0)[:, None]
    unknown = _undetermined(inference.problem, units)
    covariance = _covariance(inference, recipe, loadings[~unknown], sample, date)
    errors = inference.sigma * lengths
    if covariance.middle is not None:
        errors *= np.sqrt(np.maximum(np.einsum("ij,ij->i", loadings @ covariance.middle, loadings), 0.0))
    with np.errstate(all="ignore"):
        p_values = 2 * stdtr(covariance.freedom, -np.abs(coefficients / errors))
        half = stdtrit(covariance.freedom, 0.975) * errors
    figures = zip(errors, coefficients - half, coefficients + half, p_values, strict=True)
    estimates = [
        _UNDETERMINED if no else Estimate(*map(finite, each)) for each, no in zip(figures, unknown, strict=True)
    ]
    return estimates, covariance.method


def _covariance(inference: Inference, recipe: Recipe, loadings: Floats, sample: Block, date: int | None) -> Covariance:
    classical = Covariance("classical", None, np.inf if inference.known_dispersion else inference.freedom)
    if recipe.cluster:
        if covariance := clustered(inference):
            return covariance
        raise InputError(f"{quote(recipe.cluster)} has the same value in every row. --cluster needs several.")
    if recipe.errors == "classical" or inference.sigma <= ROUNDING:
        return classical
    if date is not None and (covariance := newey_west(inference, date)):
        return covariance
    # A yes or no has just the variance that its probability implies. Weights may say otherwise.
    exact = recipe.loss == "logistic" and inference.problem.basis.target.binary and sample.weights is None
    uneven = recipe.errors == "robust" or (not exact and is_heteroscedastic(inference, loadings, sample))
    return hc3(inference) if uneven else classical


def _undetermined(problem: Problem, units: Units) -> Mask:
    """Marks the coefficients that are not identifiable: they can move without changing any fitted value."""
    flat = np.where(np.abs(problem.whitening.flat) > 1e-7, problem.whitening.flat, 0.0)
    moves = problem.hessian.lift(flat)
    sizes = np.abs(moves)
    sizes[0] = np.abs(problem.gram.means[TERMS]) @ sizes[1:]
    moved: Mask = np.any(np.abs(units.of_changes(moves)) > 1e-7 * units.of_changes(sizes, absolute=True), axis=1)
    moved[1:] |= ~problem.standard.used
    moved[0] |= not problem.standard.intercept
    return moved


@dataclass(frozen=True, eq=False)
class _ScoreFunction:
    """Computes the parts of the rows' scores. Unlike an `Inference`, it can be sent to other machines."""

    basis: Basis
    theta: Floats
    factor: Floats  # With a row for each column of a batch.
    square: Floats  # factor · factorᵀ
    mean_weight: float
    sigma: float

    @staticmethod
    def of(inference: Inference) -> "_ScoreFunction":
        problem, factor = inference.problem, np.insert(inference.factor, TARGET, 0.0, axis=0)
        mean_weight = problem.gram.weight / problem.rows
        return _ScoreFunction(
            problem.basis, inference.theta, factor, factor @ factor.T, mean_weight, inference.sigma or 1.0
        )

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
    function = _ScoreFunction.of(inference)
    middle = inference.problem.total(partial(_own_products, function))
    if function.basis.is_sparse:
        middle = function.factor.T @ middle @ function.factor
    return Covariance("hc3", middle, inference.freedom)


def _own_products(function: _ScoreFunction, batch: Batch) -> Floats:
    """Sums the scores' outer products. Dense rows go through the factor first, which keeps more digits."""
    left = function.residual_shares(batch)
    squares = np.where(
        left > _LEAST_SHARE, np.square(function.weighted_residuals(batch) / left), function.weights(batch)
    )
    if function.basis.is_sparse:
        return batch.cross_products(squares)
    return Batch(batch.times(function.factor), None, None).cross_products(squares)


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


def _group_sums(function: _ScoreFunction, keys_of: Callable[[Block], Keys], block: Block) -> _GroupSums:
    def of_piece(piece: Block) -> _GroupSums:
        batch, (keys, groups) = function.basis.encode(piece), np.unique(keys_of(piece), return_inverse=True)
        return _GroupSums(keys, batch.summed_by(groups, function.weighted_residuals(batch)))

    return total_of(map(of_piece, function.basis.cut(block)))


def _grouped(inference: Inference, keys_of: Callable[[Block], Keys]) -> tuple[Floats, Floats]:
    """Returns each group's score, and its sum of weighted residuals."""
    function = _ScoreFunction.of(inference)
    sums = inference.problem.subset.total(partial(_group_sums, function, keys_of)).sums
    return sums @ function.factor, sums[:, ONE]


def clustered(inference: Inference) -> Covariance | None:
    """Returns Liang and Zeger's covariance with the usual small-sample factor, or None for a single cluster."""
    scores, _ = _grouped(inference, attrgetter("clusters"))
    if (count := len(scores)) < 2:
        return None
    factor = count / (count - 1) * (inference.problem.rows - 1) / inference.freedom
    return Covariance("cluster", factor * scores.T @ scores, count - 1)


def _time_keys(date: int, low: float, high: float, block: Block) -> Keys:
    """Returns keys that sort in the order of time."""
    shares = np.nan_to_num((block.rows.numbers[:, date] - low) / (high - low))
    return np.asarray(np.clip(shares, 0, 1) * 2**48, np.uint64)


def newey_west(inference: Inference, date: int) -> Covariance | None:
    """Returns Newey and West's covariance, or None if the autocorrelation is chance or too small to matter.

    Rows of one date count together, as in Driscoll and Kraay. `date` is that feature's place among the numbers.
    """
    feature = inference.problem.basis.encoder.numbers[date]
    scores, residuals = _grouped(inference, partial(_time_keys, date, feature.low, feature.high))
    count, rho = len(scores), min(float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1.0)), 0.97)
    if not rho > max(0.1, ADVISE.z / sqrt(count)):  # Less widens a trend's error by under a tenth.
        return None
    # Andrews's (1991) bandwidth for AR(1) noise. Summing in windows weights lag l by 1 - l / width: Bartlett's kernel.
    width = min(ceil(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * count) ** (1 / 3)) + 1, ceil(count / 2))
    running = np.cumsum(np.pad(scores, ((width, width - 1), (0, 0))), axis=0)
    windows = running[width:] - running[:-width]
    middle = windows.T @ windows / width * inference.problem.rows / inference.freedom
    # With these degrees of freedom, Student's t is close to Kiefer and Vogelsang's fixed-b critical values.
    return Covariance("newey_west", middle, min(count / width, inference.freedom))


def is_heteroscedastic(inference: Inference, loadings: Floats, sample: Block) -> bool:
    """Tests whether a sample's noise is so uneven that the classical standard errors mislead.

    A coefficient's variance is a weighted mean of the rows' variances. The same mean of the squared residuals, over σ²,
    says by how much the classical variance is off. `loadings` has a unit row for each coefficient, in F's coordinates.
    """
    function, known_noise = _ScoreFunction.of(inference), inference.known_dispersion
    batch = function.basis.encode(sample)
    left = function.residual_shares(batch)
    if len(telling := np.flatnonzero(left > _LEAST_SHARE)) < 3:
        return False
    batch, weights = batch.take(telling), function.weights(batch)[telling]
    noise = np.square(function.weighted_residuals(batch)) / weights / left[telling]
    influences = batch.times(function.factor @ loadings[:_MOST_TESTED].T)
    influences *= np.sqrt(weights)[:, None]
    sizes = np.einsum("ij,ij->j", influences, influences)
    varied = sizes > _LEAST_SHARE / inference.problem.rows
    influences = influences[:, varied]
    shares = np.square(influences) / sizes[varied]
    ratios = noise @ shares / (1.0 if known_noise else noise.mean() or 1.0)
    if not (matter := (ratios > _HARMLESS_RATIO**2) | (ratios < _HARMLESS_RATIO**-2)).any():
        return False
    shares = shares[:, matter] - (0.0 if known_noise else 1 / len(noise))
    if _ratio_p_values(ratios[matter], noise, shares).min() * len(ratios) < ADVISE.false_alarms:
        return True
    return bool(_trend_p_value(noise, influences[:, matter]) * len(ratios) < ADVISE.false_alarms)


def _ratio_p_values(ratios: Floats, noise: Floats, shares: Floats) -> Floats:
    """Returns each variance ratio's two-sided p-value. With even noise, it is near 1 and about gamma distributed."""
    from scipy.special import gammainc

    spread = max(noise.var() / (noise.mean() ** 2 or 1.0), 2.0)  # Of one squared residual. It is 2 for normal noise.
    shapes = 1 / (spread * np.square(shares).sum(axis=0) + 1e-30)
    below = gammainc(shapes, shapes * ratios)
    return np.asarray(2 * np.minimum(below, 1 - below))


def _trend_p_value(noise: Floats, influences: Floats) -> float:
    """Returns the least p-value for a trend of the residuals' ranks with influence, which wild rows cannot hide."""
    from scipy.special import ndtr

    ranks = pl.Series(noise).rank().to_numpy() - (len(noise) + 1) / 2  # Ties share a rank.
    centred = influences - influences.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0) + _LEAST_SHARE * np.linalg.norm(influences, axis=0)
    return float(2 * ndtr(-np.abs(ranks @ centred / lengths).max() / (ranks.std() or 1.0)))
