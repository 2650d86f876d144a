"""From rows and a recipe to a model. It sees only the rows that it is given."""

from dataclasses import dataclass, replace

from fitline_models.model.families.distribution import Sample
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.auto import solve
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.quantiles import quantile
from fitline_trainer.solvers.textbook import Textbook
from fitline_trainer.solvers.trace import Trace

_SAMPLED_TARGETS = 100_000


@dataclass(frozen=True)
class Learned:
    problem: Problem
    choice: ModelSpec
    solution: Solution

    @property
    def model(self) -> Model:
        return self.problem.basis.model(self.solution.theta)

    @property
    def is_exact_least_squares(self) -> bool:
        """Whether the classical standard errors and intervals apply."""
        return self.choice.objective.is_least_squares and self.solution.converged


def learn(problem: Problem, choice: ModelSpec, recipe: Recipe, trace: Trace) -> Learned:
    objective = choice.objective.for_target_over(problem.basis.target.scale)
    if recipe.optimizer == "auto":
        if _signs_are_idle(problem, objective):  # Then this is the plain fit, which has standard errors.
            choice, objective = (
                replace(choice, objective=replace(choice.objective, signs=None)),
                replace(objective, signs=None),
            )
        return Learned(problem, choice, solve(problem, objective, trace))
    return Learned(problem, choice, Textbook(problem, objective, recipe).run(trace))


def _signs_are_idle(problem: Problem, objective: Objective) -> bool:
    free = replace(objective, signs=None)
    if objective.signs is None or free.is_penalised or free.loss not in ("squared", "poisson"):
        return False
    return bool((solve(problem, free, Trace()).theta[1:] * objective.signs > 1e-12)[objective.signs != 0].all())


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
