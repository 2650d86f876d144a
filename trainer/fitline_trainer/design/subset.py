"""Selects some of a dataset's rows, and makes passes over them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.rows import Labels, Rows
from fitline_models.model.holdout import draws
from fitline_trainer.design.dataset import Block, Part
from fitline_trainer.design.parallel import Pool

Result = TypeVar("Result")
Filter = Callable[[Block], Mask]
Offset = Callable[[Block], Floats]


def add(left: Any, right: Any) -> Any:
    """Merges two blocks' results: tuples item by item, lists end to end, the rest by `+`."""
    if left is None or right is None:
        return right if left is None else left
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def total_of(results: Iterable[Result]) -> Result:
    return reduce(add, results)


@dataclass(frozen=True)
class HeldPart:
    """Wraps a block that is already in memory as a part."""

    block: Block

    def load(self) -> Block:
        return self.block


@dataclass(frozen=True)
class Subset:
    """Stands for the rows of some parts that pass all its filters, and makes passes over them."""

    parts: tuple[Part, ...]
    pool: Pool
    rows: int
    filters: tuple[Filter, ...] = ()
    tick: Callable[[], None] = lambda: None  # Called after each part, to show progress or to stop.
    offset: Offset | None = None  # Is added to any that the blocks have.

    def divide(self, chosen: Filter) -> tuple["Subset", "Subset"]:
        """Returns the rows that are not chosen, and those that are."""
        count = sum(self.pool.map(partial(_count, (*self.filters, chosen)), self.parts))
        return self.where(partial(_opposite, chosen), self.rows - count), self.where(chosen, count)

    def where(self, keep: Filter, rows: int) -> "Subset":
        """Returns the rows that pass a filter, which are known to be `rows` in number."""
        return replace(self, filters=(*self.filters, keep), rows=rows)

    def total(self, work: Callable[[Block], Result]) -> Result:
        """Adds up `work` over the blocks. It may run on another machine, so must not refer to this object."""
        total: Any = None
        for result in self.pool.map(partial(_apply, work, self.filters, self.offset), self.parts):
            total = add(total, result)
            self.tick()
        return total  # type: ignore[no-any-return]

    def blocks(self, order: Iterable[int]) -> Iterator[Block]:
        """Yields the parts one after another, in this process."""
        for index in order:
            if (block := _apply(lambda block: block, self.filters, self.offset, self.parts[index])) is not None:
                yield block
            self.tick()

    def sample(self, size: int) -> Block:
        """Returns about `size` rows at random, or all of them if they are no more than that."""
        return join(self.where(partial(sampled, size / self.rows), size).total(lambda block: [block]))

    def total_and_sample(self, work: Callable[[Block], Result], size: int) -> tuple[Result, Block]:
        """Returns both `total` and `sample`, from one pass."""
        chosen = partial(sampled, size / self.rows)
        total, blocks = self.total(lambda block: (work(block), [block.take(np.flatnonzero(chosen(block)))]))
        return total, join(blocks)

    def holding(self, block: Block) -> "Subset":
        """Returns a subset of other rows, which are held in memory."""
        return replace(self, parts=(HeldPart(block),), rows=len(block.rows), filters=(), offset=None)


def sampled(share: float, block: Block) -> Mask:
    """Marks about this share of the rows, at random."""
    return draws(block.positions.astype(np.uint64), 0, "sample") < share


def _opposite(keep: Filter, block: Block) -> Mask:
    return ~keep(block)


def _kept(filters: tuple[Filter, ...], block: Block) -> Mask:
    return reduce(np.logical_and, (keep(block) for keep in filters))


def _count(filters: tuple[Filter, ...], part: Part) -> int:
    return int(_kept(filters, part.load()).sum())


def _apply(
    work: Callable[[Block], Result], filters: tuple[Filter, ...], offset: Offset | None, part: Part
) -> Result | None:
    block = part.load()
    if filters:
        block = block.take(np.flatnonzero(_kept(filters, block)))
    with np.errstate(all="ignore"):  # An overflow shows in the result, where it is dealt with.
        np.setbufsize(256)  # Until the block ends. NumPy would copy every column shorter than its buffer.
        if not len(block.rows):
            return None
        if offset:
            block = replace(block, offset=offset(block) + (0.0 if block.offset is None else block.offset))
        return work(block)


def join(blocks: list[Block]) -> Block:
    """Concatenates blocks of one dataset."""
    labels = tuple(
        Labels(np.concatenate([each.codes for each in column]), column[0].values)
        for column in zip(*(block.rows.labels for block in blocks), strict=True)
    )
    numbers = np.concatenate([block.rows.numbers for block in blocks])
    weights = [block.weights for block in blocks if block.weights is not None]
    clusters = [block.clusters for block in blocks if block.clusters is not None]
    entities = [block.entities for block in blocks if block.entities is not None]
    offsets = [block.offset for block in blocks if block.offset is not None]
    return Block(
        Rows(numbers, labels, np.concatenate([block.target for block in blocks])),
        np.concatenate(weights) if weights else None,
        np.concatenate([block.keys for block in blocks]),
        np.concatenate([block.positions for block in blocks]),
        np.concatenate(clusters) if clusters else None,
        np.concatenate(offsets) if offsets else None,
        np.concatenate(entities) if len(entities) == len(blocks) else None,
        blocks[0].copies_apart,
    )
