"""What an unpenalised fit knows about its own error, if the noise is even and independent."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.intervals.methods import StudentT
from fitline_trainer.solvers.learning import Learned
from fitline_trainer.solvers.poisson import working_problem
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.textbook import Run


def rank(problem: Problem) -> int:
    """How many parameters the rows determine."""
    return int(problem.whitening.factor.shape[1]) + problem.standard.intercept


def covariance_factor(problem: Problem) -> Floats:
    """F such that F·Fᵀ·σ² is the covariance of the parameters, where σ is the noise in a row of mean weight."""
    factor = problem.hessian.lift(problem.whitening.factor)
    if problem.standard.intercept:
        factor = np.hstack([np.eye(len(factor), 1), factor])
    return factor / math.sqrt(problem.rows)


@dataclass(frozen=True, eq=False)
class Inference:
    problem: Problem  # The weighted least squares whose optimum is theta.
    theta: Floats
    sigma: float  # In the basis.
    freedom: int
    on_optimum: bool  # To within a tenth of a standard error.

    @staticmethod
    def of(learned: Learned, mean_square: float) -> "Inference | None":
        """None unless the fit is plain least squares, with a row left over to measure the noise."""
        if not learned.is_exact_least_squares:
            return None
        return Inference._around(learned, learned.problem, mean_square)

    @staticmethod
    def of_counts(learned: Learned) -> "Inference | None":
        """None unless the fit has Poisson loss and no penalty. A count's variance is then taken to be its mean."""
        objective, solution = learned.choice.objective, learned.solution
        if objective.loss != "poisson" or objective.is_penalised or not solution.converged:
            return None
        return Inference._around(learned, working_problem(learned.problem, solution.theta), None)

    @staticmethod
    def _around(learned: Learned, problem: Problem, mean_square: float | None) -> "Inference | None":
        if (freedom := problem.rows - rank(problem)) < 1:
            return None
        if mean_square is None:
            variance = problem.rows / problem.summary.weight / problem.basis.target.scale
        else:
            variance = mean_square * problem.rows / freedom
        # A textbook method's 0.1% from the least loss is many standard errors when the rows are many.
        excess = learned.solution.excess if isinstance(learned.solution, Run) else 0.0
        return Inference(problem, learned.solution.theta, np.sqrt(variance), freedom, excess * freedom <= 0.01)

    @cached_property
    def factor(self) -> Floats:
        return covariance_factor(self.problem)

    @property
    def uncertainty(self) -> StudentT:
        return StudentT(float(self.sigma * self.problem.basis.target.scale), self.freedom, self.factor)
