"""Selects the terms that the rows support, beside a recipe's own: curves, levels, the target's scale, then pairs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import log, nan, prod
from typing import TypeGuard

import numpy as np

from fitline_models.core.comparison import ADVISE
from fitline_models.model.families.by_name import family_of
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.numeric import Power
from fitline_models.model.terms.features import NumberFeature, has_many_levels
from fitline_models.model.terms.formula import parse_reference
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.formula_terms import place_in_encoder, recipe_terms
from fitline_trainer.design.monotone import directions_of, held
from fitline_trainer.design.profile import POOL_ABOVE_LEVELS, Profile
from fitline_trainer.selection.curves import MOST_CURVES, Curves
from fitline_trainer.selection.pairs import Pairs
from fitline_trainer.selection.trials import LEAST_GAIN, Group, TrialFit, Trials

PAIRS_LEAD = 0.5  # In standard errors on the folds: what a round of pairs must show.
_PAIRS_A_ROUND = 6
_MOST_SIDES = 80


@dataclass(frozen=True)
class Effort:
    rows: int  # Terms are chosen on a sample of this many.
    columns: int  # Choosing costs their cube.
    pair_rounds: int


THOROUGH, QUICK = Effort(20_000, 1_600, 4), Effort(2_000, 500, 1)


class Selector:
    """Selects terms by forward search: main effects, and then rounds of pairs."""

    def __init__(self, trials: Trials, recipe: Recipe, degree: int, rows: int, effort: Effort) -> None:
        """Prepares to select terms for a final fit of so many `rows`."""
        self.trials, self._recipe, self._effort = trials, recipe, effort
        self._features = features = trials.profile.features
        self.curves = Curves(features, trials.sample, rows, effort.columns * 3 // 4)
        self._directions = directions_of(features, recipe)
        self._terms = recipe_terms(features, recipe, degree, self.curves.curve)
        self._named_curves = [term for term in self._terms if any(map(_bends, term.factors))]

    @cached_property
    def as_named(self) -> TrialFit:
        """Returns the fit of the recipe's own terms, with its curves smoothed."""
        free = [term for term in self._terms if term not in self._named_curves]
        straight = (_straightened(term) for term in self._named_curves if len(term.factors) == 1)
        return self.trials.fit(free, self.groups([*straight, *self._named_curves]), self._recipe.log_target)

    def best(self) -> TrialFit:
        """Returns the fit of the recipe's own terms, unless curves or some pair clearly do better."""
        free, groups = self.main_effects()
        scales = open_scales(self.trials.profile, self._recipe)
        fits = (self._without_chance_bends(self.trials.fit(free, groups, log)) for log in scales)
        rivals = sorted(fits, key=lambda each: each.error)
        fixed = [at for at, each in enumerate(self._features) if not has_many_levels(each)]
        strongest = rivals[0].strongest(fixed)[:_MOST_SIDES]
        sides = [side for at in sorted(strongest) for side in self.curves.sides(at)]
        needs_ridge = any(self.width(term) > POOL_ABOVE_LEVELS for term in self._terms if term.is_plain)
        if not needs_ridge and self.as_named.against(rivals[0]).z < ADVISE.z:
            best_score = max(self.pairs_of(sides).scores(self.as_named.residuals).values(), default=0.0)
            if best_score < 2 * ADVISE.z + log(len(sides) ** 2 or 1):
                return self.as_named
        return min(self.as_named, self.with_pairs(rivals, sides), key=lambda each: each.error)

    def main_effects(self) -> tuple[list[Term], dict[Group, float]]:
        """Returns the terms that stay as the recipe names them, and the groups to try beside them."""
        names = [each.name for each in self._features]
        named = [term for term in self._terms if not term.is_plain and term not in self._named_curves]
        kept = {factor.feature for term in named for factor in term.factors if not factor.cycle}
        kept |= {names.index(parse_reference(text, names)[0]) for text in self._recipe.reference}
        free = [term for term in self._terms if term in named or (term.is_plain and term.features[0] in kept)]
        alone = (term.factors[0] for term in free if len(term.factors) == 1)
        settled = {factor.feature for factor in alone if not (isinstance(factor, Power) or factor.cycle)}
        open_to_choice = (at for at in range(len(names)) if at not in settled)
        own = (term for at in open_to_choice for term in self.curves.own_terms(at, at in self._bendable))
        return free, self.groups([*(term for term in own if term not in free), *self._named_curves])

    @cached_property
    def _bendable(self) -> set[int]:
        """Returns the numbers that are offered a curve. Of very many, those that best explain the line's residuals."""
        numbers = np.array(list(self.curves.values))
        if len(numbers) > MOST_CURVES:
            lots = np.array_split(numbers, len(numbers) // MOST_CURVES)  # A few at a time take little memory.
            screens = (self.pairs_of([*map(self.curves.side, lot.tolist())]) for lot in lots)
            shares = np.concatenate([screen.alone(self.as_named.residuals) for screen in screens])
            clear = shares * len(self.trials.weights) > 4 * ADVISE.z + log(len(numbers))
            numbers = numbers[np.argsort(-shares)[: min(MOST_CURVES, clear.sum())]]
        return set(numbers.tolist())

    def is_held(self, feature: int) -> bool:
        return feature in self._directions

    def groups(self, terms: Iterable[Term]) -> dict[Group, float]:
        """Returns a new group for each term."""
        return {(each,): nan for term in terms for each in held(self._features, [term], self._directions)}

    def _fitting(self, terms: Iterable[Term], used: int) -> Iterator[Term]:
        for term in terms:
            if used + (width := self.width(term)) <= self._effort.columns:
                used += width
                yield term

    def width(self, term: Term) -> int:
        return prod(Encoder(self._features, (term,)).shape_of(term))

    def pairs_of(self, sides: Sequence[AnyFactor]) -> Pairs:
        return Pairs(self._features, sides, self.trials.sample, self.trials.weights)

    def with_pairs(self, rivals: Sequence[TrialFit], sides: Sequence[AnyFactor]) -> TrialFit:
        """Effects that multiply need pairs on one scale and none on the other, so each rival gets a first round."""
        pairs = self.pairs_of(sides)
        runs = [self._rounds(each, pairs) for each in rivals]
        first, run = min(((next(run), run) for run in runs), key=lambda each: each[0].error)
        return self._capped([first, *islice(run, self._effort.pair_rounds - 1)][-1])

    def _without_chance_bends(self, fit: TrialFit) -> TrialFit:
        """Drops each curve that explains no more than noise could, so that a straight effect stays straight."""
        bends = (group for group in fit.strengths if _bends(group[0].factors[0]) and group[0] not in self._named_curves)
        return fit.without({group for group in bends if fit.shares[group] * len(fit.residuals) < ADVISE.z**2})

    def _capped(self, fit: TrialFit) -> TrialFit:
        """Stops the slope of a number that has curves where they stop. A date's trend and a straight effect go on."""
        strengths = dict(fit.chosen.strengths)
        curved = {factor.feature for term in strengths for factor in term.factors if isinstance(factor, Curve)}
        for at in sorted(curved):
            if strengths.get(slope := Term.of(Power(at))) and (feature := self._features[at]).kind == "number":
                assert isinstance(feature, NumberFeature)
                (capped,) = held(self._features, [Term.of(Curve.across(at, feature))], self._directions)
                strengths[capped] = strengths.pop(slope) * (feature.scale / (feature.high - feature.low)) ** 2
        ordered = {term: strengths[term] for term in sorted(strengths, key=place_in_encoder)}
        return replace(fit, chosen=replace(fit.chosen, strengths=ordered))

    def _rounds(self, best: TrialFit, pairs: Pairs) -> Iterator[TrialFit]:
        main, tried = set(best.strengths), {term.key for term in best.chosen.strengths}
        while True:
            untried = (term for term in pairs.scores(best.residuals) if term.key not in tried)
            fresh = list(islice(self._fitting(_varied(untried), best.size), _PAIRS_A_ROUND))
            tried.update(term.key for term in fresh)
            groups = self.groups([*fresh, *map(_straightened, fresh)])
            trial = self.trials.fit(best.free, groups | dict(best.strengths), best.log) if fresh else best
            if trial.error**2 >= (1 - LEAST_GAIN) * best.error**2 or best.against(trial).z < PAIRS_LEAD:
                yield best
                return
            # Idle pairs ride along with a round's good one. Each would cost a picture, and time for every row.
            idle = {group for group in trial.strengths.keys() - main if trial.shares[group] <= LEAST_GAIN}
            yield (best := trial.without(idle))


def open_scales(profile: Profile, recipe: Recipe) -> list[bool]:
    """Returns the answers that are open to whether the target's logarithm is fitted."""
    # A given penalty, rate or start is in the target's units.
    in_units = recipe.optimizer != "auto" or any(each not in (0, "auto") for each in (recipe.l1, recipe.l2))
    if recipe.log_target or recipe.no_intercept or in_units or family_of(recipe) or not profile.log_target:
        return [recipe.log_target]
    return [False, True]


def _varied(pairs: Iterable[Term]) -> Iterator[Term]:
    """Yields the pairs, with no side more than twice: a feature's pairs with similar others say much the same."""
    seen: list[AnyFactor] = []
    for pair in pairs:
        if all(seen.count(side) < 2 for side in pair.factors):
            seen += pair.factors
            yield pair


def _bends(factor: AnyFactor) -> TypeGuard[Curve]:
    return isinstance(factor, Curve) and len(factor.knots) > 2


def _straightened(term: Term) -> Term:
    """Returns the term with only its curves' ends. With a strength of its own, this part is not smoothed away."""
    ends = (
        replace(f, knots=(f.knots[0], f.knots[-1])) if _bends(f) and f.form != "fading" else f for f in term.factors
    )
    return Term(tuple(ends))
