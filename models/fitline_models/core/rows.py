"""Defines parsed rows: what every reader produces, and what training and prediction take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.literals.labels import trimmed
from fitline_models.core.refusals import Refusal

Id = str | int | float | tuple[str | int | float | None, ...] | None  # A tuple has a value for each id column.
ID_SEPARATOR = "\x1f"
LONGEST_ID = 256  # Characters.
LONG_ID = f"An id may have at most {LONGEST_ID} characters."


def canonical_id(value: Id) -> str | None:
    """Returns the text by which rows are joined: the same for 7, 7.0 and "7", but not "007". A blank gives None."""
    if isinstance(value, tuple):
        parts = [canonical_id(each) or "" for each in value]
        return ID_SEPARATOR.join(parts) if any(parts) else None
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return None if value is None else trimmed(str(value)) or None


def zipped_ids(columns: Sequence[list[Any]]) -> list[Id] | None:
    """Returns each row's id, given the values of each id column."""
    return list(zip(*columns, strict=True)) if columns[1:] else columns[0] if columns else None


@dataclass(frozen=True, slots=True)
class Labels:
    """Holds one category column: row i holds `values[codes[i]]`. None is missing; a value may be unused."""

    codes: Ints
    values: tuple[str | None, ...]


@dataclass(slots=True)  # Not frozen, which would triple the cost of making one for each request.
class Rows:
    """Holds the values of some columns. Numbers and dates keep their order among themselves, as do categories."""

    numbers: Floats  # [rows, number and date columns]. NaN is missing.
    labels: tuple[Labels, ...] = ()
    target: Floats | None = None
    sent_ids: list[Id] | None = None  # As they came, if the reader was given an id column.
    weights: Floats | None = None  # For intervals. NaN where a row has none, and infinite where it is unreadable.
    refusals: tuple[Refusal, ...] = ()  # The cells that a lenient reader could not read. They hold no value.

    @property
    def ids(self) -> list[str | None] | None:
        return None if self.sent_ids is None else list(map(canonical_id, self.sent_ids))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def by_column(self) -> bool:
        """Tells whether each column's numbers lie side by side in memory."""
        return self.numbers.strides[0] <= self.numbers.strides[1]

    def take(self, which: Ints | Mask | slice) -> "Rows":
        """Returns the features and the target of some of the rows."""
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
