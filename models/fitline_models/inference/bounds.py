"""Computes a version's prediction intervals, row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.rows import Rows
from fitline_models.inference.notices import RowWarning
from fitline_models.inference.plausibility import Plausibility
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.intervals.methods import ends
from fitline_models.model.version import Fit


class Bounds:
    """Computes interval bounds, or raises `InvalidValuesError` if the version has no interval at that level."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._support = None if fit.record.recipe.errors == "classical" else fit.support
        self.weight = self._support.weight if self._support else None

    def bounds(self, level: float, numbers: Floats, codes: Sequence[Ints]) -> tuple[Floats, Floats]:
        """Returns the lower and upper bounds of rows that need no screening."""
        rows = Encoded.of(self._fit.model, numbers, codes)
        return self.of(level, rows, None, Plausibility(self._fit).gaps_of(rows))

    def of(self, level: float, rows: Encoded, weights: Floats | None, gaps: Mask | None) -> tuple[Floats, Floats]:
        """Returns the lower and upper bounds. A row in the design's null space gets the target's whole range more."""
        if not self._fit.record.recipe.exposure:
            return self._of(level, rows, weights, gaps, 1.0)
        exposure = self._fit.exposure(Rows(rows.numbers))  # The intervals were calibrated on rates, weighted by it.
        rates = replace(rows, linear=rows.linear - np.log(exposure))
        lower, upper = self._of(level, rates, weights, gaps, exposure / rows.model.encoder.means[-1])
        return lower * exposure, upper * exposure

    def _of(
        self, level: float, rows: Encoded, weights: Floats | None, gaps: Mask | None, size: Floats | float
    ) -> tuple[Floats, Floats]:
        uncertainty, support = self._fit.uncertainty, self._support
        if support is None:
            return ends(uncertainty, level, rows, never_negative=False)
        relative = 1.0 if weights is None else np.where(_usable(weights), weights / support.mean_weight, 1.0)
        rows = replace(rows, weights=size * relative)
        lower, upper = ends(uncertainty, level, rows, never_negative=support.low >= 0)
        if gaps is not None:
            unknown, width = gaps.any(axis=1), support.high - support.low
            lower[unknown] = np.maximum(lower[unknown] - width, 0.0 if support.low >= 0 else -np.inf)
            upper[unknown] += width
        return lower, upper

    def unusable(self, weights: Floats | None) -> Iterator[RowWarning]:
        if self.weight and weights is not None and len(rows := np.flatnonzero(~(_usable(weights) | np.isnan(weights)))):
            yield RowWarning(
                rows, self.weight.name, "not a number above 0, so the interval is that of the mean weight."
            )


def _usable(weights: Floats) -> Mask:
    return np.isfinite(weights) & (weights > 0)
