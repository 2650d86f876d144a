"""Splits rows into random or grouped folds, a holdout of random or latest rows, or rolling origins.

Each puts the rows in some order and cuts it into folds. A row's fold depends on that row alone, so any part of a
table can be split by itself, on any machine.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.model.holdout import Holdout, SeenRows, digests, draws, row_keys
from fitline_models.model.terms.features import Column
from fitline_trainer.design.dataset import Block, Dataset, TimeIndex
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.quantiles import Values, quantile

FOLDS = 4
SAMPLE_ROWS = 5_000  # Enough to estimate a share of the rows, or a quantile of their errors.
MOST_REMEMBERED = 50_000  # Four bytes each.


@dataclass(frozen=True)
class Split:
    train: Subset
    test: Subset


@dataclass(frozen=True)
class Splitter:
    """Puts a row in fold k if k of the `cuts` are at or below its `order`."""

    order: Callable[[Block], Floats | Mask]
    cuts: tuple[float, ...]
    forward: bool  # Whether a fold is predicted from the folds before it, and not from all the others.

    @property
    def count(self) -> int:
        return len(self.cuts) + 1

    def folds(self, block: Block) -> Ints:
        return np.asarray((self.order(block) >= np.array(self.cuts)[:, None]).sum(axis=0, dtype=np.int8))

    def partition(self, block: Block) -> list[Block]:
        """Returns the rows of each fold. Some folds may be empty."""
        folds = self.folds(block)
        return [block.take(np.flatnonzero(folds == fold)) for fold in range(self.count)]

    def training_folds(self, filled: Sequence[int]) -> dict[int, list[int]]:
        """Maps each test fold to those that predict it, among the folds that have rows. A lone one predicts itself."""
        plan = {test: [at for at in filled if at < test or (at > test and not self.forward)] for test in filled}
        return {test: train for test, train in plan.items() if train} or {filled[0]: [filled[0]]}

    def select(self, rows: Subset, folds: Sequence[int], count: int) -> Subset:
        """Returns the rows of these folds, which are known to be `count`."""
        return rows.where(partial(self._among, folds), count)

    def split(self, rows: Subset) -> Iterator[Split]:
        """Yields the training and test rows for each test fold, and nothing if all the rows fall in one."""
        sizes = rows.total(self._sizes)
        for test, train in self.training_folds(np.flatnonzero(sizes).tolist()).items():
            if test not in train:
                trained, tested = (self.select(rows, side, int(sizes[side].sum())) for side in (train, [test]))
                yield Split(trained, tested)

    def _among(self, folds: Sequence[int], block: Block) -> Mask:
        return np.isin(np.arange(self.count), folds).take(self.folds(block))

    def _sizes(self, block: Block) -> Ints:
        return np.bincount(self.folds(block), minlength=self.count)


def k_fold(rows: Subset, count: int, seed: int) -> Splitter:
    """Returns random folds of about equal size. Rows of one cluster stay together."""
    order = partial(_lots, seed, "fold")
    return Splitter(order, _cuts(rows, order, np.arange(1, count) / count), forward=False)


def rolling(time_index: TimeIndex) -> Splitter:
    """Returns folds that each begin at a forecast origin, and are predicted from all the rows before it."""
    return Splitter(partial(_dates, time_index), time_index.origins, forward=True)


def holding_out(holdout: Holdout) -> Splitter:
    """Returns the one split that a stored holdout describes."""
    return Splitter(partial(is_held_out, holdout), (0.5,), forward=True)


def is_held_out(holdout: Holdout, block: Block) -> Mask:
    return holdout.holds(block.rows, block.units, block.positions)


def random_holdout(rows: Subset, share: float, seed: int) -> Holdout:
    """Holds out this share of the rows at random. Rows of one cluster stay together."""
    (cut,) = _cuts(rows, partial(_lots, seed, "split"), np.array([share]))
    return Holdout("cluster" if is_clustered(rows) else "hash", cut, seed)


def latest_holdout(rows: Subset, share: float, date_index: int | None) -> Holdout:
    """Holds out the latest rows by the date at this place among the numbers, or with none the table's last rows."""
    earlier = rows.rows - round(share * rows.rows)
    if date_index is None:
        return Holdout("position", float(earlier))
    cut = quantile(rows.total, rows.rows, partial(_known_dates, date_index), (earlier + 0.5) / rows.rows)
    return Holdout("date", cut, date_index=date_index)


def _cuts(rows: Subset, order: Callable[[Block], Floats], shares: Floats) -> tuple[float, ...]:
    """Returns where to cut random lots so that these shares of the rows lie below.

    Clusters may be few or unequal, so their cuts move to the nearest boundary that leaves some on either side.
    """
    if is_clustered(rows):
        lots, sizes = np.unique(order(rows.sample(SAMPLE_ROWS)), return_counts=True)
        if len(lots) > 1:
            below = np.cumsum(sizes[:-1]) / sizes.sum()
            shares = np.unique(lots[1:][np.abs(below - shares[:, None]).argmin(axis=1)])
    return tuple(shares.tolist())


def is_clustered(rows: Subset) -> bool:
    return rows.parts[0].load().clusters is not None


def _lots(seed: int, purpose: str, block: Block) -> Floats:
    return draws(block.units, seed, purpose)


def _dates(time_index: TimeIndex, block: Block) -> Floats:
    return time_index.dates(block.rows)


def _known_dates(index: int, block: Block) -> Values:
    return np.fmax(block.rows.numbers[:, index], -1e9), None  # A missing date is never the latest.


def with_seen_rows(holdout: Holdout, dataset: Dataset, everything: Subset) -> Holdout:
    """Returns the holdout as a version stores it, for `Holdout.unseen`."""
    if holdout.by != "hash" or dataset.keyed_by_features:
        return holdout
    share = min(1.0, MOST_REMEMBERED / everything.rows)
    fitted, held_out = map(np.concatenate, everything.total(partial(_sides, holdout, dataset.features, share)))
    # With few features, rows repeat by chance. Calling all their twins seen would leave only the unusual ones.
    return replace(holdout, seen=SeenRows(share, np.setdiff1d(fitted, held_out)))


def _sides(holdout: Holdout, features: Sequence[Column], share: float, block: Block) -> tuple[list[Ints], list[Ints]]:
    found = digests(row_keys(features, block.rows), share)
    held = is_held_out(holdout, block)
    return [np.unique(found[~held & (found >= 0)])], [np.unique(found[held & (found >= 0)])]
