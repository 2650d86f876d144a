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
        """Returns None unless the fit is plain least squares, with a row left over to measure the noise."""
        if not result.is_exact_least_squares:
            return None
        return Inference._around(result, result.problem, mean_square)

    @staticmethod
    def of_family(result: FitResult) -> "Inference | None":
        """Returns None unless the fit is an unpenalised family's. An unknown dispersion is Pearson's estimate.

        Random effects count as a penalty. Taking them as a known offset would make the errors far too small.
        """
        family, theta = result.problem.basis.family, result.solution.theta
        if not family or result.spec.objective.is_penalised or result.effects or not result.solution.converged:
            return None
        problem = working_problem(result.problem, theta)
        return Inference._around(result, problem, None if family.dispersion else problem.gram.mean_square(theta))

    @staticmethod
    def _around(result: FitResult, problem: Problem, mean_square: float | None) -> "Inference | None":
        if (freedom := problem.rows - rank(problem)) < 1:
            return None
        if mean_square is None:
            unit = problem.basis.target.scale**result.spec.objective.function.degree
            variance = problem.rows / problem.gram.weight / unit
        else:
            variance = mean_square * problem.rows / freedom
        # A textbook method's 0.1% from the least loss is many standard errors when the rows are many.
        excess = result.solution.excess if isinstance(result.solution, TextbookSolution) else 0.0
        return Inference(problem, result.solution.theta, np.sqrt(variance), freedom, excess * freedom <= 0.01)

    @property
    def known_dispersion(self) -> bool:
        return bool((family := self.problem.basis.family) and family.dispersion)

    @cached_property
    def factor(self) -> Floats:
        return covariance_factor(self.problem)

    @property
    def uncertainty(self) -> StudentT:
        return StudentT(float(self.sigma * self.problem.basis.target.scale), self.freedom, self.factor)
