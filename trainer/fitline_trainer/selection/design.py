"""Grows a sample's design matrix, and the Gram matrices of its folds, as terms are tried."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.term import Term
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import FIRST_TERM, ONE, PARAMETERS, TARGET, TERMS, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import Profile
from fitline_trainer.selection.smoothing import OFF, ridge_fit
from fitline_trainer.solvers.gram import Gram


class Design:
    """Holds every column that was tried, so that none is made twice and no two are multiplied twice.

    Its first columns are the target, 1 and the target's logarithm, each scaled as a `Basis` has it. `folds` are
    spans of the sample's rows, and `grams` has the Gram matrix of each of `unions`, which list folds by their places.
    """

    def __init__(
        self,
        sample: Block,
        folds: Sequence[slice],
        unions: Sequence[Sequence[int]],
        profile: Profile,
        intercept: bool,
        pool: Pool,
    ) -> None:
        self._sample, self._folds, self._unions = sample, folds, unions
        self._profile, self._intercept, self._pool = profile, intercept, pool
        self._places: dict[Term, Ints] = {}
        self._lots: list[list[Batch]] = [[] for _ in folds]  # By fold: columns, in the lots that they came in.
        sizes = (sum(folds[at].stop - folds[at].start for at in union) for union in unions)
        self.grams = [Gram(np.zeros((0, 0)), rows) for rows in sizes]
        self.targets = [Basis.of(profile, (), intercept, log and bool(profile.log_target)) for log in (False, True)]
        plain, logged = (basis.encode(sample).dense for basis in self.targets)
        self._append(Batch(np.column_stack([plain, logged[:, TARGET]]), None, sample.weights))

    @property
    def _width(self) -> int:
        return len(self.grams[0].products)

    def columns(self, terms: Sequence[Term], log: bool) -> tuple[Ints, list[int]]:
        """Returns the places of [target, 1, terms], and each term's width. `terms` are in an encoder's order."""
        if fresh := [term for term in terms if term not in self._places]:
            basis, start = Basis.of(self._profile, fresh, self._intercept), self._width
            self._places |= {term: np.arange(at.start, at.stop) + start for term, at in basis.encoder.columns.items()}
            batch = basis.encode(self._sample)
            self._append(replace(batch, dense=batch.dense[:, TERMS]))
        places = [self._places[term] for term in terms]
        return np.concatenate([[FIRST_TERM if log else TARGET, ONE], *places]), list(map(len, places))

    def _append(self, columns: Batch) -> None:
        """Adds a lot of columns to each fold, and their cross-products with all the columns to each Gram matrix."""
        width = self._width

        def multiply(at: int) -> Floats:
            self._lots[at].append(lot := columns.take(self._folds[at]))
            weighted = lot.weighted(lot.to_array().T).T
            return np.vstack([each.summed(weighted) for each in self._lots[at]])

        def extend(at: int) -> None:
            gram, across = self.grams[at], reduce(np.add, (by_fold[each] for each in self._unions[at]))
            self.grams[at] = Gram(np.block([[gram.products, across[:width]], [across.T]]), gram.rows)

        by_fold = list(self._pool.map(multiply, range(len(self._folds))))
        list(self._pool.map(extend, range(len(self.grams))))

    def ridge_fits(self, columns: Ints, ridge: Floats) -> list[Floats]:
        """Returns the parameters of these columns that fit each union of folds."""
        strengths, parameters = np.full(self._width - ONE, OFF), columns[PARAMETERS] - ONE
        strengths[parameters] = ridge
        return list(self._pool.map(lambda gram: ridge_fit(gram, strengths, columns[TARGET])[parameters], self.grams))

    def residuals(self, at: int, columns: Ints, theta: Floats) -> Floats:
        """Returns one fold's residuals, under the parameters of these columns."""
        mix, lots = np.zeros(self._width), self._lots[at]
        mix[columns] = np.append(1.0, -theta)
        shares = np.split(mix, np.cumsum([lot.width for lot in lots[:-1]]))
        return np.asarray(np.sum([lot.times(share) for lot, share in zip(lots, shares, strict=True)], axis=0))
