"""Measures how far stretches of the training rows stray from all of them. Traffic may stray as far without drifting.

Any week's temperatures are unlike the year's. Training measures by how much, and drift allows for it.
"""

import math
import zlib

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.text import fold
from fitline_models.model.series import Series
from fitline_models.model.terms.features import CategoryFeature

STRETCH_ROWS = 50  # Of the reference sample, in the shortest stretch.
SMOOTHING = 0.01  # Training and serving must smooth alike, or their indices could not be compared.
_CLEAR = 5.0  # Standard deviations of χ².
_OVERDISPERSED = 1.5  # χ² over its degrees of freedom.


def level_groups(feature: CategoryFeature, series: Series | None = None) -> Ints | None:
    """Returns each code's bin for drift, if levels share bins. The last bin holds labels that training never saw.

    Many levels fall into 16 groups by a hash of their labels, which a retraining keeps. A series' keys fall into
    one, since any of them may be asked for alone.
    """
    count = 1 if series and feature.name in series.keys else 16 if feature.many_levels else 0
    hashes = (zlib.crc32(fold(name).encode(errors="replace")) % count for name in feature.code_names)
    return np.array([*hashes, count]) if count else None


def psi(expected: Floats, seen: Floats, smoothing: float) -> Floats:
    """Returns the population stability index Σ (q − p)·ln(q / p) along the last axis. Smoothing keeps it finite."""
    index: Floats = ((seen - expected) * np.log((seen + smoothing) / (expected + smoothing))).sum(axis=-1)
    return index


def swings(bins: Ints) -> tuple[float, ...]:
    """Returns the largest index of any stretch of `STRETCH_ROWS` rows, of twice as many, and so on.

    `bins` holds each row's, in order. Empty if the stretches differ only by chance.
    """
    step = STRETCH_ROWS // 2
    steps, (_, bins) = len(bins) // step, np.unique(bins, return_inverse=True)
    size = int(bins.max()) + 1
    if steps < 4 or size < 2:
        return ()
    places = np.arange(len(bins)) * steps // len(bins) * size + bins
    counts = np.bincount(places, minlength=steps * size).reshape(steps, size)
    shares = counts.sum(axis=0) / len(bins)
    lengths = [1 << power for power in range(1, steps.bit_length())]  # In steps.
    disjoint = (np.add.reduceat(counts, range(0, steps, length // 2)) for length in lengths)
    if not any(_differ(each, shares) for each in disjoint):
        return ()
    before = np.cumsum(np.vstack([np.zeros(size), counts]), axis=0)
    stretches = (before[length:] - before[:-length] for length in lengths)
    return tuple(float(psi(shares, each / each.sum(axis=1, keepdims=True), SMOOTHING).max()) for each in stretches)


def swing_over(found: tuple[float, ...], rows: float) -> float:
    """Returns the swing that training had over a stretch of at least this many rows of the reference sample."""
    return found[min(len(found) - 1, int(math.log2(max(1, rows / STRETCH_ROWS))))]


def _differ(counts: Ints, shares: Floats) -> bool:
    """Tells whether the rows of `counts` differ, by Pearson's χ² test of homogeneity."""
    expected = counts.sum(axis=1, keepdims=True) * shares
    degrees = (len(counts) - 1) * (len(shares) - 1)
    chi_square = float((np.square(counts - expected) / expected).sum())
    return chi_square > max(degrees + _CLEAR * math.sqrt(2 * degrees), _OVERDISPERSED * degrees)
