"""Estimates a series' local level, and what disturbs it: outliers, lasting steps, and zeros at either end.

Arrays are [series, dates]. A cell without a row has a weight of 0.
"""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.comparison import ADVISE

TINY = 1e-12
_LOG_OFFSET = 0.2  # Added before a logarithm is taken, so that low counts are not wild.
_STRETCHES = 12  # What happens in most of so many stretches of a series is usual for it.
_OUTLIER_FACTOR = 2.2  # Times the usual extreme. For normal noise, that is 3 to 6 standard deviations.


def mean(values: Floats, weights: Floats | Mask, axis: int | tuple[int, ...] = 1) -> Floats:
    """Returns the weighted mean along an axis, which is kept. It is 0 where there is no weight."""
    return np.asarray((values * weights).sum(axis, keepdims=True) / (weights.sum(axis, keepdims=True) + TINY))


def nearest(known: Mask) -> Ints:
    """Returns, for each cell, the latest known column up to it, or else the first one."""
    return np.maximum.accumulate(np.where(known, np.arange(known.shape[1]), known.argmax(axis=1)[:, None]), axis=1)


def filled(values: Floats, known: Mask) -> Floats:
    return values if known.all() else np.take_along_axis(values, nearest(known), axis=1)


def local_level(values: Floats, weights: Floats, width: int, positive: bool) -> Floats:
    """Fits a weighted line to the window around each date. Unlike a moving average, it has no lag at the ends."""

    def moving(each: Floats) -> Floats:
        sums = uniform_filter1d(each, width, mode="constant")
        return sums if width % 2 else (sums + uniform_filter1d(each, width, mode="constant", origin=-1)) / 2

    time = np.linspace(-0.5, 0.5, values.shape[1]) * values.shape[1] / width
    known = (total := moving(weights)) > 1e-6
    total, weighted = np.maximum(total, 1e-6), weights * values
    centre, average = moving(weights * time) / total, moving(weighted) / total
    spread = moving(weights * time**2) / total - centre**2
    slope = (moving(weighted * time) / total - centre * average) / (np.abs(spread) + 0.01)
    level = average + slope * (time - centre)
    return filled(np.maximum(level, average / 2) if positive else level, known)


def disturbances(
    values: Floats, known: Mask, active: Mask, reach: int, lasting: int, season: int, log: bool
) -> tuple[Mask, Floats]:
    """Returns the outliers, and each date's level less today's as far as sudden steps explain it.

    A running median follows a step, but not a run that comes back within `reach` rows. An outlier is much further from
    it than the series usually gets, so a lump that recurs is none. Only stretches with an `active` row say what is
    usual. At either end, a run is a step once it is `lasting` rows long. With `log`, steps are logarithms.
    """
    values = np.log(values + _LOG_OFFSET) if log else values
    count, ends = values.shape[1], np.array([known.argmax(axis=1), known.shape[1] - 1 - known[:, ::-1].argmax(axis=1)])
    inward = (ends[..., None] + np.arange(reach) * np.array([1, -1])[:, None, None]).clip(*ends[..., None])
    edges = np.take_along_axis(values[None], inward, axis=2)
    # Beyond each end lies the median of its nearest rows, or of more if the end row has come back to that.
    near, wide = (np.median(edges[..., :rows], axis=2, keepdims=True) for rows in (2 * lasting - 1, reach))
    before, after = np.where(np.abs(near - edges[..., :1]) <= np.abs(wide - edges[..., :1]), near, wide)
    padded, time = np.pad(values, ((0, 0), (reach, reach))), np.arange(-reach, count + reach)
    padded = np.where(time < ends[0, :, None], before, np.where(time > ends[1, :, None], after, padded))
    median = median_filter(padded.ravel(), 2 * reach + 1).reshape(padded.shape)[:, reach:-reach]  # Quick in 1-D.
    distances, jumps = np.abs(values - median), np.abs(np.diff(values, axis=1, prepend=values[:, :1]))
    spikes = np.minimum(jumps, np.roll(jumps, -1, axis=1))  # Neither end of a run is a spike.
    # The extremes of a short series understate its noise, so its mean change sets a floor.
    jump = np.maximum(_OUTLIER_FACTOR * _usual_extreme(spikes * known, active, ends, 0.7), 3 * mean(jumps, known))
    limit = np.maximum(jump, _OUTLIER_FACTOR * _usual_extreme(distances * known, active, ends, 0.4))
    outliers = known & (distances > limit.clip(log * np.log(ADVISE.ratio)))

    cleaned, steps = filled(values, ~outliers), np.zeros_like(values)
    series, dates = np.nonzero(np.abs(np.diff(cleaned, axis=1)) > jump)
    around = cleaned[series[:, None], (dates[:, None] + np.arange(1 - reach, reach + 1)).clip(0, count - 1)]
    # A step must show in the nearest row and over longer spans, both with and without the trend around it.
    detrended = around - np.median(np.diff(around), axis=1, keepdims=True) * np.arange(2 * reach)
    rises = np.array(
        [
            np.median(each[:, reach : reach + rows], axis=1) - np.median(each[:, reach - rows : reach], axis=1)
            for each in (detrended, around)
            for rows in (1, lasting, reach)
        ]
    )
    # It must also show against a season before, or it may be a part of the cycle that was fitted badly.
    later = dates[:, None] + np.arange(1, lasting + 1)
    now, then = (cleaned[series[:, None], (later - lag).clip(0, count - 1)] for lag in (0, max(season, lasting)))
    least = (np.vstack([rises, np.median(now - then, axis=1)]) * np.sign(rises[0])).min(axis=0)
    real = (least > 0.7 * jump[series, 0]) & (dates + lasting <= ends[1, series])
    sides = cleaned[series, dates] + np.outer([0, 1], np.median(rises, axis=0))
    sides = np.log(np.maximum(np.exp(sides) - _LOG_OFFSET, _LOG_OFFSET / 10)) if log else sides
    steps[series[real], dates[real]] = (sides[1] - sides[0])[real]
    return outliers, -np.cumsum(steps[:, ::-1], axis=1)[:, ::-1]


def _usual_extreme(sizes: Floats, active: Mask, ends: Ints, share: float) -> Floats:
    """Returns a quantile of the maxima in stretches of each series' own span. A short series has no limit."""
    first, last = ends[..., None]
    starts = first + (last + 1 - first) * np.arange(_STRETCHES) // _STRETCHES
    edges = (starts + sizes.shape[1] * np.arange(len(sizes))[:, None]).ravel()
    counted = np.logical_or.reduceat(active.ravel(), edges).reshape(starts.shape)
    maxima = np.sort(np.where(counted, np.maximum.reduceat(sizes.ravel(), edges).reshape(starts.shape), np.inf))
    usual = np.take_along_axis(maxima, (counted.sum(axis=1, keepdims=True) * share).astype(int), axis=1)
    return np.where(last - first >= _STRETCHES, np.maximum(usual, 1e-6), np.inf)


def idle_ends(zero: Mask, known: Mask, shortest: int) -> tuple[Mask, Mask]:
    """Returns the zeros before a series began, and after it stopped: runs twice as long as any between its sales."""
    counts = np.cumsum(zero, axis=1)
    sold = known & ~zero
    runs: Ints = counts - np.maximum.accumulate(np.where(sold, counts, 0), axis=1)
    begun, going = np.logical_or.accumulate(sold, axis=1), np.logical_or.accumulate(sold[:, ::-1], axis=1)[:, ::-1]
    least = np.maximum(2 * (runs * (begun & going)).max(axis=1, keepdims=True), shortest)
    before, after = (each & ((each & zero).sum(axis=1, keepdims=True) >= least) for each in (~begun, ~going))
    return before, after
