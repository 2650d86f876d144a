"""Finds exact weighted quantiles of more values than fit in memory."""

from collections.abc import Callable
from math import ceil, sqrt
from typing import Any, TypeVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.loss import Sample

Chunk = TypeVar("Chunk")
Values = tuple[Floats, Floats | None]  # With their weights.
GATHER_ROWS = 250_000


def quantile(
    total: Callable[[Callable[[Chunk], Any]], Any], rows: int, values_of: Callable[[Chunk], Values], share: float
) -> float:
    """Returns a quantile in two passes of `total`: a sample brackets it, and the second gathers that bracket."""
    stride = ceil(rows / GATHER_ROWS)
    sample = Sample(*_joined(total(lambda chunk: [_thinned(values_of(chunk), stride)])))
    if stride == 1:
        return sample.quantile(share)
    margin = 3 / sqrt(len(sample.values))
    while True:
        low = sample.quantile(share - margin) if share > margin else -np.inf
        high = sample.quantile(share + margin) if share + margin < 1 else np.inf
        below, above, inside = total(lambda chunk: _bracketed(values_of(chunk), low, high))  # noqa: B023
        near, near_weights = _joined(inside)
        assert near_weights is not None
        wanted = (share * (below + near_weights.sum() + above) - below) / near_weights.sum()
        if 0 < wanted < 1:
            return Sample(near, near_weights).quantile(wanted)
        margin *= 4


def _thinned(some: Values, stride: int) -> Values:
    return some[0][::stride].copy(), None if some[1] is None else some[1][::stride].copy()


def _joined(pieces: list[Values]) -> Values:
    weights = [each for _, each in pieces if each is not None]
    return np.concatenate([each for each, _ in pieces]), np.concatenate(weights) if weights else None


def _bracketed(some: Values, low: float, high: float) -> tuple[float, float, list[Values]]:
    values, weights = some[0], np.ones(len(some[0])) if some[1] is None else some[1]
    below, above = values < low, values > high
    inside = ~(below | above)
    distinct, which = np.unique(values[inside], return_inverse=True)  # Ties must not pile up.
    near = distinct, np.bincount(which, weights[inside]).astype(float)
    return float(weights.dot(below)), float(weights.dot(above)), [near]
