"""Computes the classical covariance of an unpenalised fit's parameters, for even and independent noise."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.intervals.methods import StudentT
from fitline_trainer.solvers.glm import working_problem
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult
from fitline_trainer.solvers.textbook import TextbookSolution


def rank(problem: Problem) -> int:
    """Returns how many parameters the rows determine."""
    return int(problem.whitening.factor.shape[1]) + problem.standard.intercept


def covariance_factor(problem: Problem) -> Floats:
    """Returns F such that F·Fᵀ·σ² is the parameters' covariance, where σ is the noise in a row of mean weight."""
    factor = problem.hessian.lift(problem.whitening.factor)
    if problem.standard.intercept:
        factor = np.hstack([np.eye(len(factor), 1), factor])
    return factor / math.sqrt(problem.rows)


@dataclass(frozen=True, eq=False)
class Inference:
    """Holds what an unpenalised fit's standard errors and Student's t intervals are made from."""

    problem: Problem  # The weighted least squares whose optimum is theta.
    theta: Floats
    sigma: float  # In the basis.
    freedom: int
    on_optimum: bool  # To within a tenth of a standard error.

    @staticmethod
    def of(result: FitResult, mean_square: float) -> "Inference | None":
        """Returns None unless the fit is least squares or a family's, unpenalised, and has a degree of freedom left.

        Random effects count as a penalty. Taking them as a known offset would make the errors far too small.
        `mean_square` is that of least squares' residuals. A family's unknown dispersion is Pearson's estimate.
        """
        problem, theta, objective = result.problem, result.solution.theta, result.spec.objective
        family = problem.basis.family
        if family and result.solution.converged and not (objective.is_penalised or result.effects):
            problem = working_problem(problem, theta)
            mean_square = problem.gram.mean_square(theta)
        elif not result.is_exact_least_squares:
            return None
        if (freedom := problem.rows - rank(problem)) < 1:
            return None
        variance = mean_square * problem.rows / freedom
        if family and family.dispersion:
            variance = problem.rows / problem.gram.weight / problem.basis.target.scale**objective.function.degree
        # A textbook method's 0.1% from the least loss is many standard errors when the rows are many.
        excess = result.solution.excess if isinstance(result.solution, TextbookSolution) else 0.0
        return Inference(problem, theta, np.sqrt(variance), freedom, excess * freedom <= 0.01)

    @property
    def known_dispersion(self) -> bool:
        return bool((family := self.problem.basis.family) and family.dispersion)

    @cached_property
    def factor(self) -> Floats:
        return covariance_factor(self.problem)

    @property
    def uncertainty(self) -> StudentT:
        return StudentT(float(self.sigma * self.problem.basis.target.scale), self.freedom, self.factor)
