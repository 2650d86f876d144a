"""Tries lists of terms on a sample of the rows. Every candidate is tuned by evidence and judged on folds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Keys, Mask
from fitline_models.core.comparison import Comparison
from fitline_models.model.terms.term import Term
from fitline_trainer.design.batch import FIRST_TERM
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.formula_terms import arranged
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import join
from fitline_trainer.selection.design import Design
from fitline_trainer.selection.smoothing import FREE, OFF, by_parameter, tune_strengths
from fitline_trainer.solvers.gram import Gram
from fitline_trainer.solvers.model_spec import SelectedTerms, reach_of
from fitline_trainer.validation.entities import Entity
from fitline_trainer.validation.splitters import Splitter

LEAST_GAIN = 0.002  # Of the residuals' variance. In a full sample, chance gives an idle pair up to half of that.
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
        weighted = replace(self.sample, weights=None if weights is None else self.weights)
        unions = [range(len(folds)), *self._tests.values()]
        self._design = Design(weighted, self._spans, unions, profile, intercept, pool)

    def reweighted(self, factors: Floats, target: Floats | None = None) -> "Trials":
        sample, profile = replace(self.sample, weights=self.weights * factors), self.profile
        if target is not None:
            sample = replace(sample, rows=replace(sample.rows, target=target))
            profile = replace(profile, target=replace(profile.target, centre=0.0, scale=1.0), log_target=None)
        return Trials(sample, self._splitter, profile, self._intercept, self._pool, self._tick, self._entity)

    def fit(self, free: Sequence[Term], groups: Mapping[Group, float], log: bool) -> TrialFit:
        """Fits and cross-validates some terms. `groups` come with the strength to start from, or NaN."""
        self._tick()
        design, scale = self._design, self._design.targets[log].target.scale
        terms = arranged(self.profile.features, [*free, *(term for group in groups for term in group)])
        place = {term.key: at for at, group in enumerate(groups) for term in group}
        columns, widths = design.columns(terms, log)
        group_of = np.array([place.get(term.key, FREE) for term in terms], int)
        members, whole = np.repeat(group_of, widths), design.grams[0].take(columns)
        repeats = np.array([self._entity.design_effect(group) for group in groups]) if self._entity else 1.0
        start = np.array(list(groups.values()), float)
        strengths, freedom = tune_strengths(whole, members, start, self._intercept, repeats)
        ridge = by_parameter(strengths, members, self._intercept)
        theta, *thetas = design.ridge_fits(columns, ridge)
        residuals = np.concatenate([design.residuals(at, columns, theta) for at in range(len(self._spans))]) * scale
        tested = zip(self._tests, thetas, strict=True)
        unseen = np.concatenate([design.residuals(at, columns, each) for at, each in tested]) * scale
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
        unexplained = float(np.mean(weights * np.square(residuals / scale))) or 1.0
        by_term = dict(zip(terms, by_parameter(strengths, group_of)[1:].tolist(), strict=True))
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
            int((ridge[1:] < OFF).sum()),
            {group: self._variance(whole, theta, members == at) / unexplained for at, group in enumerate(groups)},
        )

    def _variance(self, gram: Gram, theta: Floats, columns: Mask) -> float:
        """Returns the variance of what those columns add to the fit. With no intercept, it is taken about 0."""
        places, coefficients = FIRST_TERM + np.flatnonzero(columns), theta[1:][columns]
        square = coefficients @ gram.products[np.ix_(places, places)] @ coefficients / gram.weight
        return float(square - self._intercept * (gram.means[places] @ coefficients) ** 2)
