"""Settles the options that are `auto`, by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.arrays import Floats, Ints, Mask
from fitline_models.version.holdout import draws
from fitline_models.version.recipe import Recipe
from fitline_trainer.data.basis import Basis
from fitline_trainer.data.dataset import Block
from fitline_trainer.data.profile import Profile
from fitline_trainer.data.subset import Subset, total_of
from fitline_trainer.data.term_limit import MAX_TERMS, check_polynomial, check_terms
from fitline_trainer.descent.auto import solve_roughly
from fitline_trainer.descent.huber import bend_at
from fitline_trainer.descent.losses import Huber, Loss, Squared
from fitline_trainer.descent.objective import Objective
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.smooth import loss_sums
from fitline_trainer.descent.summary import Summary
from fitline_trainer.selection.named import recipe_terms

HIGHEST_DEGREE = 10
_PATIENCE = 4  # A search ends after this many candidates in a row that are clearly no better.


@dataclass(frozen=True)
class Choice:
    """A recipe's model options, with nothing left to `auto`. Penalties are in the target's own units."""

    degree: int
    objective: Objective


def basis_for(profile: Profile, recipe: Recipe, degree: int) -> Basis:
    terms = recipe_terms(profile.features, recipe, degree)
    return Basis.of(profile, terms, not recipe.no_intercept, recipe.log_target)


def outnumbers_rows(profile: Profile, recipe: Recipe, rows: int) -> bool:
    """Whether a fit would have more parameters than rows, and no penalty to choose among its perfect answers.

    Refuses a model that is past the limit of terms.
    """
    degree = 1 if recipe.degree == "auto" else recipe.degree
    check_polynomial(profile.features, degree, recipe.interactions)
    check_terms(encoder := basis_for(profile, recipe, degree).encoder)
    constants = sum(each.low == each.high and (1 if each.binary else degree) for each in encoder.numbers)
    unpenalised = recipe.optimizer == "auto" and not recipe.l1 and not recipe.l2
    return unpenalised and encoder.size - constants + encoder.intercept > rows


def choose(subset: Subset, profile: Profile, recipe: Recipe) -> Choice:
    l1, l2 = (0.0 if each == "auto" else each for each in (recipe.l1, recipe.l2))
    objective = Objective(recipe.loss, recipe.quantile, l1, l2)
    if "auto" not in (recipe.degree, recipe.l1, recipe.l2):
        return Choice(int(recipe.degree), objective)

    tried: list[tuple[Choice, Floats]] = []
    judge = None
    for degree in range(1, HIGHEST_DEGREE + 1) if recipe.degree == "auto" else [recipe.degree]:
        basis = basis_for(profile, recipe, degree)
        if tried and (not basis.encoder.numbers or basis.encoder.size > min(MAX_TERMS, 0.7 * subset.rows)):
            break
        folds = _Folds(subset, basis, objective.for_target_over(basis.target.scale), recipe.seed, judge)
        best, losses = min(folds.search(recipe), key=lambda each: each[1].mean())
        tried.append((Choice(degree, best.for_target_over(1 / basis.target.scale)), losses))
        judge = folds.judge
        if len(tried) - _simplest(tried) > _PATIENCE:
            break
    return tried[_simplest(tried)][0]


def _simplest(tried: list[tuple[Choice, Floats]]) -> int:
    """The first whose loss is within one standard error of the best, or within rounding of it."""
    best = min((losses for _, losses in tried), key=np.mean)
    error = best.std(ddof=1) / np.sqrt(len(best)) if len(best) > 1 else 0.0
    return next(index for index, (_, losses) in enumerate(tried) if losses.mean() <= best.mean() + error + 1e-14)


def _fold_of(count: int, seed: int, block: Block) -> Ints:
    return (draws(block.keys, seed, "fold") * count).astype(np.int64)


def _on_side(count: int, seed: int, fold: int, inside: bool, block: Block) -> Mask:
    return np.asarray((_fold_of(count, seed, block) == fold) == inside)


def _summaries(count: int, seed: int, basis: Basis, block: Block) -> tuple[Summary | None, ...]:
    folds = _fold_of(count, seed, block)
    parts = (block.take(np.flatnonzero(folds == fold)) for fold in range(count))
    return tuple(total_of(map(Summary.of, basis.batches(each))) if len(each.rows) else None for each in parts)


class _Folds:
    """One pass summarises every fold. For squared loss, no candidate then needs the rows again."""

    def __init__(self, subset: Subset, basis: Basis, objective: Objective, seed: int, judge: Loss | None) -> None:
        count = 10 if subset.rows < 500 and objective.loss == "squared" else 5
        summaries = subset.total(partial(_summaries, count, seed, basis))
        filled = {fold: summary for fold, summary in enumerate(summaries) if summary}

        def side(fold: int, inside: bool) -> Problem:
            summary = total_of(each for other, each in filled.items() if (other == fold) == inside)
            return Problem(subset.where(partial(_on_side, count, seed, fold, inside), summary.rows), basis, summary)

        self._objective, self._tick = objective, subset.tick
        self._whole = whole = Problem(subset, basis, total_of(filled.values()))
        self._pairs = [(side(fold, False), side(fold, True)) for fold in filled if len(filled) > 1] or [(whole, whole)]
        # Every candidate is scored by one loss, so Huber's bend is fixed for scoring.
        if judge is None and objective.loss == "huber":
            judge = Huber(bend_at(whole, solve_roughly(whole, objective, None)))
        self.judge: Loss = judge or objective.pinball or Squared()

    def search(self, recipe: Recipe) -> Iterator[tuple[Objective, Floats]]:
        """Candidates with their loss on each fold."""
        fine = recipe.loss == "squared"
        l1s, l2s = np.array([self._objective.l1]), np.array([self._objective.l2])
        if recipe.l1 == "auto":
            l1s = self._l1_that_drops_everything() * np.logspace(0, -5, 41 if fine else 16)
        if recipe.l2 == "auto":
            unit = 1.0 if self._objective.pinball is None else 1 / (self._target_spread() or 1.0)
            l2s = unit * np.logspace(2, -6, 5 if recipe.l1 == "auto" else 41 if fine else 17)
        if recipe.l1 != "auto":
            yield from self._path([replace(self._objective, l2=float(l2)) for l2 in l2s])
            return
        for l2 in l2s:
            yield from self._path([replace(self._objective, l1=float(l1), l2=float(l2)) for l1 in l1s])

    def _path(self, candidates: list[Objective]) -> Iterator[tuple[Objective, Floats]]:
        """From strong penalties to weak, each fit starting where the last one ended."""
        thetas: list[Floats | None] = [None] * len(self._pairs)
        best, worse = np.inf, 0
        for objective in candidates:
            losses = np.empty(len(self._pairs))
            for index, (fitted, scored) in enumerate(self._pairs):
                theta = thetas[index] = solve_roughly(fitted, objective, thetas[index])
                losses[index] = self._loss(scored, theta) * len(self._pairs) / self._whole.summary.weight
                self._tick()
            yield objective, losses
            best, worse = min(best, losses.mean()), worse + 1 if losses.mean() > 1.02 * best else 0
            if worse > _PATIENCE:
                return

    def _loss(self, scored: Problem, theta: Floats) -> float:
        if self.judge == Squared():
            return scored.summary.mean_square(theta) * scored.summary.weight / 2
        return scored.total(partial(loss_sums, self.judge, theta))[0]

    def _target_spread(self) -> float:
        return float(np.sqrt(self._whole.summary.covariance[0, 0]))

    def _l1_that_drops_everything(self) -> float:
        whole = self._whole
        if self._objective.pinball:
            return max(self._objective.pinball.above, self._objective.pinball.below)
        return float(np.abs(whole.hessian.slope(whole.summary.moments[1:, 0])).max(initial=0.0)) or 1.0
