"""Computes cross-products of sparse rows. A general sparse product takes several times as long."""

from itertools import pairwise
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats


def products_of_columns(rows: Any) -> Floats:
    """Returns rowsᵀ · rows, for any CSR array. The levels of one category never meet in a row."""
    if np.diff(rows.indptr).max(initial=0) > 1:
        return np.asarray((rows.T @ rows).toarray())
    return np.diag(np.bincount(rows.indices, np.square(rows.data), rows.shape[1]))


def products_of_entries(rows: Any) -> Floats:
    """Returns rowsᵀ · rows, for a CSR array whose rows all have as many entries.

    A term's entries lie at fixed distances from its first one, its cell. So its weights can be a small dense matrix,
    which multiplies the later entries once those are set apart by that cell.
    """
    from scipy.sparse import csc_array

    count, size = rows.shape
    if not count:
        return np.zeros((size, size))
    places, weights = rows.indices.reshape(count, -1), rows.data.reshape(count, -1)
    gaps = np.diff(places)
    edges = [0, *(1 + np.flatnonzero((gaps != gaps[0]).any(axis=0))).tolist(), places.shape[1]]
    lows, highs, half = places.min(axis=0), places.max(axis=0), np.zeros((size, size))
    for start, stop in pairwise(edges):
        low = lows[start:].min()
        cells, width = highs[start] - lows[start] + 1, size - low
        keys = places[:, start:] + ((places[:, [start]] - lows[start]) * width - low)
        later = weights[:, start:].copy()
        later[:, : stop - start] /= 2  # The term's products with itself are in both halves.
        starts = np.arange(count + 1, dtype=keys.dtype) * keys.shape[1]
        apart: Any = csc_array((later.ravel(), keys.ravel(), starts), (cells * width, count))
        sums = (apart @ weights[:, start:stop]).reshape(cells, width, -1)
        for corner, first in enumerate(lows[start:stop]):
            half[first : first + cells, low:] += sums[:, :, corner]
    return half + half.T
