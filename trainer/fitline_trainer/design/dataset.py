"""Holds the usable rows of a table, parsed, in parts that can be loaded again and again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Keys, Mask
from fitline_models.core.rows import Rows
from fitline_models.model.record import Finding
from fitline_models.model.series import Series
from fitline_models.model.terms.features import Column
from fitline_models.model.version import Obstacle


@dataclass(frozen=True)
class Block:
    """Holds some rows as arrays. Every row has a finite target and a positive weight, and no number is infinite."""

    rows: Rows  # Each category's `values` are the whole dataset's: sorted by folded label, then None if any is missing.
    weights: Floats | None
    keys: Keys  # `holdout.row_keys` of the columns that training with no options would use, so every recipe agrees.
    positions: Ints  # Count the dataset's usable rows from 0.
    clusters: Keys | None = None  # With --cluster: equal where two rows share that column's value, or both lack one.
    offset: Floats | None = None  # A known part of the linear predictor, in its units, to which the terms add.
    entities: Keys | None = None  # Like `clusters`, for `Dataset.entity`. They group no holdout.
    copies_apart: bool = False  # Whether equal rows are separate observations.

    @property
    def target(self) -> Floats:
        assert self.rows.target is not None
        return self.rows.target

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    @property
    def units(self) -> Keys:
        """Returns the keys of what a random split keeps together: a cluster's rows, or else the copies of one row."""
        if self.clusters is not None:
            return self.clusters
        return self.positions.astype(np.uint64) if self.copies_apart else self.keys

    def take(self, which: Ints | Mask | slice) -> "Block":
        optional: tuple[Any, ...] = self.weights, self.clusters, self.offset, self.entities
        weights, clusters, offset, entities = (None if each is None else each[which] for each in optional)
        rows, keys, positions = self.rows.take(which), self.keys[which], self.positions[which]
        return Block(rows, weights, keys, positions, clusters, offset, entities, self.copies_apart)


class Part(Protocol):
    """Loads a block, cheaply after the first time. It can be pickled, and works in any process of the pool."""

    def load(self) -> Block: ...


@dataclass(frozen=True)
class TimeIndex:
    """Describes a series as training sees it. Places are among the features."""

    series: Series
    date: int
    number: int  # The date's place among the numbers.
    keys: tuple[int, ...]
    first: float
    origins: tuple[float, ...]  # Between two dates, in rising order. Each stretch after one is predicted.
    kinds: tuple[str, ...]  # Of all the features.

    def dates(self, rows: Rows) -> Floats:
        """Returns each row's date. A blank counts as long ago, so that its row is always fitted and never scored."""
        return np.nan_to_num(rows.numbers[:, self.number], nan=np.finfo(float).min)

    def members(self, rows: Rows) -> Floats:
        """Returns [rows, keys]: what tells each row's series."""
        return self.values(rows, self.keys)

    def values(self, rows: Rows, places: Sequence[int]) -> Floats:
        """Returns [rows, places]: those features' values, or the codes of their labels."""
        columns = columns_of(self.kinds, rows)
        return np.array([columns[at] for at in places], float).reshape(len(places), len(rows)).T


def columns_of(kinds: Sequence[str], rows: Rows) -> list[Floats | Ints]:
    """Returns the numbers and the labels' codes in the order of the features."""
    numbers, labels = iter(rows.numbers.T), iter(rows.labels)
    return [next(labels).codes if kind == "category" else next(numbers) for kind in kinds]


@dataclass(frozen=True)
class Dataset:
    """Describes a table's usable rows, which are loaded part by part."""

    features: tuple[Column, ...]
    target: Column
    parts: tuple[Part, ...]  # In the order of the rows, and then a series' absent ones. None is empty.
    rows_read: int
    rows_used: int
    findings: tuple[Finding, ...]  # missing_values, column_skipped and rows_dropped.
    locate: Callable[[int], str]  # Where a position's row is: "line 14", or "b.csv line 14" among several files.
    weight: Column | None = None  # The --weight column, and how to read it.
    keyed_by_features: bool = True  # Whether the blocks' units are the keys of this recipe's features.
    unused: tuple[str, ...] = ()  # Of a retraining: columns that could help, but that the live version lacks.
    entity: str = ""  # The widest category that is left out of the features. The rows may repeat its values.
    time_index: TimeIndex | None = None  # Of a series.
    obstacle: Obstacle | None = None  # Of any other table.
