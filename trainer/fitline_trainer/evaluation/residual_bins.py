"""Estimates the quantiles of residuals in bins of the prediction, and tests whether Student's t would do."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.comparison import BLOCK
from fitline_models.model.intervals.methods import NORMAL, SCORES, Binned

FEWEST_ROWS = 200  # Fewer do not show a shape.
_BIN_ROWS = 100  # At least.
_BINS = 10  # The outer two are then halved while their rows allow: a model is most often wrong at its ends.
_TAIL_ROWS = 4  # A bin's own quantile needs this many rows beyond it.


@dataclass(frozen=True, eq=False)
class Residuals:
    linear: Floats  # The sum of each row's terms.
    values: Floats  # Over `scales`, so that all rows' compare.
    scales: Floats  # The root of each row's `Encoded.variance`.
    below: Mask  # Whether the target is under the prediction.
    zeros: Mask  # Whether it is 0, and none is less.

    def __add__(self, other: "Residuals") -> "Residuals":
        return Residuals(
            *(np.concatenate([getattr(each, field.name) for each in (self, other)]) for field in fields(self))
        )

    def take(self, which: Ints | Mask) -> "Residuals":
        return Residuals(*(getattr(self, field.name)[which] for field in fields(self)))

    def times(self, ratio: float) -> "Residuals":
        return replace(self, values=self.values * ratio)

    @property
    def typical(self) -> float:
        """Returns their mean size, winsorised at the 90th percentile."""
        sizes = np.abs(self.values)
        return float(np.minimum(sizes, np.quantile(sizes, 0.9)).mean()) if len(sizes) else 0.0

    @property
    def order(self) -> Ints:
        """Returns the rows' order by prediction. Ties are shuffled, as the file may be sorted by the target."""
        return np.lexsort((np.random.default_rng(0).random(len(self.linear)), self.linear))


def suit_student(residuals: Residuals, sigma: float) -> bool:
    """Tells whether the 90% interval holds its share of each fifth of the predictions, and the two tails theirs.

    With the rows to fill every bin, the 50% interval must too. With fewer, bins would be about as far off.
    """
    scores = residuals.values[residuals.order] / sigma
    counts = [(sign * scores > NORMAL.inv_cdf(0.95), 0.05) for sign in (1, -1)]
    shares = (0.1, 0.5) if len(scores) >= _BINS * _BIN_ROWS else (0.1,)
    for fifth in np.array_split(scores, 5):
        counts += [(np.abs(fifth) > NORMAL.inv_cdf(1 - share / 2), share) for share in shares]
    return all(abs(out.mean() - share) < BLOCK.z * np.sqrt(share * (1 - share) / len(out)) for out, share in counts)


def binned(residuals: Residuals, stops_at_zero: bool) -> Binned:
    """Returns each bin's quantiles. With `stops_at_zero`, the terms add up to a target that is never negative.

    Far in its tails a bin has too few rows of its own, and takes the shape of all the bins together.
    """
    bins = _bins(residuals)
    knots = np.array([np.median(residuals.linear[rows]) for rows in bins])
    values = residuals.values
    if stops_at_zero:  # As `intervals.ends` will.
        values = values + np.minimum(residuals.linear - min(0.0, knots[0]), 0.0) / residuals.scales
    # The noise drifts within a bin too, which would pass for more noise. Standardise first, by a blend of the bins.
    low, centres, high = np.array([np.quantile(values[rows], [0.07, 0.5, 0.93]) for rows in bins]).T
    deviations = np.array([np.abs(values[rows] - centre).mean() for rows, centre in zip(bins, centres, strict=True)])
    widths = np.maximum(high - low + deviations, 1e-12 * np.abs(values).max() or 1.0)
    standard = (values - np.interp(residuals.linear, knots, centres)) / np.interp(residuals.linear, knots, widths)

    shares = np.array(list(map(NORMAL.cdf, SCORES)))
    pooled = _quantiles(standard, shares) * np.maximum(1, np.abs(SCORES / NORMAL.inv_cdf(1 / (len(values) + 1))))
    quantiles = np.array([_quantiles(standard[rows], shares) for rows in bins])
    for own, rows in zip(quantiles, bins, strict=True):
        first, last = np.flatnonzero(np.minimum(shares, 1 - shares) * len(rows) >= _TAIL_ROWS)[[0, -1]]
        least = own[0]
        own[:first], own[last:] = own[first] + pooled[:first] - pooled[first], own[last] + pooled[last:] - pooled[last]
        own[0] = min(own[0], least)
    below, zeros = (np.array([each[rows].mean() for rows in bins]) for each in (residuals.below, residuals.zeros))
    return Binned(knots, centres[:, None] + widths[:, None] * quantiles, below, zeros, len(values))


def _bins(residuals: Residuals) -> list[Ints]:
    """Returns each bin's rows. Equal predictions share a bin, and no bin has fewer than `_BIN_ROWS`."""
    order = residuals.order
    rows, linear = len(order), residuals.linear[order]
    count = min(_BINS, rows // _BIN_ROWS)
    wanted, outer = [rows * step // count for step in range(1, count)], rows // count // 2
    while outer >= _BIN_ROWS:
        wanted, outer = [outer, *wanted, rows - outer], outer // 2
    cuts = [0]
    for cut in sorted({int(linear.searchsorted(linear[at], side)) for at in wanted for side in ("left", "right")}):
        if cut - cuts[-1] >= _BIN_ROWS <= rows - cut:
            cuts.append(cut)
    return np.split(order, cuts[1:])


def _quantiles(values: Floats, shares: Floats) -> Floats:
    """Returns quantiles for a new value, which falls below the i-th of n with chance i / (n + 1)."""
    return np.interp(shares * (len(values) + 1), np.arange(1, len(values) + 1), np.sort(values))
