"""Rows become counts. Nothing finer than a bin's count leaves this file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.terms.features import NumberFeature
from fitline_models.version.version import Fit, Histogram
from fitline_service.monitoring.sampling import Sample


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts of some rows, in every column's bins laid end to end. Tallies add up."""

    rows: float
    variance: float  # Equals `rows` when every row was counted, and is larger for a sample.
    counts: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.variance + other.variance, self.counts + other.counts)

    @property
    def effective_rows(self) -> float:
        """How many rows, all counted, would be as informative: Kish's (Σw)² / Σw²."""
        return self.rows**2 / self.variance

    def __bytes__(self) -> bytes:
        return np.append([self.rows, self.variance], self.counts).tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Tally":
        values = np.frombuffer(stored)
        return cls(float(values[0]), float(values[1]), values[2:])


class Bins:
    """A version's columns are its numbers, its categories and its prediction, in that order.

    A number has its histogram's bins, then one for missing values and one for those outside the
    training range. The last is what notices a change in a flag, which has no spread to cut up.
    """

    def __init__(self, fit: Fit) -> None:
        self._numbers = fit.model.encoder.numbers
        self._reference = reference = fit.reference
        self.shares = [
            *(np.array([*each.shares, 0.0]) for each in reference.numbers),
            *(np.array(each) for each in reference.categories),
            np.array(reference.predictions.shares),
        ]
        self._starts = np.cumsum([0, *map(len, self.shares)])

    def by_column(self, tally: Tally) -> list[Floats]:
        return [tally.counts[start:stop] for start, stop in pairwise(self._starts)]

    def count(self, blocks: Sequence[Sequence[Sample]]) -> list[Tally]:
        """One tally for each block, from one pass over them all."""
        numbers, codes, predictions, stood_for, _ = zip(*(s for block in blocks for s in block), strict=True)
        reference, size = self._reference, int(self._starts[-1])
        columns = [
            *map(_number_bins, self._numbers, reference.numbers, np.concatenate(numbers).T),
            *map(np.concatenate, zip(*codes, strict=True)),
            reference.predictions.bins(np.concatenate(predictions)),
        ]
        rows, held = np.array(stood_for, float), np.array([len(each) for each in predictions])
        # A sample carries the noise of the draw on top of that of the rows it was drawn from.
        variance = rows + np.where(held < rows, rows**2 / held, 0)
        block = np.repeat(np.arange(len(blocks)), [len(each) for each in blocks])
        places = np.array(columns) + self._starts[:-1, None] + np.repeat(block * size, held)
        weights = np.tile(np.repeat(rows / held, held), len(columns))
        counts: Any = np.bincount(places.ravel(), weights, len(blocks) * size).reshape(len(blocks), size)
        return list(map(Tally, np.bincount(block, rows).tolist(), np.bincount(block, variance).tolist(), counts))


def _number_bins(feature: NumberFeature, histogram: Histogram, values: Floats) -> Ints:
    outside = (values < feature.low) | (values > feature.high)
    return np.where(outside, len(histogram.shares), histogram.bins(values))
