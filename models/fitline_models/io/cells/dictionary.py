"""Dictionary-encodes columns, so that each text is read once, however many rows repeat it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline_models.core.arrays import Ints, Mask

_SAMPLE_ROWS = 8192


@dataclass(frozen=True)
class DictionaryArray:
    """Holds a column whose row i is `values[codes[i]]`. Some row holds each value, and an empty cell's text is empty.

    Values repeat only where encoding would not pay: in a column of typed dates, or of mostly different texts.
    """

    codes: Ints
    values: pl.Series

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_text(self) -> bool:
        return self.values.dtype == pl.String

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    def first_rows(self) -> Ints:
        """Returns the first row that holds each value."""
        rows = np.empty(len(self.values), np.int32)
        rows[self.codes[::-1]] = np.arange(len(self), dtype=np.int32)[::-1]  # The last assignment stays.
        return rows

    def cell(self, row: int) -> pl.Series:
        return self.values.slice(int(self.codes[row]), 1)

    def take(self, rows: slice | Mask) -> "DictionaryArray":
        codes = self.codes[rows]
        if len(codes) == len(self):
            return self
        held = np.bincount(codes, minlength=len(self.values)) > 0
        if held.all():
            return DictionaryArray(codes, self.values)
        return DictionaryArray((held.cumsum(dtype=np.int32) - 1)[codes], self.values.filter(pl.Series(held)))


def encode(cells: pl.Series) -> DictionaryArray:
    if cells.dtype == pl.Boolean:
        cells = cells.cast(pl.String)
    if cells.dtype == pl.String:
        cells = cells.fill_null("")
        early = cells.head(_SAMPLE_ROWS).unique(maintain_order=True)
        if len(early) < 0.9 * _SAMPLE_ROWS:
            return _by_texts(cells, early)
    return DictionaryArray(np.arange(len(cells), dtype=np.int32), cells)


def distinct(text: pl.Series) -> DictionaryArray:
    """Encodes text so that no value repeats, even where that does not pay."""
    text = text.fill_null("")
    return _by_texts(text, text.head(_SAMPLE_ROWS).unique(maintain_order=True))


def _by_texts(text: pl.Series, early: pl.Series) -> DictionaryArray:
    """Encodes by the `early` texts, and then the rest. Usually there is no rest, and the column is hashed once."""
    found = text.cast(pl.Enum(early), strict=False).to_physical()
    codes = found.fill_null(0).to_numpy().astype(np.int32)
    if not found.has_nulls():
        return DictionaryArray(codes, early)
    rows = found.is_null().arg_true()
    rest = text.gather(rows)
    later = _by_texts(rest, rest.unique(maintain_order=True))
    codes[rows.to_numpy()] = later.codes + len(early)
    return DictionaryArray(codes, pl.concat([early, later.values], rechunk=True))
