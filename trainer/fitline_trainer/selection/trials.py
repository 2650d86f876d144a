"""Tries lists of terms on a sample of the rows. Every candidate is tuned by evidence and judged on folds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fitline_models.core.arrays import CELLS_IN_CACHE, Floats, Ints, Keys
from fitline_models.core.comparison import Comparison
from fitline_models.model.terms.term import Term
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import FIRST_TERM, ONE, TARGET, TERMS, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.formula_terms import arranged
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import join
from fitline_trainer.selection.smoothing import FREE, OFF, CentredGram, by_column, tune_strengths
from fitline_trainer.solvers.model_spec import SelectedTerms, reach_of
from fitline_trainer.validation.entities import Entity
from fitline_trainer.validation.splitters import Splitter

FOLDS = 5
TRIFLE = 0.002  # Of the residuals' variance. In a full sample, chance gives an idle pair up to half of that.
Group = tuple[Term, ...]  # Terms that share one ridge strength.


def error_of(misses: Floats, weights: Floats) -> float:
    """Returns the geometric mean of the RMSE and of the RMSE winsorised at 99%, so that no wild row decides alone."""
    squares = weights * misses**2
    return float(np.sqrt(np.sqrt(squares.mean()) * np.sqrt(np.minimum(squares, np.quantile(squares, 0.99)).mean())))


@dataclass(frozen=True, eq=False)
class TrialFit:
    free: tuple[Term, ...]
    strengths: Mapping[Group, float]  # Of the groups that stay on.
    log: bool
    residuals: Floats  # Of the fit to all the rows, on its own scale.
    fitted: Floats  # That fit's predictions, in the target's units.
    misses: Floats  # Of the scored rows, in the target's units, each by the fit that did not see it.
    weights: Floats  # Of those rows, with a mean of 1.
    clusters: Keys | None  # Of those rows.
    chosen: SelectedTerms
    size: int
    shares: Mapping[Group, float]  # The variance of what each group adds to the fit, over that of the residuals.

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.weights * self.misses**2)))

    @property
    def error(self) -> float:
        return error_of(self.misses, self.weights)

    @property
    def mse_standard_error(self) -> float:
        """Returns the standard error of its mean squared error."""
        return float(np.std(self.weights * self.misses**2) / np.sqrt(len(self.misses)))

    def strongest(self, features: Iterable[int]) -> list[int]:
        """Sorts features by how much their terms add to the fit. One with a free term comes first."""
        shares = defaultdict(float, {at: np.inf for term in self.free for at in term.features})
        for group in self.strengths:
            for at in {at for term in group for at in term.features}:
                shares[at] += self.shares[group]
        return sorted(features, key=lambda at: -shares[at])

    def without(self, idle: Set[Group]) -> "TrialFit":
        """Leaves out groups that add so little that the other figures stand."""
        keys = {term.key for group in idle for term in group}
        terms = {term: strength for term, strength in self.chosen.strengths.items() if term.key not in keys}
        groups = {group: strength for group, strength in self.strengths.items() if group not in idle}
        return replace(self, strengths=groups, chosen=replace(self.chosen, strengths=terms))

    def against(self, other: "TrialFit") -> Comparison:
        """Tests whether its misses are larger than the other's. They count by size, so that no few rows decide."""
        return Comparison.paired(np.abs(self.misses), np.abs(other.misses), self.weights, self.clusters)


class Design:
    """Grows a sample's design matrix as terms are tried. No column is made twice, and no two are multiplied twice.

    Its first columns are the target, 1 and the target's logarithm, each scaled as a `Basis` has it.
    """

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

    def products(self, blocks: Iterable[int], columns: Ints) -> Floats:
        """Returns the weighted cross-products of these blocks' rows. A few columns at a time stay in the cache."""
        total, step = np.zeros((len(columns), len(columns))), 1 + CELLS_IN_CACHE // (4 * len(columns))
        for at, start in product(blocks, range(0, len(columns), step)):
            total[start : start + step] += self._products[at][columns[start : start + step]].take(columns, axis=1)
        return total

    def residuals(self, at: int, columns: Ints, theta: Floats) -> Floats:
        mix, lots = np.zeros(len(self._products[at])), self._lots[at]
        mix[columns] = np.append(1.0, -theta)
        shares = np.split(mix, np.cumsum([lot.width for lot in lots[:-1]]))
        return np.asarray(np.sum([lot.times(share) for lot, share in zip(lots, shares, strict=True)], axis=0))


class Trials:
    """Fits and cross-validates lists of terms on one sample, whose columns they share."""

    def __init__(
        self,
        sample: Block,
        splitter: Splitter,
        profile: Profile,
        intercept: bool,
        pool: Pool,
        tick: Callable[[], None],
        entity: Entity | None = None,
    ) -> None:
        self._tick, self._entity = tick, entity
        self.profile, self._splitter, self._intercept, self._pool = profile, splitter, intercept, pool
        folds = [fold for fold in splitter.partition(sample) if len(fold.rows)]
        self.sample, self._tests = join(folds), splitter.training_folds(range(len(folds)))
        weights = self.sample.weights
        self.weights = np.ones(len(self.sample.rows)) if weights is None else weights / weights.mean()
        ends = np.cumsum([len(fold.rows) for fold in folds])
        self._spans = [slice(end - len(fold.rows), end) for end, fold in zip(ends, folds, strict=True)]
        folds = list(map(replace(self.sample, weights=None if weights is None else self.weights).take, self._spans))
        self._design = Design(folds, profile, intercept, pool)

    def reweighted(self, factors: Floats, target: Floats | None = None) -> "Trials":
        sample, profile = replace(self.sample, weights=self.weights * factors), self.profile
        if target is not None:
            sample = replace(sample, rows=replace(sample.rows, target=target))
            profile = replace(profile, target=replace(profile.target, centre=0.0, scale=1.0), log_target=None)
        return Trials(sample, self._splitter, profile, self._intercept, self._pool, self._tick, self._entity)

    def fit(self, free: Sequence[Term], groups: Mapping[Group, float], log: bool) -> TrialFit:
        """Fits and cross-validates some terms. `groups` come with the strength to start from, or NaN."""
        self._tick()
        design, tests = self._design, self._tests
        terms = arranged(self.profile.features, [*free, *(term for group in groups for term in group)])
        place = {term.key: at for at, group in enumerate(groups) for term in group}
        columns, widths = design.columns(terms, log)
        members: Ints = np.repeat([place.get(term.key, FREE) for term in terms], widths).astype(int)
        blocks = range(len(self._spans))
        whole = CentredGram.of(design.products(blocks, columns), self._intercept)
        repeats = np.array([self._entity.design_effect(group) for group in groups]) if self._entity else 1.0
        start = np.array(list(groups.values()), float)
        strengths, freedom = tune_strengths(whole, len(self.weights), members, start, repeats)
        ridge, scale = by_column(strengths, members), design.targets[log].target.scale
        kept = columns[np.append([True, True], ridge < OFF)]
        total = design.products(blocks, kept)

        def left_out(at: int) -> Floats:
            others = design.products((other for other in blocks if other not in tests[at]), kept)
            gram = CentredGram.of(np.subtract(total, others, out=others), self._intercept)
            return design.residuals(at, kept, gram.parameters(ridge[ridge < OFF]))

        theta = whole.parameters(ridge)
        residuals = np.concatenate([design.residuals(at, columns, theta) for at in blocks]) * scale
        unseen = np.concatenate(list(self._pool.map(left_out, list(tests)))) * scale
        scored = np.r_[tuple(self._spans[at] for at in self._tests)]
        target, weights = self.sample.target, self.weights
        with np.errstate(over="ignore", invalid="ignore"):
            fitted, predicted = target - residuals, target[scored] - unseen
            if log:
                fitted, predicted = target * np.exp(-residuals), target[scored] * np.exp(-unseen)
                mean_factor = (weights @ target) / (weights @ fitted)
                fitted, predicted = fitted * mean_factor, predicted * mean_factor
            if groups and not self._splitter.forward:  # Unbounded, one mistyped row would rule out the pairs.
                predicted = predicted.clip(*reach_of(target.min(), target.max()))
            misses = np.nan_to_num((target[scored] - predicted) / self.profile.target.scale, nan=1e50).clip(-1e50, 1e50)
        unexplained = float(weights @ np.square(residuals / scale)) or 1.0
        by_term = {term: float(by_column(strengths, np.array(place.get(term.key, FREE)))) for term in terms}
        return TrialFit(
            tuple(free),
            {group: strength for group, strength in zip(groups, strengths.tolist(), strict=True) if strength < OFF},
            log,
            residuals,
            fitted,
            misses,
            weights[scored] / weights[scored].mean(),
            None if self.sample.clusters is None else self.sample.clusters[scored],
            SelectedTerms({term: strength for term, strength in by_term.items() if strength < OFF}, log, freedom),
            int((ridge < OFF).sum()),
            {group: whole.explained(theta, members == at) / unexplained for at, group in enumerate(groups)},
        )
