"""Parsed rows: what every reader produces, and what training and prediction take."""

from dataclasses import dataclass

import numpy as np

from fitline_models.arrays import Floats, Ints, Mask


@dataclass(frozen=True, slots=True)
class Labels:
    """One category column: row i holds `values[codes[i]]`. None is missing; a value may be unused."""

    codes: Ints
    values: tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Rows:
    """The values of some columns. Numbers and dates keep their order among themselves, as do categories."""

    numbers: Floats  # [rows, number and date columns]. NaN is missing.
    labels: tuple[Labels, ...] = ()
    target: Floats | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, which: Ints | Mask | slice) -> "Rows":
        by_column = self.numbers.flags.f_contiguous and not isinstance(which, slice)
        return Rows(
            # Plain indexing would walk across the columns of a column-major array, several times slower.
            self.numbers.T.take(np.arange(len(self))[which], axis=1).T if by_column else self.numbers[which],
            tuple(Labels(column.codes[which], column.values) for column in self.labels),
            None if self.target is None else self.target[which],
        )
