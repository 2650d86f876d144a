"""Defines the factor that says which of a table's series a row belongs to, by the values of all its keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Literal

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.factors.factor import Factor


@stored_as("Members")
@dataclass(frozen=True)
class SeriesKeys(Factor):
    """Has a slot for each series, and a last one, with no effect, for any other combination of the keys.

    It is the one factor that reads several features. Its `feature` is the first key.
    """

    use: ClassVar[Literal["look_up"]] = "look_up"
    keys: tuple[int, ...]  # Places in `Encoder.features`.
    values: Floats = field(compare=False)  # [series, keys]: numbers or categories' codes.

    def width(self, feature: Any) -> int:
        return len(self.values)

    def table(self, feature: Any, coefficients: Floats) -> Floats:
        return np.insert(coefficients, len(coefficients), 0.0, axis=0)

    @cached_property
    def ticks(self) -> float:
        """Returns the ticks in a unit. Keys are matched in whole ticks, which SQL and ONNX can look up too."""
        return 1024.0 if np.abs(self.values).max() < 2**40 else 1.0

    @cached_property
    def digits(self) -> list[tuple[Floats, int]]:
        """Returns each key's distinct values in ticks, and its place value in a series' mixed-radix number."""
        distinct = [np.unique(np.floor(each * self.ticks + 0.5)) for each in self.values.T]
        return [(each, prod(map(len, distinct[at + 1 :]))) for at, each in enumerate(distinct)]

    @cached_property
    def numbers(self) -> Ints:
        """Returns each series' mixed-radix number."""
        return self._numbers(list(self.values.T))

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.numbers)

    def slots(self, keys: Sequence[Floats | Ints]) -> Ints:
        """Returns each row's slot, given a column for each key."""
        numbers = self._numbers(keys)
        found = self._order.take(self.numbers.searchsorted(numbers, sorter=self._order), mode="clip")
        return np.where(self.numbers[found] == numbers, found, len(self.values))

    def _numbers(self, keys: Sequence[Floats | Ints]) -> Ints:
        total: Any = 0
        known: Any = True
        for column, (distinct, place) in zip(keys, self.digits, strict=True):
            digit = distinct.searchsorted(ticks := np.floor(column * self.ticks + 0.5))
            total, known = total + digit * place, known & (distinct.take(digit, mode="clip") == ticks)
        return np.where(known, total, -1)
