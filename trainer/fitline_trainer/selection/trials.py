"""Tries lists of terms on a sample of the rows. Every candidate is tuned by evidence and judged on folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.families.huber import BEND_IN_MEDIANS
from fitline_models.model.holdout import draws
from fitline_models.model.terms.term import Term
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.formula_terms import arranged
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import join, total_of
from fitline_trainer.selection.design import Design
from fitline_trainer.selection.smoothing import FREE, OFF, CentredGram, by_column, tune_strengths
from fitline_trainer.solvers.model_spec import SelectedTerms, reach_of

FOLDS = 5
Group = tuple[Term, ...]  # Terms that share one ridge strength.


@dataclass(frozen=True)
class Folds:
    """Blocks of rows, and for each block that is scored, the blocks that are fitted to predict it."""

    blocks: Sequence[Block]
    tests: Mapping[int, Sequence[int]]
    in_time: bool = False

    @staticmethod
    def at_random(sample: Block, seed: int) -> "Folds":
        folds = (draws(sample.keys, seed, "fold") * FOLDS).astype(int)
        blocks = [sample.take(np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
        places = range(len(blocks))
        return Folds(blocks, {at: [other for other in places if other != at] or [at] for at in places})

    @staticmethod
    def rolling(sample: Block, dates: Floats, origins: Sequence[float]) -> "Folds":
        """Each stretch after an origin is predicted from all the rows before it."""
        stretches = np.searchsorted(origins, dates, side="right")
        blocks = [sample.take(np.flatnonzero(stretches == each)) for each in np.unique(stretches)]
        return Folds(blocks, {at: range(at) for at in range(1, len(blocks))} or {0: [0]}, in_time=True)


@dataclass(frozen=True, eq=False)
class Candidate:
    free: tuple[Term, ...]
    strengths: Mapping[Group, float]  # Of the groups that stay on.
    log: bool
    residuals: Floats  # Of the fit to all the rows, on its own scale.
    fitted: Floats  # That fit's predictions, in the target's units.
    misses: Floats  # Of the scored rows, in the target's units, each by the fit that did not see it.
    weights: Floats  # Of those rows, with a mean of 1.
    chosen: SelectedTerms
    size: int
    shares: Mapping[Group, float]  # The variance of what each group adds to the fit, over that of the residuals.

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.weights * self.misses**2)))

    @property
    def mae(self) -> float:
        return float(np.mean(self.weights * np.abs(self.misses)))

    @property
    def error(self) -> float:
        """Between the RMSE and that with the worst hundredth cut down: a wild row counts, but does not decide alone."""
        squares = self.weights * self.misses**2
        return float(np.sqrt(self.rmse * np.sqrt(np.minimum(squares, np.quantile(squares, 0.99)).mean())))

    @property
    def doubt(self) -> float:
        """The standard error of its mean squared miss."""
        return float(np.std(self.weights * self.misses**2) / np.sqrt(len(self.misses)))

    @cached_property
    def features(self) -> set[int]:
        return {at for term in self.chosen.strengths for at in term.features}

    def lead_over(self, other: "Candidate") -> float:
        """How many standard errors smaller its misses are. By their size, so that no few rows decide."""
        gains = self.weights * (np.abs(other.misses) - np.abs(self.misses))
        return float(gains.mean() / gains.std() * np.sqrt(len(gains))) if gains.std() else 0.0


class Trials:
    def __init__(self, folds: Folds, profile: Profile, intercept: bool, pool: Pool, tick: Callable[[], None]) -> None:
        self._tick = tick
        self.profile, self._folds, self._intercept, self._pool = profile, folds, intercept, pool
        self.sample = join(list(folds.blocks))
        weights = self.sample.weights
        self.weights = np.ones(len(self.sample.rows)) if weights is None else weights / weights.mean()
        ends = np.cumsum([len(block.rows) for block in folds.blocks])
        self._spans = [slice(end - len(block.rows), end) for end, block in zip(ends, folds.blocks, strict=True)]
        self._design = Design(folds.blocks if weights is None else self._weighted(1.0), profile, intercept, pool)

    def _weighted(self, factors: Floats | float) -> list[Block]:
        return [replace(self.sample, weights=self.weights * factors).take(span) for span in self._spans]

    def reweighted(self, factors: Floats, target: Floats | None = None) -> "Trials":
        blocks, profile = self._weighted(factors), self.profile
        if target is not None:
            rows = (replace(block.rows, target=target[span]) for block, span in zip(blocks, self._spans, strict=True))
            blocks = [replace(block, rows=each) for block, each in zip(blocks, rows, strict=True)]
            profile = replace(profile, target=replace(profile.target, centre=0.0, scale=1.0), log_target=None)
        return Trials(replace(self._folds, blocks=blocks), profile, self._intercept, self._pool, self._tick)

    def resisting(self, fit: Candidate) -> "Trials":
        """With Huber's weights: a row far from that fit pulls no harder than one at the bend."""
        sizes = np.abs(fit.residuals)
        bend = max(BEND_IN_MEDIANS * float(np.median(sizes)), 1e-6 * float(sizes.max())) or 1.0
        return self.reweighted(bend / np.maximum(sizes, bend))

    def fit(self, free: Sequence[Term], groups: Mapping[Group, float], log: bool) -> Candidate:
        """`groups` come with the strength to start from, or NaN."""
        self._tick()
        design, tests = self._design, self._folds.tests
        terms = arranged(self.profile.features, [*free, *(term for group in groups for term in group)])
        place = {term.key: at for at, group in enumerate(groups) for term in group}
        columns, widths = design.columns(terms, log)
        members: Ints = np.repeat([place.get(term.key, FREE) for term in terms], widths).astype(int)
        blocks = range(len(self._spans))
        whole = CentredGram.of(total := total_of(design.products(at, columns) for at in blocks), self._intercept)
        strengths, freedom = tune_strengths(whole, len(self.weights), members, np.array(list(groups.values()), float))
        ridge, scale = by_column(strengths, members), design.targets[log].target.scale

        def left_out(at: int) -> Floats:
            others = (design.products(other, columns) for other in blocks if other not in tests[at])
            gram = CentredGram.of(reduce(np.subtract, others, total), self._intercept)
            return design.residuals(at, columns, gram.parameters(ridge))

        theta = whole.parameters(ridge)
        residuals = np.concatenate([design.residuals(at, columns, theta) for at in blocks]) * scale
        unseen = np.concatenate(list(self._pool.map(left_out, list(tests)))) * scale
        scored = np.r_[tuple(self._spans[at] for at in self._folds.tests)]
        target, weights = self.sample.target, self.weights
        with np.errstate(over="ignore", invalid="ignore"):
            fitted, predicted = target - residuals, target[scored] - unseen
            if log:
                fitted, predicted = target * np.exp(-residuals), target[scored] * np.exp(-unseen)
                mean_factor = (weights @ target) / (weights @ fitted)
                fitted, predicted = fitted * mean_factor, predicted * mean_factor
            if groups and not self._folds.in_time:  # Unbounded, one mistyped row would rule out the pairs.
                predicted = predicted.clip(*reach_of(target.min(), target.max()))
            misses = np.nan_to_num((target[scored] - predicted) / self.profile.target.scale, nan=1e50).clip(-1e50, 1e50)
        unexplained = float(weights @ np.square(residuals / scale)) or 1.0
        by_term = {term: float(by_column(strengths, np.array(place.get(term.key, FREE)))) for term in terms}
        return Candidate(
            tuple(free),
            {group: strength for group, strength in zip(groups, strengths.tolist(), strict=True) if strength < OFF},
            log,
            residuals,
            fitted,
            misses,
            weights[scored] / weights[scored].mean(),
            SelectedTerms({term: strength for term, strength in by_term.items() if strength < OFF}, log, freedom),
            int((ridge < OFF).sum()),
            {group: whole.explained(theta, members == at) / unexplained for at, group in enumerate(groups)},
        )
