"""The rows of the new version's table, as each of two versions reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.rows import Rows
from fitline_models.core.text import Names
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.tables.table import Table
from fitline_models.model.terms.features import Column, Feature
from fitline_models.model.version import Fit
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.subset import join


def named_as(features: Sequence[Feature], others: Sequence[Column]) -> tuple[Feature, ...]:
    """The features, each under its name among `others` if it has one there."""
    own, theirs = {each.name for each in features}, Names(each.name for each in others)
    return tuple(replace(each, name=next(iter(theirs.matching(each.name, own)), each.name)) for each in features)


class Pairing:
    def __init__(self, live: Fit, table: Table, dataset: Dataset) -> None:
        self.live = named_as(live.model.features, dataset.features)
        self._table, self._dataset = table, dataset
        known = set(map(_identity, dataset.features))
        self._columns = (*dataset.features, *(each for each in self.live if _identity(each) not in known))

    def blocks(self) -> Iterator[Block]:
        """The usable rows with both versions' features. The table is read again if the dataset lacks some."""
        if len(self._columns) == len(self._dataset.features):
            return (part.load() for part in self._dataset.parts)
        return self._read_again()

    def for_live(self, block: Block) -> Rows:
        return _select(block.rows, self._columns, self.live)

    def for_new(self, block: Block) -> Rows:
        return _select(block.rows, self._columns, self._dataset.features)

    def _read_again(self) -> Iterator[Block]:
        """The same rows come in the same order, so each takes the next of the dataset's keys and weights."""
        dataset, waiting = self._dataset, self._dataset.parts[0].load()
        read, parts = [*self._columns, *filter(None, [dataset.weight])], iter(dataset.parts[1:])
        for piece in read_rows(self._table, read, dataset.target):
            rows = _select(piece.rows, read, self._columns)
            assert rows.target is not None
            weights = piece.rows.numbers[:, -1] if dataset.weight else np.ones(len(rows))
            usable = np.flatnonzero(np.isfinite(rows.target) & (weights > 0))
            while len(waiting.rows) < len(usable) and (part := next(parts, None)):
                waiting = join([waiting, part.load()])
            usable = usable[: len(waiting.rows)]
            yield replace(waiting.take(slice(len(usable))), rows=rows.take(usable))
            waiting = waiting.take(slice(len(usable), None))


def _identity(column: Column) -> tuple[str, str]:
    return column.name, column.kind


def _select(rows: Rows, columns: Sequence[Column], wanted: Sequence[Column]) -> Rows:
    """Of rows that hold `columns`, just the `wanted` ones, in their order."""
    numbers = {_identity(c): i for i, c in enumerate(c for c in columns if c.kind != "category")}
    labels = dict(zip((_identity(c) for c in columns if c.kind == "category"), rows.labels, strict=True))
    picked = [numbers[_identity(c)] for c in wanted if c.kind != "category"]
    return Rows(
        rows.numbers if picked == list(range(rows.numbers.shape[1])) else rows.numbers[:, picked],
        tuple(labels[_identity(c)] for c in wanted if c.kind == "category"),
        rows.target,
    )
