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

    @property
    def by_column(self) -> bool:
        """Whether each column's numbers lie side by side in memory."""
        return self.numbers.strides[0] <= self.numbers.strides[1]

    def take(self, which: Ints | Mask | slice) -> "Rows":
        if self.numbers.flags.f_contiguous and not isinstance(which, slice):
            # Plain indexing would walk across the columns, several times slower. "clip" skips a second check.
            numbers = self.numbers.T.take(np.arange(len(self))[which], axis=1, mode="clip").T
        else:
            numbers = self.numbers[which]
        return Rows(
            numbers,
            tuple(Labels(column.codes[which], column.values) for column in self.labels),
            None if self.target is None else self.target[which],
        )
