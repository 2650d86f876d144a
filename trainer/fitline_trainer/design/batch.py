"""Defines a batch of the design matrix, as the optimizers see it.

The columns are [target, 1, terms...]. With θ = [intercept, coefficients...], the residuals are
columns · [1, -θ], and one matrix of cross-products holds all that least squares needs.

Sums over rows use `np.dot`: `@` keeps the GIL when its result is small, however long the work takes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask

TARGET, ONE, FIRST_TERM = 0, 1, 2  # Places among the columns.
PARAMETERS, TERMS = slice(ONE, None), slice(FIRST_TERM, None)
_DENSE_ADVANTAGE = 200  # BLAS makes about this many products in the time that a pair of knots takes.


@dataclass(frozen=True, slots=True)
class Batch:
    """Holds some rows of the design matrix, with the target and 1 as its first columns."""

    dense: Floats
    sparse: Any | None  # The last columns, as a CSR array, when categories make them many and mostly 0.
    weights: Floats | None
    mix: Any | None = None  # With curves, `sparse` has a column for each knot, and the last columns are sparse · mix.
    offset: Floats | None = None  # Only under a link. Otherwise the basis has taken it from the target.

    @property
    def last_columns(self) -> Any:
        return self.sparse if self.mix is None else self.sparse @ self.mix

    def _from_knots(self, by_knot: Any) -> Any:
        return by_knot if self.mix is None else self.mix.T @ by_knot

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        last = self.sparse if self.mix is None else self.mix
        return int(self.dense.shape[1] + (0 if last is None else last.shape[1]))

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def times(self, by_column: Floats) -> Floats:
        """Returns columns · by_column."""
        if self.sparse is None:
            return self.dense @ by_column
        width = self.dense.shape[1]
        last = by_column[width:] if self.mix is None else self.mix @ by_column[width:]
        product: Floats = self.dense @ by_column[:width] + self.sparse @ last
        return product

    def summed(self, by_row: Floats) -> Floats:
        """Returns columnsᵀ · by_row."""
        sums: Floats = np.dot(self.dense.T, by_row)
        return sums if self.sparse is None else np.concatenate([sums, self._from_knots(self.sparse.T @ by_row)])

    def linear(self, theta: Floats) -> Floats:
        linear = self.times(np.append(0.0, theta))
        return linear if self.offset is None else linear + self.offset

    def residuals(self, theta: Floats) -> Floats:
        return self.times(np.concatenate([[1.0], -theta]))

    def cross_products(self, weights: Floats | None) -> Floats:
        """Returns columnsᵀ · diag(weights) · columns."""
        if self.mix is not None and len(self) * self.width**2 < _DENSE_ADVANTAGE * self.mix.shape[0] ** 2:
            return Batch(self.to_array(), None, None).cross_products(weights)
        roots = None if weights is None else np.sqrt(weights)[:, None]
        dense = self.dense if roots is None else self.dense * roots
        first: Floats = np.dot(dense.T, dense)
        if self.sparse is None:
            return first
        sparse = self.sparse
        if roots is not None:
            sparse = sparse.copy()
            sparse.data *= np.repeat(roots, np.diff(sparse.indptr))
        mixed = self._from_knots(sparse.T @ dense)
        if self.mix is None:
            last = products_of_columns(sparse)
        else:
            last = self._from_knots(self._from_knots(products_of_entries(sparse)).T)
        return np.block([[first, mixed.T], [mixed, last]])

    def squared_lengths(self, factor: Floats, square: Floats) -> Floats:
        """Returns each ‖row · factor‖², where square = factor · factorᵀ. A sparse row costs only its own cells."""
        if self.sparse is None:
            return np.asarray(np.square(self.dense @ factor).sum(axis=1))
        width, last = self.dense.shape[1], self.last_columns.tocsr()
        pushed = self.dense @ square[:width, :width] + 2 * (last @ square[width:, :width])
        lengths: Floats = np.einsum("ij,ij->i", pushed, self.dense)
        counts = np.diff(last.indptr)
        filled = np.arange(counts.max(initial=0)) < counts[:, None]
        places, values = np.zeros(filled.shape, int), np.zeros(filled.shape)  # Each row's cells, side by side.
        places[filled], values[filled] = width + last.indices, last.data
        for place, value in zip(places.T, values.T, strict=True):
            lengths += value * np.einsum("ij,ij->i", square[place[:, None], places], values)
        return lengths

    def summed_by(self, groups: Ints, by_row: Floats) -> Floats:
        """Returns `summed` for each of the groups 0, 1, 2 and so on."""
        from scipy.sparse import csr_array

        members: Any = csr_array((by_row, (groups, np.arange(len(self)))))
        last = [] if self.sparse is None else [(members @ self.last_columns).toarray()]
        return np.hstack([members @ self.dense, *last])

    def squared(self) -> "Batch":
        return Batch(np.square(self.dense), None if self.sparse is None else self.last_columns.power(2), self.weights)

    def to_array(self) -> Floats:
        return self.dense if self.sparse is None else np.hstack([self.dense, self.last_columns.toarray()])

    def take(self, which: Ints | Mask | slice) -> "Batch":
        sparse = None if self.sparse is None else self.sparse[which]
        weights, offset = (None if each is None else each[which] for each in (self.weights, self.offset))
        return Batch(self.dense[which], sparse, weights, self.mix, offset)

    def extended(self, others: Sequence["Batch"]) -> "Batch":
        """Returns these rows and then those of `others`, whose columns may be split elsewhere if all are dense."""
        batches, width = [self, *others], self.dense.shape[1]
        dense = np.concatenate([each.dense[:, :width] for each in batches])
        weights = np.concatenate([each.row_weights for each in batches])
        if self.sparse is None:
            return Batch(dense, None, weights)
        from scipy.sparse import csr_array, vstack

        rest = [csr_array(each.dense[:, width:]) if each.sparse is None else each.last_columns for each in batches]
        return Batch(dense, vstack(rest, format="csr"), weights)


def products_of_columns(rows: Any) -> Floats:
    """Returns rowsᵀ · rows, for any CSR array. The levels of one category never meet in a row."""
    if np.diff(rows.indptr).max(initial=0) > 1:
        return np.asarray((rows.T @ rows).toarray())
    return np.diag(np.bincount(rows.indices, np.square(rows.data), rows.shape[1]))


def products_of_entries(rows: Any) -> Floats:
    """Returns rowsᵀ · rows, for a CSR array whose rows all have as many entries, faster than a general product.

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
