"""Defines a model specification: a recipe's terms and penalties with nothing left to `auto`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.model.families.by_name import family_of
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Feature
from fitline_models.model.terms.term import Term
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.formula_terms import random_terms, recipe_terms
from fitline_trainer.design.monotone import directions_of, signs
from fitline_trainer.design.profile import Profile
from fitline_trainer.solvers.objective import Objective

_REACH = 0.75  # Of the target's range. A row gets a warning before that.


def reach_of(low: float, high: float) -> tuple[float, float]:
    """Returns the least and the most that curves may predict, for a target with this range."""
    beyond = _REACH * (high - low)
    return low - beyond, high + beyond


@dataclass(frozen=True)
class SelectedTerms:
    """Lists terms in the encoder's order, each with its ridge strength, counted in rows."""

    strengths: Mapping[Term, float]
    log: bool
    freedom: float  # How many parameters the fit is worth, once the ridge has shrunk them.


@dataclass(frozen=True)
class ModelSpec:
    """Says which terms to fit, and by what objective. Penalties are in the target's own units."""

    degree: int
    objective: Objective
    chosen: SelectedTerms | None = None  # None where the recipe's own terms stand.
    floor: float | None = None  # The least that it may predict,
    ceiling: float | None = None  # and the most.
    random: Mapping[Term, float] | None = None  # Strengths in rows, or NaN to learn one. None for the recipe's terms.

    def random_strengths(self, features: Sequence[Feature], recipe: Recipe) -> Mapping[Term, float]:
        return dict.fromkeys(random_terms(features, recipe), np.nan) if self.random is None else self.random

    def basis(self, profile: Profile, recipe: Recipe) -> Basis:
        terms = self.chosen.strengths if self.chosen else recipe_terms(profile.features, recipe, self.degree)
        log = self.chosen.log if self.chosen else recipe.log_target
        return Basis.of(profile, tuple(terms), not recipe.no_intercept, log, family_of(recipe))

    def on(self, basis: Basis, rows: int, recipe: Recipe) -> "ModelSpec":
        """Returns the specification with a ridge and a sign for each of the basis's columns, where it has any."""
        encoder, objective = basis.encoder, self.objective
        if self.chosen and any(self.chosen.strengths.values()):
            objective = replace(objective, ridge=np.repeat([*self.chosen.strengths.values()], encoder.widths) / rows)
        if directions := directions_of(encoder.features, recipe):
            objective = replace(objective, signs=signs(encoder, directions))
        return replace(self, objective=objective)
