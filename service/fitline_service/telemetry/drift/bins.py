"""Rows become counts. Nothing finer than a bin's count leaves this file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.text import fold
from fitline_models.model.terms.features import CategoryFeature, NumberFeature
from fitline_models.model.version import Fit, Histogram
from fitline_service.telemetry.drift.sampling import Sample

MISSING, BELOW, ABOVE = -3, -2, -1  # A number's last bins.
_ENDLESS = 1e300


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


class Axis(msgspec.Struct, frozen=True):
    """One column's bins, and the share of the training rows in each. It is stored beside the counts.

    A number has a bin between each two `knots`, then one for missing values, one for those below the training
    range and one for those above. The last two notice a change in a flag, which has no spread to cut up.
    """

    name: str | None  # None for the prediction.
    kind: str
    shares: list[float]
    knots: list[float] = []
    labels: list[str] = []  # Of a category's first bins. The others hold its rare labels and its unseen ones.


def by_column(axes: Sequence[Axis], counts: Floats) -> list[Floats]:
    return np.split(counts, np.cumsum([len(axis.shares) for axis in axes])[:-1])


class Bins:
    """A version's columns are its numbers, its categories and its prediction, in that order."""

    def __init__(self, fit: Fit) -> None:
        encoder, reference = fit.model.encoder, fit.reference
        self._numbers, self._reference = encoder.numbers, reference
        self.axes = [
            *(
                _number_axis(each.name, each.kind, histogram, each.low, each.high)
                for each, histogram in zip(encoder.numbers, reference.numbers, strict=True)
            ),
            *map(_category_axis, encoder.categories, reference.categories),
            _number_axis(None, "number", reference.predictions, -_ENDLESS, _ENDLESS),
        ]
        self._starts = np.cumsum([0, *(len(axis.shares) for axis in self.axes)])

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


def _number_axis(name: str | None, kind: str, histogram: Histogram, low: float, high: float) -> Axis:
    return Axis(name, kind, [*histogram.shares, 0.0, 0.0], [low, *histogram.edges, high])


def _category_axis(feature: CategoryFeature, shares: Sequence[float]) -> Axis:
    named = feature.code_names[: feature.unseen_code]
    return Axis(feature.name, feature.kind, list(shares), labels=list(map(fold, named)))


def _number_bins(feature: NumberFeature, histogram: Histogram, values: Floats) -> Ints:
    below = len(histogram.shares)
    return np.where(values < feature.low, below, np.where(values > feature.high, below + 1, histogram.bins(values)))
