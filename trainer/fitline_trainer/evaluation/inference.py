"""What unpenalised least squares knows about its own error."""

import math
from dataclasses import dataclass

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.metrics import finite
from fitline_models.predict.intervals import StudentT
from fitline_models.version.record import Estimate
from fitline_trainer.data.units import Units
from fitline_trainer.descent.learning import Learned
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.textbook import Run

UNDETERMINED = Estimate(None, None, None, None)


def rank(problem: Problem) -> int:
    """How many parameters the rows determine."""
    return int(problem.whitening.factor.shape[1]) + problem.standard.intercept


def covariance_factor(problem: Problem) -> Floats:
    """F such that F·Fᵀ·σ² is the covariance of the parameters, where σ is the noise in a row of mean weight."""
    factor = problem.hessian.lift(problem.whitening.factor)
    if problem.standard.intercept:
        factor = np.hstack([np.eye(len(factor), 1), factor])
    return factor / math.sqrt(problem.rows)


@dataclass(frozen=True)
class Inference:
    problem: Problem
    sigma: float  # In the basis.
    freedom: int
    factor: Floats
    on_optimum: bool  # To within a tenth of a standard error.

    @staticmethod
    def of(learned: Learned, mean_square: float) -> "Inference | None":
        """None for any other fit, and for one that leaves no row over to measure the noise."""
        problem = learned.problem
        if not learned.is_exact_least_squares or (freedom := problem.rows - rank(problem)) < 1:
            return None
        # A textbook method's 0.1% from the least loss is many standard errors when the rows are many.
        excess = learned.solution.excess if isinstance(learned.solution, Run) else 0.0
        sigma = np.sqrt(mean_square * problem.rows / freedom)
        return Inference(problem, sigma, freedom, covariance_factor(problem), excess * freedom <= 0.01)

    @property
    def uncertainty(self) -> StudentT:
        return StudentT(float(self.sigma * self.problem.basis.target.scale), self.freedom, self.factor)

    def estimates(self, units: Units, coefficients: Floats) -> list[Estimate]:
        """For [intercept, coefficients] in the data's own units. Empty for a fit that is only near least squares'."""
        from scipy.special import stdtr, stdtrit

        if not self.on_optimum:
            return []
        errors = self.sigma * np.hypot.reduce(units.of_changes(self.factor), axis=1, initial=0.0)
        with np.errstate(all="ignore"):
            p_values = 2 * stdtr(self.freedom, -np.abs(coefficients / errors))
            half = stdtrit(self.freedom, 0.975) * errors
        figures = zip(errors, coefficients - half, coefficients + half, p_values, strict=True)
        return [
            UNDETERMINED if unknown else Estimate(*map(finite, each))
            for each, unknown in zip(figures, self._undetermined(units), strict=True)
        ]

    def _undetermined(self, units: Units) -> list[bool]:
        """A coefficient is undetermined if it can move without changing any fitted value."""
        problem, standard = self.problem, self.problem.standard
        flat = np.where(np.abs(problem.whitening.flat) > 1e-7, problem.whitening.flat, 0.0)
        moves = problem.hessian.lift(flat)
        sizes = np.abs(moves)
        sizes[0] = np.abs(problem.summary.moments[1, 2:]) @ sizes[1:]
        moved = np.any(np.abs(units.of_changes(moves)) > 1e-7 * units.of_changes(sizes, absolute=True), axis=1)
        moved[1:] |= ~standard.used
        moved[0] |= not standard.intercept
        return list(moved.tolist())
