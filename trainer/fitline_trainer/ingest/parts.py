"""Builds the dataset's parts in the last pass. A part is a segment, or a run of short ones, as a block."""

import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from itertools import accumulate

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Keys, Mask
from fitline_models.core.rows import Labels, Rows
from fitline_models.io.tables.table import Place, Places
from fitline_models.model.holdout import label_keys, row_keys
from fitline_models.model.terms.features import Column
from fitline_trainer.design.dataset import Block, Part
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.subset import Subset, sampled
from fitline_trainer.ingest.segments import Segment
from fitline_trainer.ingest.spill import Arrays, cache_of
from fitline_trainer.ingest.vocabulary import Vocabulary

FEWEST_ROWS = 10_000  # In a part, unless it has `TASK_CELLS`.
TASK_CELLS = 400_000  # So many cells are worth a task of the pool, however few their rows.
_ROWS_SAMPLED_FOR_COPIES = 50_000
_NEGLIGIBLE_COPIES = 0.05  # With a smaller share of copies, it matters little where they go.
_MOST_LIFT = 10  # By chance, equal features may make equal targets this many times as likely,
_MOST_DROP = 50  # and unequal targets this many times less so.


@dataclass(frozen=True)
class Layout:
    """Holds what all parts share. Columns are named by their keys."""

    features: tuple[Column, ...]
    target: Column
    weight: Column | None
    cluster: Column | None
    hashed: tuple[Column, ...] | None  # What the rows' keys are made of, if not of the features.
    vocabularies: Mapping[Column, Vocabulary]  # Of every category above.
    grouped: bool = True  # Whether `cluster` is the user's. Otherwise it only may name entities.

    @cached_property
    def quantities(self) -> list[Column]:
        return [column for column in self.features if column.kind != "category"]

    @cached_property
    def values(self) -> list[tuple[str | None, ...]]:
        return [self.vocabularies[column].values for column in self.features if column.kind == "category"]

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps([getattr(self, each.name) for each in fields(self)])

    def __reduce__(self) -> tuple[Callable[[bytes], "Layout"], tuple[bytes]]:
        """Pickles the labels once, and lets a cluster's worker unpickle them once, however many tasks carry them."""
        return _unpickled, (self._pickled,)


@lru_cache(maxsize=1)
def _unpickled(pickled: bytes) -> Layout:
    return Layout(*pickle.loads(pickled))


class _UsableRows:
    """Reads the usable rows of one segment."""

    def __init__(self, layout: Layout, segment: Segment, used: int) -> None:
        self._layout, self._cells, self._used = layout, segment.open(), used
        whole = used == segment.stop - segment.start
        self._rows: Mask | slice = slice(None) if whole else self._cells.usable(layout.target, layout.weight)

    def quantities(self, column: Column) -> Floats:
        return self._cells.quantities(column)[self._rows]

    def labels(self, column: Column) -> Labels:
        return self._layout.vocabularies[column].encode(self._cells.texts(column.name).take(self._rows))

    def read(self, columns: Sequence[Column]) -> Rows:
        quantities = [each for each in columns if each.kind != "category"]
        if (numbers := self.view(quantities)) is None:
            numbers = np.empty((self._used, len(quantities)), order="F")
            for into, column in zip(numbers.T, quantities, strict=True):
                into[:] = self.quantities(column)
        labels = tuple(self.labels(each) for each in columns if each.kind == "category")
        return Rows(numbers, labels, self.quantities(self._layout.target))

    def view(self, columns: Sequence[Column]) -> Floats | None:
        """Returns a clean table's numbers as they lie in the cache, or None if they need work."""
        return self._cells.view(columns) if isinstance(self._rows, slice) else None

    def arrays(self) -> tuple[Ints, Keys, Floats, Floats, Keys, Ints, Floats]:
        """Returns the lines, keys, target, weights, clusters, codes and numbers, with rows along the last axis."""
        layout, rows = self._layout, self.read(self._layout.features)
        keys = row_keys(layout.hashed, self.read(layout.hashed)) if layout.hashed else row_keys(layout.features, rows)
        weights = self.quantities(layout.weight) if layout.weight else np.empty(0)
        clusters = label_keys("", self.labels(layout.cluster)) if layout.cluster else np.empty(0, np.uint64)
        codes = np.array([labels.codes for labels in rows.labels], np.int32).reshape(-1, self._used)
        lines = self._cells.places.lines[self._rows]
        return lines, keys, self.quantities(layout.target), weights, clusters, codes, rows.numbers.T


@dataclass(frozen=True)
class CachedPart:
    """Builds its block when it is first loaded, and keeps it in the cache in place of its segments."""

    layout: Layout
    segments: tuple[tuple[Segment, int], ...]  # Each with its count of usable rows.
    start: int  # The position of its first row.
    copies_apart: bool = False

    @property
    def home(self) -> int:
        return self.segments[0][0].home

    def load(self) -> Block:
        layout = self.layout
        _lines, keys, target, weights, clusters, codes, *copied = self._arrays()
        numbers = copied[0].T if copied else self._view()
        assert numbers is not None
        return Block(
            Rows(numbers, tuple(map(Labels, codes, layout.values)), target),
            weights if layout.weight else None,
            keys,
            np.arange(self.start, self.start + len(keys)),
            clusters if layout.cluster and layout.grouped else None,
            entities=None if layout.grouped else clusters,
            copies_apart=self.copies_apart,
        )

    def _view(self) -> Floats | None:
        return None if self.segments[1:] else _UsableRows(self.layout, *self.segments[0]).view(self.layout.quantities)

    def _arrays(self) -> Arrays:
        return cache_of(self.segments[0][0].reading.run).remember(("part", self.start), self._build)

    def _build(self) -> Arrays:
        built = [_UsableRows(self.layout, *each).arrays() for each in self.segments]
        if self._view() is not None:
            return built[0][:-1]
        for segment, _ in self.segments:
            segment.forget()
        return [np.concatenate(arrays, axis=-1) for arrays in zip(*built, strict=True)] if built[1:] else built[0]

    def place(self, position: int) -> Place:
        row, ends = position - self.start, list(accumulate(used for _, used in self.segments))
        return Places(self.segments[bisect_right(ends, row)][0].piece, self._arrays()[0])[row]


@dataclass(frozen=True, eq=False)
class DerivedPart:
    """Loads another part's block and transforms it, on the Dask worker that holds that part."""

    part: Part
    transform: Callable[[Block], Block]

    @property
    def home(self) -> int:
        return getattr(self.part, "home", 0)

    def load(self) -> Block:
        return self.transform(self.part.load())


def cut_parts(layout: Layout, segments: Sequence[tuple[Segment, int]]) -> Iterator[CachedPart]:
    enough = min(FEWEST_ROWS, TASK_CELLS // len(layout.features))
    waiting: list[tuple[Segment, int]] = []
    start = rows = 0
    for index, (segment, used) in enumerate(segments, 1):
        waiting.append((segment, used))
        rows += used
        if rows >= enough or index == len(segments):
            yield CachedPart(layout, tuple(waiting), start)
            waiting, start, rows = [], start + rows, 0


def place_of(position: int, parts: Sequence[CachedPart], pool: Pool) -> Place:
    part = parts[bisect_right(parts, position, key=lambda part: part.start) - 1]
    return next(pool.map(partial(CachedPart.place, position=position), [part]))


def equal_by_chance(rows: Subset) -> bool:
    """Tells whether many rows are copies, and are so by chance rather than because they were entered twice.

    A split keeps the second kind together, or a fit would be scored on rows that it saw. Doing so with the first, as in
    a table of segments and yes or no, would hold out all of a segment's yeses and fit all of its noes.
    """
    whole, targets = map(np.concatenate, rows.total(partial(_keys, _ROWS_SAMPLED_FOR_COPIES / rows.rows)))
    if len(np.unique(whole)) > (1 - _NEGLIGIBLE_COPIES) * len(whole):
        return False
    among_twins = _equal_pairs(whole) / _equal_pairs(whole - targets)
    among_all = _equal_pairs(targets) / (len(targets) * (len(targets) - 1))
    return among_twins < _MOST_LIFT * among_all and 1 - among_twins > (1 - among_all) / _MOST_DROP


def _keys(share: float, block: Block) -> tuple[list[Keys], list[Keys]]:
    """Returns some rows' keys, and what their targets add to those."""
    chosen = sampled(share, block)
    return [block.keys[chosen]], [row_keys((), Rows(np.empty((chosen.sum(), 0)), (), block.target[chosen]))]


def _equal_pairs(keys: Keys) -> float:
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ (counts - 1.0))
