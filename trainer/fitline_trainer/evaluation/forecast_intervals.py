"""Calibrates each series' intervals, in its own scale, on how its backtest's errors grow with the steps ahead."""

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.intervals.methods import ForecastInterval, mean_root
from fitline_models.model.linear_model import Model
from fitline_trainer.evaluation.backtest import Backtest, masked_mean
from fitline_trainer.evaluation.calibration import LEVEL

# How many times the variance one step ahead is added by the horizon. It is never 0: every level wanders a little.
_GROWTHS = np.array([0.25, 0.5, 1, 2, 4, 8, 16, 32])
_TAIL_FREEDOM = 4  # Few origins say little about the next, so the tails are those of few rows.
_SIGMA_PER_SIZE = np.sqrt(np.pi / 2)  # A normal variable's standard deviation over its mean size.
_CHANGE_PER_SIGMA = 2 / np.sqrt(np.pi)  # The mean difference between two normal values, in standard deviations.
_PRIOR_COUNT = 3  # So many rows, or series, count as much as what is assumed without them.


def calibrate_forecast(backtest: Backtest, model: Model) -> tuple[ForecastInterval, float | None, Floats]:
    """Returns the intervals, the share of each origin's rows that the other origins cover, and the errors in spreads.

    A series' spread is its latest change in a season, times the ratio that its errors bore to that at the origins.
    With few origins of its own it takes the other series' ratio, and more. Many series also calibrate the tails.
    """
    from scipy.special import stdtrit

    panel, series, roots = backtest.panel, backtest.panel.series, not model.link.is_identity
    values = np.sqrt(panel.actual) if roots else panel.actual
    changes, rows = np.abs(panel.changes(values)), 2 * max(series.dates_in_horizon, series.season)
    ends = [*(span.start for span in panel.spans), len(panel.dates)]
    *earlier, latest = (_usual_change(changes[:, :end][:, -rows:], values[:, :end][:, -rows:]) for end in ends)
    of_means = roots and backtest.recipe.loss != "quantile"
    expected = np.exp(backtest.linear / 2) if roots else backtest.predicted
    closed = (expected**2 == 0) & (backtest.actual == 0)  # Such a day says nothing of the open ones.
    if of_means:
        expected = mean_root(expected**2, np.array(earlier) / _CHANGE_PER_SIGMA / np.sqrt(backtest.weights + 1e-12))
    misses = np.where(closed, np.nan, backtest.cut(values) - expected)
    misses = (misses * np.sqrt(backtest.weights) / np.array(earlier)).clip(-1e150, 1e150)
    centre = float(np.nan_to_num(np.nanmedian(misses))) if backtest.recipe.loss == "quantile" else 0.0

    def cost(growth: float) -> float:
        """Returns the Laplace likelihood's logarithm, negated, with a scale for each series."""
        widths = np.where(np.isnan(misses), np.nan, np.sqrt(1 + growth * backtest.ahead))
        sizes = masked_mean(np.abs(misses - centre) / widths, axis=(0, 2))
        return float(masked_mean(np.log(sizes + 1e-300) + masked_mean(np.log(widths), axis=(0, 2))))

    growth = min(_GROWTHS / series.horizon, key=cost)
    sizes = np.abs(misses - centre) / np.sqrt(1 + growth * backtest.ahead)
    origins = np.arange(len(sizes))
    tested = np.array([sizes[at] / _ratios(sizes[origins != at]) for at in origins])
    tail = float(stdtrit(_TAIL_FREEDOM, (1 + LEVEL) / 2))

    def stretch(tested: Floats) -> float:
        """Returns what the spreads must be multiplied by, for `LEVEL` of these errors to fall inside."""
        count, known = np.isfinite(tested).any(axis=(0, 2)).sum(), tested[np.isfinite(tested)]
        own = np.quantile(known, LEVEL) / tail if count else 0.0
        return float((count * own + _PRIOR_COUNT * _SIGMA_PER_SIZE) / (count + _PRIOR_COUNT))

    inside = [(tested[at] <= tail * stretch(tested[origins != at]))[~np.isnan(tested[at])] for at in origins]
    # A level that rests on n rows is off by 1 / √n of the noise, and a young series is still finding its level.
    youth = np.sqrt(1 + series.dates_in_horizon / panel.present.sum(axis=1) * np.isnan(sizes).all(axis=(0, 2)))
    ratios = _ratios(sizes) * stretch(tested)
    spreads = (latest * ratios)[:, 0] * youth
    noises = np.append(latest[:, 0] / _CHANGE_PER_SIGMA, 0.0) if of_means else None
    if members := panel.factor(model.features):  # An unknown series may be like any of them.
        spreads = np.append(spreads, max(spreads.max(), np.std(masked_mean(values, axis=1))))
    shift = centre / float(np.median(ratios))
    time = panel.time_index.number, series.frequency, series.last
    interval = ForecastInterval(
        *time, float(growth), np.zeros(1), spreads, shift, _TAIL_FREEDOM, roots, members, noises
    )
    coverage = float(np.concatenate(inside).mean()) if any(map(len, inside)) else None
    return interval, coverage, (misses / ratios)[~np.isnan(misses)]


def _winsorised_mean(sizes: Floats) -> Floats:
    """Returns each row's mean with its largest twentieth cut down, so that a wild value does not decide it."""
    counts = (~np.isnan(sizes)).sum(axis=1, keepdims=True)
    cap = np.take_along_axis(np.sort(sizes), (0.95 * counts).astype(int), axis=1)
    return masked_mean(np.minimum(sizes, np.where(cap > 0, cap, np.inf)), axis=1)[:, None]


def _usual_change(changes: Floats, values: Floats) -> Floats:
    """Returns [series, 1]: the typical change. With few rows, a series is taken to vary as others do by size."""
    own, sizes = _winsorised_mean(changes), masked_mean(np.abs(values), axis=1)[:, None]
    usable, counts = (own > 0) & (sizes > 0), (~np.isnan(changes)).sum(axis=1, keepdims=True)
    if not usable.any():
        return np.full(own.shape, 1e-9 * np.nan_to_num(sizes).max() or 1e-9)
    assumed = np.where(sizes > 0, sizes * np.median(own[usable] / sizes[usable]), own[usable].min())
    shrunk = (counts * np.nan_to_num(own) + _PRIOR_COUNT * assumed) / (counts + _PRIOR_COUNT)
    return np.where(usable & (counts > 4 * _PRIOR_COUNT), own, shrunk)


def _ratios(sizes: Floats) -> Floats:
    """Returns [series, 1]: the typical size of each one's errors, with that of all the series counting as an origin."""
    own = _winsorised_mean(np.hstack([np.full((sizes.shape[1], 1), np.nan), *sizes]))
    origins = (~np.isnan(sizes)).sum(axis=(0, 2))[:, None] / sizes.shape[2]
    common = np.median(own[own > 0]) if (own > 0).any() else 1.0
    return np.asarray((origins * np.nan_to_num(own) + common) / (origins + 1))
