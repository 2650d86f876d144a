"""From rows and a recipe to a model. It sees only the rows that it is given."""

from dataclasses import dataclass, replace

from fitline_models.model import Model
from fitline_models.version.recipe import Recipe
from fitline_trainer.data.basis import Basis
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

_HUBER_CONSTANT_ROWS = 100_000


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
    if objective.pinball:
        share = objective.pinball.quantile
        return quantile(subset.total, subset.rows, lambda block: (block.target, block.weights), share)
    if objective.loss == "squared":
        return profile.target.mean
    block = subset.sample(_HUBER_CONSTANT_ROWS)
    block = replace(block, rows=replace(block.rows, numbers=block.rows.numbers[:, :0], labels=()))
    problem = Problem(subset.holding(block), Basis.of(replace(profile, features=())))
    return problem.basis.model(solve(problem, Objective("huber"), Trace()).theta).intercept
