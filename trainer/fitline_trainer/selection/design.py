"""Grows a sample's design matrix as terms are tried. No column is made twice, and no two are multiplied twice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.term import Term
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import FIRST_TERM, ONE, TARGET, TERMS, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import Profile


class Design:
    """Holds the columns. The first are the target, 1 and the target's logarithm, each scaled as a `Basis` has it."""

    def __init__(self, blocks: Sequence[Block], profile: Profile, intercept: bool, pool: Pool) -> None:
        self._blocks, self._profile, self._intercept, self._pool = blocks, profile, intercept, pool
        self._places: dict[Term, Ints] = {}
        self._lots: list[list[Batch]] = [[] for _ in blocks]  # By block: columns, in the lots that they came in.
        self._products = [np.zeros((0, 0)) for _ in blocks]
        self.targets = [Basis.of(profile, (), intercept, log and bool(profile.log_target)) for log in (False, True)]
        for at, block in enumerate(blocks):
            plain, logged = (basis.encode(block).dense for basis in self.targets)
            self._append(at, Batch(np.column_stack([plain, logged[:, TARGET]]), None, block.weights))

    def columns(self, terms: Sequence[Term], log: bool) -> tuple[Ints, list[int]]:
        """Returns the places of [target, 1, terms], and each term's width. `terms` are in an encoder's order."""
        if fresh := [term for term in terms if term not in self._places]:
            basis, start = Basis.of(self._profile, fresh, self._intercept), len(self._products[0])
            self._places |= {term: np.arange(at.start, at.stop) + start for term, at in basis.encoder.columns.items()}

            def add(at: int) -> None:
                batch = basis.encode(self._blocks[at])
                self._append(at, replace(batch, dense=batch.dense[:, TERMS]))

            list(self._pool.map(add, range(len(self._blocks))))
        places = [self._places[term] for term in terms]
        return np.concatenate([[FIRST_TERM if log else TARGET, ONE], *places]), list(map(len, places))

    def _append(self, at: int, lot: Batch) -> None:
        """Adds columns to a block, with their cross-products. A sparse lot is made dense only for those."""
        self._lots[at].append(lot)
        weighted = lot.weighted((lot.dense if lot.sparse is None else lot.times(np.eye(lot.width))).T).T
        across = np.vstack([each.summed(weighted) for each in self._lots[at]])
        self._products[at] = np.block([[self._products[at], across[: len(self._products[at])]], [across.T]])

    def products(self, at: int, columns: Ints) -> Floats:
        """Returns one block's weighted cross-products."""
        return self._products[at].take(columns, axis=0).take(columns, axis=1)

    def residuals(self, at: int, columns: Ints, theta: Floats) -> Floats:
        mix, lots = np.zeros(len(self._products[at])), self._lots[at]
        mix[columns] = np.append(1.0, -theta)
        shares = np.split(mix, np.cumsum([lot.width for lot in lots[:-1]]))
        return np.asarray(np.sum([lot.times(share) for lot, share in zip(lots, shares, strict=True)], axis=0))
