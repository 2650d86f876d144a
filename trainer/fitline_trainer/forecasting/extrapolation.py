"""Continues series that have been rid of their cycles, other effects and outliers, in two ways.

Arrays are [series, steps]. Each series starts in column 0, and has `lengths` values.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from fitline_models.core.arrays import Floats, Ints
from fitline_trainer.forecasting.levels import TINY, mean

_DAMPING = 0.9  # What is left of a trend after each step.
# How quickly the level and the slope follow an error: α, and β as a share of α.
_GAINS = [(alpha, 0.0) for alpha in (0.01, 0.05, 0.12, 0.25, 0.45, 0.7, 1.0)]
_GAINS += [(alpha, beta) for alpha in (0.15, 0.45, 0.9) for beta in (0.1, 0.35)]
_MOST_WINDOWS = 20_000  # Enough to fit an autoregression.
_RIDGE_WINDOWS = 300  # The autoregression's ridge counts as much as so many windows.


def continued(values: Floats, lengths: Ints, near: int, far: int, lags: int, log: bool) -> Floats:
    """Returns [2, series, far]: the smoothers' forecast, and the autoregression's, which joins it after `near` steps.

    Where effects multiply, the autoregression is of logarithms, and Duan's smearing makes its forecast a mean.
    """
    own, drift, gain = _smoothed(values, lengths, far)
    if log:
        inside = np.arange(values.shape[1]) < lengths[:, None]
        offset = 0.3 + 10 * mean(np.diff(values) ** 2, inside[:, 1:])  # The noisier a series, the straighter its scale.
        logs = np.log(raised := values + offset)
        smear = mean(raised, inside) / mean(np.exp(uniform_filter1d(logs, lags // 2, mode="nearest")), inside)
        pooled = smear * np.exp(_autoregressed(logs, lengths, drift / mean(raised, inside), near, lags, gain)) - offset
    else:
        pooled = _autoregressed(values, lengths, drift, near, lags, gain)
    return np.array([own, np.hstack([pooled, own[:, near:] + pooled[:, -1:] - own[:, near - 1 : near]])])


def _smoothed(values: Floats, lengths: Ints, ahead: int) -> tuple[Floats, Floats, float]:
    """Averages damped-trend exponential smoothers, with and without a drift, by their AIC for each series.

    A smoother's one-step errors are a linear filter of the series, so its starting level and its drift are found by
    least squares on the filter's response to a constant and to a ramp. Returns the forecast, the drift and
    the series' median α.
    """
    time, steps, last = np.arange(values.shape[1]), np.arange(1, ahead + 1), lengths - 1
    inside, each = time < lengths[:, None], np.arange(len(values))
    fading = inside * _DAMPING ** (last[:, None] - time).clip(0)
    costs, states = [], []
    for alpha, beta in _GAINS:
        filtering = [1, -1 - _DAMPING, _DAMPING], [1, alpha + _DAMPING * (alpha * beta - 1) - 1, _DAMPING * (1 - alpha)]
        errors, responses = lfilter(*filtering, values) * inside, lfilter(*filtering, [np.ones(len(time)), time])
        (constant, both), (_, ramp) = np.cumsum(responses[:, None] * responses, axis=2)[..., last]
        (level, trend), total = responses @ errors.T, np.einsum("ij,ij->i", errors, errors)
        information = np.maximum(ramp - both**2 / constant, TINY)
        drift = (trend - both / constant * level) / information * (lengths > 3)
        for slope, parameters in ((0 * drift, 2 * bool(beta)), (drift, 2 * bool(beta) + 1)):
            left = np.maximum(total - level**2 / constant - slope**2 * information, TINY * (total + TINY))
            start = np.array([(level - both * slope) / constant, slope])
            error = errors[each, last] - (start * responses[:, last]).sum(axis=0)
            faded = np.einsum("ij,ij->i", errors, fading) - (start * (responses @ fading.T)).sum(axis=0)
            states.append([values[each, last] - (1 - alpha) * error, alpha * beta * faded, slope, 0 * slope + alpha])
            costs.append(lengths * np.log(left) + np.log(constant) + 2 * parameters * (1 + 10 / lengths))
    chances = _posterior(np.exp(0.4 * (np.min(costs, axis=0) - np.array(costs))))
    level, trend, drift, gain = np.einsum("kij,kj->ij", states, chances)[..., None]
    return level + trend * np.cumsum(_DAMPING**steps) + drift * steps, drift, float(np.median(gain))


def _posterior(likelihoods: Floats) -> Floats:
    """Returns [smoothers, series] of probabilities, under a prior that the EM algorithm learns from all the series."""
    prior = np.ones((len(likelihoods), 1))
    for _ in range(10):
        posterior: Floats = likelihoods * prior / (likelihoods * prior).sum(axis=0)
        prior = posterior.sum(axis=1, keepdims=True) + 0.3
    return posterior


def _autoregressed(values: Floats, lengths: Ints, drift: Floats, ahead: int, lags: int, gain: float) -> Floats:
    """Iterates one ridge autoregression of the changes about the drift, each series' over its own usual change."""
    time, each = np.arange(values.shape[1]), np.arange(len(values))
    inside = (time > 0) & (time < lengths[:, None])
    changes = (np.diff(values, axis=1, prepend=0) - drift) * inside
    usual = mean(np.abs(changes), inside) + TINY
    windows = sliding_window_view(np.pad(changes / usual, ((0, 0), (lags, 0))), lags + 1, axis=1)
    series, ends = np.nonzero(inside & (time > lags // 2))
    some = np.random.default_rng(0).permutation(len(series))[:_MOST_WINDOWS]
    rows = windows[series[some], ends[some]]
    rows /= np.maximum(1, np.sqrt(np.square(rows).mean(axis=1, keepdims=True)))  # No wild stretch decides.
    # The values' own weights are the differences of the changes' weights. The ridge pulls them to a smoother's.
    gram, differences = rows.T @ rows, np.diff(np.eye(lags + 1)[:, 1:], axis=0)
    ridge, smoothing = _RIDGE_WINDOWS * differences.T @ differences, np.cumsum((1 - gain) ** np.arange(lags, -1, -1))
    weights = np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1] - ridge @ smoothing[:-1] / smoothing[-1])
    path = np.pad(windows[each, lengths - 1, 1:], ((0, 0), (0, ahead)))
    for at in range(ahead):
        path[:, lags + at] = path[:, at : lags + at] @ weights
    return np.asarray(values[each, lengths - 1, None] + np.cumsum(usual * path[:, lags:] + drift, axis=1))
