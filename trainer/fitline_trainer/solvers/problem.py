"""Defines an optimizer's input: a subset of the rows, encoded in a basis, with its Gram matrix."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import PARAMETERS, TARGET, Batch
from fitline_trainer.design.subset import Subset, join, total_of
from fitline_trainer.solvers.gram import Gram, Hessian, Standardisation
from fitline_trainer.solvers.whitening import Whitening, whiten

Result = TypeVar("Result")
HELD_CELLS = 2_000_000  # Fewer encoded cells than this stay in memory between passes.


class Batches(Protocol):
    @property
    def rows(self) -> int: ...

    def total(self, work: Callable[[Batch], Result]) -> Result:
        """Adds up `work` over the rows, in one pass."""


class HeldBatch:
    """Serves passes from one batch in memory."""

    def __init__(self, batch: Batch, tick: Callable[[], None]) -> None:
        self.batch, self.rows, self._tick = batch, len(batch), tick

    def total(self, work: Callable[[Batch], Result]) -> Result:
        self._tick()
        with np.errstate(all="ignore"):
            return work(self.batch)


class Problem:
    """Encodes some rows in a basis, and caches their Gram matrix and its factors."""

    def __init__(self, subset: Subset, basis: Basis, gram: Gram | None = None) -> None:
        self.subset, self.basis, self.rows = subset, basis, subset.rows
        self._gram = gram

    @property
    def fits_in_memory(self) -> bool:
        return self.rows * self.basis.cells_in_row <= HELD_CELLS

    @cached_property
    def _held(self) -> HeldBatch | None:
        if not self.fits_in_memory:
            return None
        with np.errstate(all="ignore"):
            return HeldBatch(self.basis.encode(join(self.subset.total(lambda block: [block]))), self.subset.tick)

    def total(self, work: Callable[[Batch], Result]) -> Result:
        if self._held:
            return self._held.total(work)
        basis = self.basis
        return self.subset.total(lambda block: total_of(map(work, basis.batches(block))))

    def in_turn(self, shuffle: np.random.Generator | None) -> Iterator[Batch]:
        """Yields every row once. Rows too many to hold are shuffled part by part."""
        parts = len(self.subset.parts)
        blocks = self.subset.blocks(shuffle.permutation(parts) if shuffle else range(parts))
        for batch in [self._held.batch] if self._held else map(self.basis.encode, blocks):
            yield batch.take(shuffle.permutation(len(batch))) if shuffle else batch

    @cached_property
    def gram(self) -> Gram:
        gram = self._gram or self.total(Gram.of)
        if not np.isfinite(gram.squares).all():
            raise InputError("The data holds NaN, infinity, or values so large that their squares overflow.")
        return gram

    @cached_property
    def standard(self) -> Standardisation:
        return Standardisation.of(self.gram, self.basis.encoder.intercept, self.basis.product_noise)

    @cached_property
    def hessian(self) -> Hessian:
        return self.gram.hessian(self.standard)

    @cached_property
    def whitening(self) -> Whitening:
        return self._whiten(0.0)

    def whitening_with(self, l2: float) -> Whitening:
        return self._whiten(l2) if l2 else self.whitening

    def _whiten(self, l2: float) -> Whitening:
        distances = np.pad(self.basis.distances, (0, self.basis.encoder.size - len(self.basis.distances)))
        noise = np.finfo(float).eps * distances[self.standard.used] / self.standard.spread
        return whiten(self.hessian, l2, self._remeasure, noise)

    def _remeasure(self, directions: Floats) -> tuple[Floats, Floats]:
        mixes = np.insert(self.hessian.lift(directions), TARGET, 0.0, axis=0)

        def measure(batch: Batch) -> tuple[Floats, Floats]:
            along = batch.times(mixes)
            weighted = batch.weighted(along.T).T
            return batch.summed(weighted)[PARAMETERS], along.T @ weighted

        pushed, inner = self.total(measure)
        slopes = np.array([self.hessian.slope(column) for column in pushed.T]).T
        return slopes / self.gram.weight, inner / self.gram.weight
