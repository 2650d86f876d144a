"""From rows and a recipe to a model. It sees only the rows that it is given."""

from dataclasses import dataclass

from fitline_models.losses.distribution import Sample
from fitline_models.model import Model
from fitline_models.version.recipe import Recipe
from fitline_trainer.data.profile import Profile
from fitline_trainer.data.subset import Subset
from fitline_trainer.data.term_limit import check_terms
from fitline_trainer.descent.auto import solve
from fitline_trainer.descent.objective import Objective, Solution
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.quantiles import quantile
from fitline_trainer.descent.textbook import Textbook
from fitline_trainer.descent.trace import Trace
from fitline_trainer.selection.tuning import Choice, basis_for

_SAMPLED_TARGETS = 100_000


@dataclass(frozen=True)
class Learned:
    problem: Problem
    choice: Choice
    solution: Solution

    @property
    def model(self) -> Model:
        return self.problem.basis.model(self.solution.theta)

    @property
    def is_exact_least_squares(self) -> bool:
        """Whether the classical standard errors and intervals apply."""
        return self.choice.objective.is_least_squares and self.solution.converged


def outnumbers_rows(profile: Profile, recipe: Recipe, rows: int) -> bool:
    """Whether a fit would have more parameters than rows, and no penalty to choose among its perfect answers.

    Refuses a model that is past the limit of terms.
    """
    encoder = basis_for(profile, recipe, 1 if recipe.degree == "auto" else recipe.degree).encoder
    check_terms(encoder)
    constants = sum(each.low == each.high for each in encoder.numbers) * encoder.degree
    unpenalised = recipe.optimizer == "auto" and not recipe.l1 and not recipe.l2
    return unpenalised and encoder.size - constants + encoder.intercept > rows


def learn(problem: Problem, choice: Choice, recipe: Recipe, trace: Trace) -> Learned:
    objective = choice.objective.for_target_over(problem.basis.target.scale)
    if recipe.optimizer == "auto":
        return Learned(problem, choice, solve(problem, objective, trace))
    return Learned(problem, choice, Textbook(problem, objective, recipe).run(trace))


def best_constant(subset: Subset, profile: Profile, objective: Objective) -> float:
    """The guess with the least loss among those that use no feature, in the target's own units."""
    return objective.function.best_constant(_Targets(subset, profile))


@dataclass(frozen=True)
class _Targets:
    """The targets of rows that may be too many to hold, as a `Distribution`."""

    subset: Subset
    profile: Profile

    def mean(self) -> float:
        return self.profile.target.mean

    def quantile(self, share: float) -> float:
        return quantile(self.subset.total, self.subset.rows, lambda block: (block.target, block.weights), share)

    def sample(self) -> Sample:
        block = self.subset.sample(_SAMPLED_TARGETS)
        return Sample(block.target, block.weights)
