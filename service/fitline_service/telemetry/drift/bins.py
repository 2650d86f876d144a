"""Turns rows into counts, and one version's counts into another's. Nothing finer than a count leaves this file."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.text import fold
from fitline_models.model.stability import level_groups
from fitline_models.model.terms.features import CategoryFeature, NumberFeature
from fitline_models.model.version import Fit, Histogram
from fitline_service.telemetry.drift.sampling import Subsample

MISSING, BELOW, ABOVE = -3, -2, -1  # A number's last bins.
GROUPED = "levels"  # The kind of an axis whose bins hold `level_groups`, and so name no label.


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts some rows, in every column's bins laid end to end. Tallies add up."""

    rows: float
    variance: float  # Equals `rows` when every row was counted, and is larger for a sample.
    counts: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.variance + other.variance, self.counts + other.counts)

    @property
    def effective_rows(self) -> float:
        """Returns Kish's effective sample size, (Σw)² / Σw²."""
        return self.rows**2 / self.variance

    def __bytes__(self) -> bytes:
        return np.append([self.rows, self.variance], self.counts).tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Tally":
        values = np.frombuffer(stored)
        return cls(float(values[0]), float(values[1]), values[2:])


class ColumnBins(msgspec.Struct, frozen=True):
    """Describes one column's bins, and the share of the training rows in each. It is stored beside the counts.

    A number has a bin between each two `knots`, then one for missing values, one for those below the training
    range and one for those above. The last two notice a change in a flag, which has no spread to cut up.
    """

    name: str | None  # None for the prediction.
    kind: str
    shares: list[float]
    knots: list[float] = []
    labels: list[str] = []  # Of a category's first bins. The others hold its rare labels and its unseen ones.


def by_column(axes: Sequence[ColumnBins], counts: Floats) -> list[Floats]:
    return np.split(counts, np.cumsum([len(axis.shares) for axis in axes])[:-1])


class Bins:
    """Bins a version's numbers, its categories and its prediction, in that order."""

    def __init__(self, fit: Fit) -> None:
        encoder, reference = fit.model.encoder, fit.reference
        self._numbers, self._reference = encoder.numbers, reference
        self._groups = [level_groups(each, fit.record.series) for each in encoder.categories]
        self.axes = [
            *(
                _number_axis(each.name, each.kind, histogram, each.low, each.high)
                for each, histogram in zip(encoder.numbers, reference.numbers, strict=True)
            ),
            *map(_category_axis, encoder.categories, reference.categories, self._groups),
            _number_axis(None, "number", reference.predictions, -1e300, 1e300),
        ]
        self._starts = np.cumsum([0, *(len(axis.shares) for axis in self.axes)])
        self.packed = msgspec.msgpack.encode(self.axes)

    @staticmethod
    def of(fit: Fit) -> "Bins":
        return _BINS.get(fit) or _BINS.setdefault(fit, Bins(fit))

    def key(self, number: int) -> str:
        """Names a version's bins. Once a backup is restored, its number alone may stand for other bins."""
        return f"{number}-{zlib.crc32(self.packed):08x}"

    def count(self, blocks: Sequence[Sequence[Subsample]]) -> list[Tally]:
        """Returns a tally for each block, from one pass over them all."""
        numbers, codes, predictions, stood_for, _ = zip(*(s for block in blocks for s in block), strict=True)
        reference, size = self._reference, int(self._starts[-1])
        levels = map(np.concatenate, zip(*codes, strict=True))
        columns = [
            *map(_number_bins, self._numbers, reference.numbers, np.concatenate(numbers).T),
            *(each if groups is None else groups[each] for each, groups in zip(levels, self._groups, strict=True)),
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


_BINS: WeakKeyDictionary[Fit, Bins] = WeakKeyDictionary()


def _number_axis(name: str | None, kind: str, histogram: Histogram, low: float, high: float) -> ColumnBins:
    return ColumnBins(name, kind, [*histogram.shares, 0.0, 0.0], [low, *histogram.edges, high])


def _category_axis(feature: CategoryFeature, shares: Sequence[float], groups: Ints | None) -> ColumnBins:
    if groups is not None:
        # Good and Turing's estimate: as many rows may bring a new level as had one to themselves.
        unseen = feature.rows.count(1) / max(1, sum(feature.rows))
        known = [each * (1 - unseen) for each in (shares[:-1] if groups[-1] > 1 else [1.0])]
        return ColumnBins(feature.name, GROUPED, [*known, unseen], labels=list(map(str, range(len(known)))))
    named = feature.code_names[: feature.unseen_code]
    return ColumnBins(feature.name, feature.kind, list(shares), labels=list(map(fold, named)))


def _number_bins(feature: NumberFeature, histogram: Histogram, values: Floats) -> Ints:
    below = len(histogram.shares)
    return np.where(values < feature.low, below, np.where(values > feature.high, below + 1, histogram.bins(values)))


def rebinned(tally: Tally, old: Sequence[ColumnBins], new: Sequence[ColumnBins]) -> Tally:
    """Estimates counts in another version's bins, so that a retrain forgets no traffic. A new column gets none."""
    known = {(axis.name, axis.kind): (axis, each) for axis, each in zip(old, by_column(old, tally.counts), strict=True)}
    columns = []
    for axis in new:
        if (found := known.get((axis.name, axis.kind))) is None:
            columns.append(np.zeros(len(axis.shares)))
        else:
            columns.append((_numbers if axis.knots else _categories)(*found, axis))
    return Tally(tally.rows, tally.variance, np.concatenate(columns))


def _numbers(old: ColumnBins, counts: Floats, new: ColumnBins) -> Floats:
    """Moves counts to another version's bins. Both versions' knots cut the line into cells, among which each old bin is
    dealt out.

    Either training may know that a cell is nearly empty, so a cell weighs the lesser of their two shares.
    """
    cuts = np.union1d(_knots(old), _knots(new))
    (source, old_share), (target, new_share) = _cells(old, cuts), _cells(new, cuts)
    weights = np.nan_to_num(np.minimum(old_share, new_share), posinf=0) + 1e-12  # Every bin has somewhere to go.
    dealt = counts[source] * weights / np.bincount(source, weights)[source]
    moved = np.bincount(target, dealt, len(new.shares)).astype(float)
    moved[MISSING] = counts[MISSING]
    return moved


def _knots(axis: ColumnBins) -> Floats:
    """Moves the last knot up a little, since the last bin holds the highest value too."""
    return np.array([*axis.knots[:-1], np.nextafter(axis.knots[-1], np.inf)])


def _cells(axis: ColumnBins, cuts: Floats) -> tuple[Ints, Floats]:
    """Returns each cell's bin, from -∞ to ∞, and its share of the training rows: infinite beyond them."""
    knots, size = _knots(axis), len(axis.shares)
    bins = np.searchsorted(knots, np.append(-np.inf, cuts), side="right") - 1
    below, above = bins < 0, bins >= len(knots) - 1
    cumulative = np.interp(cuts, knots, np.cumsum([0, *axis.shares[:MISSING]]))
    shares = np.where(below | above, np.inf, np.diff(cumulative, prepend=0, append=0))
    return np.where(below, size - 2, np.where(above, size - 1, bins)), shares


def _categories(old: ColumnBins, counts: Floats, new: ColumnBins) -> Floats:
    """Moves counts to another version's levels. Labels that had no bin count as those that only the new one knows."""
    unseen, moved = len(new.labels), np.zeros(len(new.shares))
    codes = {label: code for code, label in enumerate(new.labels)}
    targets = [codes.get(label, unseen) for label in old.labels]
    np.add.at(moved, targets, counts[: len(targets)])
    others = np.array(new.shares)
    others[[code for code in targets if code != unseen]] = 0
    others[unseen] += 1e-12
    moved += counts[len(targets) :].sum() * others / others.sum()
    return moved
