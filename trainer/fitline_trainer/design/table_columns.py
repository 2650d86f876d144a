"""Builds the design matrix's columns for the terms that have tables. A row is 0 in nearly all of them."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.entries import Entries
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.term import Term


class TableColumns:
    """Fills the columns. Without curves an entry is one column; with them it is many, so rows are held by entry."""

    def __init__(self, encoder: Encoder, terms: Sequence[Term]) -> None:
        self._encoder, self._terms, self._entries = encoder, terms, Entries(encoder, terms)
        self._width = encoder.size - encoder.columns[terms[0]].start
        self.has_curves = any(factor.use == "interpolate" for term in terms for factor in term.factors)
        self.cells_in_row = len(self._entries.owners)

    @cached_property
    def _column_of(self) -> Ints:
        """Returns the column of each place in the tables, or -1 for a reference level's."""
        numbered = np.arange(self._encoder.size) - (self._encoder.size - self._width) + 1.0
        return self._entries.tables(numbered).astype(np.int32) - 1

    @cached_property
    def mix(self) -> Any:
        """Returns the [places in the tables, columns] matrix of what a weight of 1 at each place stands for."""
        from scipy.sparse import block_diag

        def of_factor(factor: Factor, width: int) -> Any:
            table = factor.table(self._encoder.feature_of(factor), np.eye(width))
            return np.vstack([table, np.zeros((int(factor.use == "interpolate"), width))])

        if not self.has_curves:
            return None
        shape_of = self._encoder.shape_of
        mix = block_diag([reduce(np.kron, map(of_factor, term.factors, shape_of(term))) for term in self._terms], "csr")
        mix.eliminate_zeros()
        return mix

    def fill(self, dense: Floats, scaled: Floats, codes: Sequence[Ints]) -> None:
        rows, columns, values = self._cells(scaled, codes)
        dense[:] = 0.0
        dense[rows, columns] = values

    def sparse(self, scaled: Floats, codes: Sequence[Ints]) -> Any:
        """Returns a CSR array of the columns, or with curves of the places that `mix` turns into columns."""
        if self.has_curves:
            return _csr(*self._entries.of_rows(scaled, codes), self._entries.size)
        return self.by_column(scaled, codes)

    def by_column(self, scaled: Floats, codes: Sequence[Ints]) -> Any:
        """Returns a CSR array of the columns. Any curve must be in the form of hats."""
        places, weights = self._entries.of_rows(scaled, codes)
        columns = self._column_of.take(places, mode="clip")
        matrix = _csr(columns.clip(0), weights * (columns >= 0), self._width)
        matrix.eliminate_zeros()
        return matrix

    def _cells(self, scaled: Floats, codes: Sequence[Ints]) -> tuple[Ints, Ints, Floats]:
        places, weights = self._entries.of_rows(scaled, codes)
        columns = self._column_of.take(places, mode="clip")
        kept = np.flatnonzero(columns >= 0)
        return kept // columns.shape[1], columns.ravel()[kept], weights.ravel()[kept]


def _csr(places: Ints, weights: Floats, width: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.arange(len(places) + 1, dtype=np.int32) * places.shape[1]
    return csr_array((weights.ravel(), places.ravel().astype(np.int32, copy=False), starts), (len(places), width))
