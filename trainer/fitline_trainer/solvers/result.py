"""Fits one model specification to the rows that it is given, and returns the result."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.loss import Sample
from fitline_models.model.families.squared import Squared
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.auto import solve
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.quantiles import quantile
from fitline_trainer.solvers.random_effects import RandomEffects, fit_random_effects
from fitline_trainer.solvers.textbook import Textbook
from fitline_trainer.solvers.trace import Trace

_SAMPLED_TARGETS = 100_000


@dataclass(frozen=True)
class FitResult:
    """Holds a problem, the specification that was fitted to it, and the optimum that was found."""

    problem: Problem
    spec: ModelSpec
    solution: Solution
    mean_factor: float = 1.0  # Duan's correction from the typical value to the mean, for a log target.
    effects: RandomEffects | None = None  # The problem's rows have them as an offset.

    @cached_property
    def model(self) -> Model:
        model, spec = self.problem.basis.model(self.solution.theta), self.spec
        model = self.effects.joined_to(model) if self.effects else model
        floor = spec.floor if model.link.is_identity else spec.floor or None
        ceiling = None if model.link.function == "logit" else spec.ceiling
        return replace(model, link=replace(model.link, mean_factor=self.mean_factor, floor=floor, ceiling=ceiling))

    @property
    def is_exact_least_squares(self) -> bool:
        """Tells whether the classical standard errors and intervals apply."""
        return self.spec.objective.is_least_squares and self.solution.converged and not self.effects


def fit_spec(problem: Problem, spec: ModelSpec, recipe: Recipe, trace: Trace | None = None) -> FitResult:
    """Minimises the specification's objective with the recipe's optimizer."""
    spec, trace = spec.on(problem.basis, problem.rows, recipe), trace or Trace(is_read=False)
    objective = spec.objective.for_target_over(problem.basis.target.scale)
    effects = None
    if strengths := spec.random_strengths(problem.basis.encoder.features, recipe):
        effects = fit_random_effects(problem, objective, strengths)
        problem = Problem(replace(problem.subset, offset=effects), problem.basis)
    if recipe.optimizer == "auto":
        if _signs_are_idle(problem, objective):  # Then this is the plain fit, which has standard errors.
            spec, objective = (
                replace(spec, objective=replace(spec.objective, signs=None)),
                replace(objective, signs=None),
            )
        solution = _with_smallest_effects(problem, objective, solve(problem, objective, trace))
    else:
        solution = Textbook(problem, objective, recipe).run(trace)
    if effects and effects.optimism:
        solution = replace(solution, theta=np.append(solution.theta[0] + effects.optimism, solution.theta[1:]))
    if not (problem.basis.log_target and objective.function == Squared()):
        return FitResult(problem, spec, solution, effects=effects)
    # The factor makes the predictions for these rows add up to their targets.
    actual, typical = problem.subset.total(partial(_totals, problem.basis, solution.theta))
    return FitResult(problem, spec, solution, actual / typical if 0 < typical < np.inf else 1.0, effects)


def _totals(basis: Basis, theta: Floats, block: Block) -> tuple[float, float]:
    linear = basis.model(theta).sum_of_terms(block.rows) + (0.0 if block.offset is None else block.offset)
    return float(block.row_weights @ block.target), float(block.row_weights @ np.exp(linear))


def _with_smallest_effects(problem: Problem, objective: Objective, solution: Solution) -> Solution:
    """Among the fits that collinear terms make equal, returns the one whose terms' effects have the least variance.

    The descent ends at the least sum of squared coefficients, which is the same thing until a term has several columns.
    """
    if objective.is_penalised or not any(term.has_table for term in problem.basis.encoder.terms):
        return solution
    if not (flat := problem.whitening.flat).size:
        return solution
    widths = problem.basis.encoder.widths
    terms = np.repeat(np.arange(len(widths)), widths)[problem.standard.used]
    pulled = (problem.hessian.matrix * (terms[:, None] == terms)) @ flat
    along = np.linalg.lstsq(flat.T @ pulled, pulled.T @ problem.standard.coordinates(solution.theta), 1e-10)[0]
    return replace(solution, theta=solution.theta - problem.hessian.lift(flat @ along))


def _signs_are_idle(problem: Problem, objective: Objective) -> bool:
    free = replace(objective, signs=None)
    if objective.signs is None or free.is_penalised or not free.function.has_standard_errors:
        return False
    return bool((solve(problem, free, Trace()).theta[1:] * objective.signs > 1e-12)[objective.signs != 0].all())


def best_constant(subset: Subset, profile: Profile, objective: Objective) -> float:
    """Returns the guess with the least loss among those that use no feature, in the target's own units."""
    return objective.function.best_constant(_Targets(subset, profile))


@dataclass(frozen=True)
class _Targets:
    """Presents targets that may be too many to hold as a `Distribution`."""

    subset: Subset
    profile: Profile

    def mean(self) -> float:
        return self.profile.target.mean

    def quantile(self, share: float) -> float:
        return quantile(self.subset.total, self.subset.rows, lambda block: (block.target, block.weights), share)

    def sample(self) -> Sample:
        block = self.subset.sample(_SAMPLED_TARGETS)
        return Sample(block.target, block.weights)
