"""The dataset's parts: segments, or runs of short ones, in the form that the regressor takes."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from fitline_models.arrays import Floats, Ints
from fitline_models.cells.parsing import read_labels
from fitline_models.cells.places import Place
from fitline_models.rows import Labels, Rows
from fitline_models.terms.features import Column
from fitline_models.text import fold
from fitline_models.version.holdout import label_keys, row_keys
from fitline_trainer.data.dataset import Block
from fitline_trainer.data.parallel import Pool
from fitline_trainer.intake.segments import OpenSegment, Segment
from fitline_trainer.intake.shelf import Arrays, shelf_of

FEWEST_ROWS = 10_000
ENOUGH_CELLS = 400_000  # A wide table's part is worth a task with fewer rows.


@dataclass(frozen=True)
class Layout:
    """What all parts share."""

    read_as: tuple[Column, ...]  # The features, named by their keys.
    features: tuple[Column, ...]  # The same, as the version will know them.
    values: tuple[tuple[str | None, ...], ...]  # Of each category.
    target: Column
    weight: Column | None
    cluster: Column | None

    @cached_property
    def quantities(self) -> list[Column]:
        return [column for column in self.read_as if column.kind != "category"]

    @cached_property
    def categories(self) -> list[tuple[Column, dict[str | None, int]]]:
        """Each category with the codes of its folded labels."""
        columns = (column for column in self.read_as if column.kind == "category")
        codes = ({label and fold(label): code for code, label in enumerate(each)} for each in self.values)
        return list(zip(columns, codes, strict=True))


@dataclass(frozen=True)
class ShelvedPart:
    layout: Layout
    segments: tuple[tuple[Segment, int], ...]  # Each with its count of usable rows.
    start: int  # The position of its first row.

    @property
    def home(self) -> int:
        return self.segments[0][0].home

    def load(self) -> Block:
        first = self.segments[0][0]
        arrays = shelf_of(first.reading.run).remember(("part", self.start), self._build)
        keys, target, weights, codes, copied, clusters = arrays
        numbers = copied.T if len(copied) == len(self.layout.quantities) else self._view(first.open())
        assert numbers is not None
        positions = np.arange(self.start, self.start + len(keys))
        weighed, clustered = weights if self.layout.weight else None, clusters if self.layout.cluster else None
        return Block(self._rows(numbers, codes, target), weighed, keys, positions, clustered)

    def _rows(self, numbers: Floats, codes: Ints, target: Floats) -> Rows:
        return Rows(numbers, tuple(map(Labels, codes, self.layout.values)), target)

    def _view(self, cells: OpenSegment) -> Floats | None:
        """A clean table's numbers are already on the shelf as they are needed."""
        (segment, used), *others = self.segments
        return None if others or used < segment.stop - segment.start else cells.view(self.layout.quantities)

    def _build(self) -> Arrays:
        layout, rows = self.layout, sum(used for _, used in self.segments)
        view = self._view(self.segments[0][0].open())
        copied = layout.quantities if view is None else []
        columns = [*copied, layout.target, *([layout.weight] if layout.weight else [])]
        values, codes = np.empty((len(columns), rows)), np.empty((len(layout.values), rows), np.int32)
        start, clusters = 0, np.empty(rows if layout.cluster else 0, np.uint64)
        for segment, used in self.segments:
            cells, here = segment.open(), slice(start, start + used)
            usable = cells.usable(layout.target, layout.weight)
            for into, column in zip(values, columns, strict=True):
                into[here] = cells.quantities(column)[slice(None) if used == len(usable) else usable]
            for coded, (column, known) in zip(codes, layout.categories, strict=True):
                labels = read_labels(cells.cells(column.name).filter(pl.Series(usable)), column.spelling)
                coded[here] = np.array([known[label and fold(label)] for label in labels.values])[labels.codes]
            if cluster := layout.cluster:
                clusters[here] = label_keys("", read_labels(cells.cells(cluster.name), cluster.spelling))[usable]
            start += used
        numbers, target, weights = values[: len(copied)], values[len(copied)], values[len(copied) + 1 :]
        keys = row_keys(layout.features, self._rows(numbers.T if view is None else view, codes, target))
        return keys, target, weights.reshape(-1), codes, numbers, clusters

    def place(self, position: int) -> Place:
        row = position - self.start
        for segment, used in self.segments:
            if row < used:
                cells = segment.open()
                return cells.places[int(np.flatnonzero(cells.usable(self.layout.target, self.layout.weight))[row])]
            row -= used
        raise IndexError(position)


def cut_parts(layout: Layout, segments: Sequence[tuple[Segment, int]]) -> Iterator[ShelvedPart]:
    enough = min(FEWEST_ROWS, ENOUGH_CELLS // len(layout.features))
    waiting: list[tuple[Segment, int]] = []
    start = rows = 0
    for index, (segment, used) in enumerate(segments, 1):
        waiting.append((segment, used))
        rows += used
        if rows >= enough or index == len(segments):
            yield ShelvedPart(layout, tuple(waiting), start)
            waiting, start, rows = [], start + rows, 0


def build(part: ShelvedPart) -> None:
    part.load()


def place_of(position: int, parts: Sequence[ShelvedPart], pool: Pool) -> Place:
    part = parts[bisect_right(parts, position, key=lambda part: part.start) - 1]
    return next(pool.map(partial(ShelvedPart.place, position=position), [part]))
