"""Warns of predictions that leave the target's range, or that training's rows do not determine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats, Mask, all_true
from fitline_models.core.comparison import ROUNDING
from fitline_models.core.text import quoted
from fitline_models.inference.notices import RowWarning
from fitline_models.inference.screening import RANGE_MARGIN
from fitline_models.model.intervals.encoded import Encoded
from fitline_models.model.linear_model import LinearMap
from fitline_models.model.version import PROBES, Fit

_NULL_SPACE_TOLERANCE = 0.01  # Standard deviations. Less is what rounding a value does.
_LARGEST = float(np.finfo(float).max)


class Plausibility:
    """Checks rows against the target's range and the design's null space, if the version stored those."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._support = fit, fit.support
        self._lowest, self._highest = -_LARGEST, _LARGEST
        if support := self._support:
            width = support.high - support.low or abs(support.high) or 1.0
            if not fit.record.series:  # A forecast is meant to leave the range.
                self._lowest = max(support.low - RANGE_MARGIN * width, -_LARGEST)
                self._highest = min(support.high + RANGE_MARGIN * width, _LARGEST)
            self._negative = -ROUNDING * width if support.low >= 0 else -_LARGEST
            self._raised = fit.model.link.floor == 0 < support.low
            if self._raised:  # The floor would hide a sum that has gone negative.
                self._negative = np.nextafter(0.0, 1.0)
            self._lowest = max(self._lowest, self._negative)
        self._gaps = support.gaps if support else None

    def is_usual(self, predictions: Floats) -> bool:
        """Tells whether all the predictions are finite, and none is far outside the target's range."""
        if len(predictions) == 1:
            return bool(self._lowest <= predictions.item() <= self._highest)
        return all_true((predictions >= self._lowest) & (predictions <= self._highest))

    def unusual(self, predictions: Floats) -> Iterator[RowWarning]:
        if support := self._support:
            name, negative = self._fit.record.target.name, predictions < self._negative
            found = "came out negative and was raised to 0" if self._raised else "is negative"
            yield RowWarning(np.flatnonzero(negative), name, f"the prediction {found}, which no training value was.")
            far = ~negative & ((predictions < self._lowest) | (predictions > self._highest))
            problem = f"the prediction is far outside the training range, {support.low:.12g} to {support.high:.12g}."
            yield RowWarning(np.flatnonzero(far), name, problem)

    def gaps_of(self, rows: Encoded) -> Mask | None:
        """Returns a [rows, gaps] mask of the rows that reach into the design's null space, or None if none does."""
        if self._gaps is None:
            return None
        off = np.abs(self.offsets(rows)) > _NULL_SPACE_TOLERANCE
        return np.asarray(off.reshape(len(off), -1, PROBES).any(axis=2)) if off.any() else None

    def offsets(self, rows: Encoded) -> Floats:
        """Returns each row's projections on the null space, which are 0 for every training row."""
        encoder = self._projection.encoder
        return self._projection(
            rows.scaled if encoder is rows.model.encoder else encoder.scaled(rows.numbers), rows.codes
        )

    def undetermined(self, gaps: Mask) -> Iterator[RowWarning]:
        assert self._gaps is not None
        for features, rows in zip(self._gaps.features, gaps.T, strict=True):
            if rows.any() and (len(features) > 1 or features[0] not in self._constants):  # Those are warned of already.
                problem = (
                    f"training saw no such combination of {quoted(features, 6)}, "
                    "so its rows do not determine this prediction."
                )
                yield RowWarning(np.flatnonzero(rows), self._fit.record.target.name, problem)

    @cached_property
    def _constants(self) -> set[str]:
        return {each.name for each in self._fit.model.encoder.numbers if each.low == each.high}

    @cached_property
    def _projection(self) -> LinearMap:
        assert self._gaps is not None
        encoder, mixes = self._fit.model.encoder, self._gaps.mixes
        if encoder.terms != self._gaps.terms:
            encoder = replace(encoder, terms=self._gaps.terms)
        return LinearMap(encoder, mixes[0], mixes[1:])
