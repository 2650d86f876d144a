"""Chooses random effects: the target's scale beside them, whole numbers as levels, and products with other features.

Levels need many more rows than curves do, so this works on a larger sample than the trials. Every row is judged by
the effects that the other rows give its levels, which is leave-one-out cross-validation in closed form.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import nan, prod
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.comparison import ADVISE, Comparison
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.entries import Entries
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.features import Feature, has_many_levels
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.formula_terms import one_column_a_slot
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.design.table_columns import TableColumns
from fitline_trainer.selection.terms import Selector, open_scales
from fitline_trainer.selection.trials import LEAST_GAIN, TrialFit, error_of
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.random_effects import left_out_variance
from fitline_trainer.solvers.result import FitResult, fit_spec

LEVEL_ROWS = 200_000  # The size of the sample.
_MOST_CELLS = 1_000_000  # In one term's table.
_MOST_TERMS = 6
_MOST_SIDES = 24
_STRENGTHS = np.geomspace(0.5, 512, 11)  # In rows. A first look tries only every fourth.


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Holds a fit's leave-one-out residuals: each row's, had it been left out of its levels' effects."""

    result: FitResult
    block: Block  # Its offsets include those effects.
    residuals: Floats  # Of the working response.
    weights: Floats  # The working weights, with a mean of 1.

    @staticmethod
    def of(rows: Subset, profile: Profile, spec: ModelSpec, recipe: Recipe) -> "LeftOut":
        result = fit_spec(Problem(rows, spec.basis(profile, recipe)), spec, recipe)
        basis, (block,) = result.problem.basis, result.problem.subset.total(lambda block: [block])
        target, offset = basis.fitted_target(block), 0.0 if block.offset is None else block.offset
        linear = basis.model(result.solution.theta).sum_of_terms(block.rows) + offset
        working = spec.objective.function.scaled_to(target - linear).working(target, linear)
        residuals, weights = working.response - linear, working.weights * block.row_weights
        weights /= weights.mean()
        if effects := result.effects:
            encoder, posterior = effects.encoder, effects.posterior
            columns = TableColumns(encoder, encoder.terms).by_column(*_read(encoder, block))
            variance = left_out_variance(columns, weights, posterior.information, posterior.by_level(encoder))
            pull = residuals * weights * variance
            block, residuals = replace(block, offset=offset - pull), residuals + pull
        return LeftOut(result, block, residuals, weights)

    @property
    def error(self) -> float:
        """Returns the error in the target's own units, by which the two scales are compared."""
        basis, block, weights = self.result.problem.basis, self.block, self.block.row_weights
        predicted = basis.fitted_target(block) - self.residuals
        if basis.log_target:
            predicted = np.exp(predicted) * (weights @ block.target) / (weights @ np.exp(predicted))
        return error_of(block.target - predicted, weights)


def beside_levels(rows: Subset, profile: Profile, spec: ModelSpec, recipe: Recipe) -> tuple[Subset, bool]:
    """Returns the rows with their levels' effects as an offset, and whether those add up best on the log scale."""
    recipes = [replace(recipe, log_target=log) for log in open_scales(profile, recipe)]
    best = min((LeftOut.of(rows, profile, spec, each) for each in recipes), key=lambda fit: fit.error)
    return rows.holding(best.block), best.result.problem.basis.log_target


def random_terms_for(
    rows: Callable[[], Subset], spec: ModelSpec, recipe: Recipe, selector: Selector, best: TrialFit
) -> dict[Term, float]:
    """Returns the random terms with their strengths, once those that help the `best` fixed terms have joined them.

    A feature that must keep one direction takes no part.
    """
    trials, curves, features = selector.trials, selector.curves, selector.trials.profile.features
    free = [at for at in range(len(features)) if not selector.is_held(at)]
    on_trials = _ForwardSearch(features, trials.sample, best.residuals, trials.weights)
    wholes = [each for at in free if (each := curves.integers(at)) and each.high - each.low < _MOST_CELLS]
    wide: list[AnyFactor] = [each for each in wholes if on_trials.best(Term.of(each), rough=True).is_clear]
    wide += [Levels(at) for at in free if has_many_levels(features[at])]
    if not wide:
        return {}
    fit = LeftOut.of(rows(), trials.profile, spec, recipe)
    known = fit.result.effects
    learnt = dict(zip(known.encoder.terms, known.posterior.strengths, strict=True)) if known else {}
    strongest = best.strongest(free)[:_MOST_SIDES]
    sides = dict.fromkeys([*wide, *(one_column_a_slot(curves.side(at)) for at in strongest)])
    pairs = (Term.of(*pair) for pair in product(wide, sides) if pair[0].feature != pair[1].feature)
    fresh = {term.key: term for term in [*map(Term.of, wide), *pairs]}
    for term in learnt:
        fresh.pop(term.key, None)
    most = min(_MOST_CELLS, 10 * len(fit.block.rows))
    small = (term for term in fresh.values() if len(term.factors) == 1 or _cells(features, term) <= most)
    terms = learnt | dict(_ForwardSearch(features, fit.block, fit.residuals, fit.weights).forward(list(small)))
    # The diagonal that strengths are learnt from would count twice what two terms of one feature share.
    used = [at for term in terms for at in term.features]
    return {term: each if any(used.count(at) > 1 for at in term.features) else nan for term, each in terms.items()}


@dataclass(frozen=True, eq=False)
class _TermFit:
    term: Term
    strength: float
    residuals: Floats
    comparison: Comparison  # Of the squared residuals without the term against those with it.

    @property
    def is_clear(self) -> bool:
        return ADVISE.is_met(self.comparison, 1 + LEAST_GAIN)


@dataclass(frozen=True, eq=False)
class _ForwardSearch:
    """Fits one term at a time to some residuals."""

    features: Sequence[Feature]
    block: Block
    residuals: Floats
    weights: Floats

    def forward(self, terms: list[Term]) -> Iterator[tuple[Term, float]]:
        """Yields terms with their strengths, each the best for what those before it leave."""
        screen = self
        for _ in range(_MOST_TERMS):
            trials = (screen.best(term, rough=True) for term in terms)
            gains = {each.term: each.comparison.ratio for each in trials if each.is_clear}
            if not gains:
                return
            first, *terms = sorted(gains, key=lambda term: -gains[term])[: 2 * _MOST_TERMS]
            trial = screen.best(first, rough=False)
            yield first, trial.strength
            screen = replace(screen, residuals=trial.residuals)

    def best(self, term: Term, rough: bool) -> _TermFit:
        """Returns the term at the strength with the least leave-one-out error."""
        encoder = Encoder(tuple(self.features), (term,))
        places, values = Entries(encoder, (term,)).of_rows(*_read(encoder, self.block))
        places, values = places.T.copy(), values.T.copy()

        def of_the_others(by_entry: Floats) -> Floats:
            return np.asarray(np.bincount(places.ravel(), by_entry.ravel()).take(places) - by_entry)

        weighted = values * self.weights
        pulls, information = of_the_others(weighted * self.residuals) * values, of_the_others(weighted * values)
        left = {
            strength: self.residuals - (pulls / (information + strength)).sum(axis=0)
            for strength in _STRENGTHS[slice(1, None, 4) if rough else slice(None)].tolist()
        }
        strength = min(left, key=lambda each: np.dot(self.weights, np.square(left[each])))
        comparison = Comparison.paired(np.square(self.residuals), np.square(left[strength]), self.weights)
        return _TermFit(term, strength, left[strength], comparison)


def _cells(features: Sequence[Feature], term: Term) -> int:
    return prod(Encoder(tuple(features), (term,)).shape_of(term))


def _read(encoder: Encoder, block: Block) -> tuple[Floats, list[Any]]:
    return encoder.scaled(block.rows.numbers), encoder.codes(block.rows)
