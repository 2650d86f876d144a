"""Fits generalised linear models by Newton's method, and gives the least squares that stands in for a family."""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import TARGET, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.solvers.newton import NewtonDescent
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.trace import Trace

_LONG_STEP = 0.25  # Under separation each step moves the linear predictor by 1 or more.
_PRIOR_DEVIATION = 3.0  # Of what a term does to the linear predictor across its range.


def fit_glm(problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float) -> Solution:
    """Descends from `start`, a sample's fit or the best constant, until the relative error is about `error`."""
    descent, loss = NewtonDescent(problem, objective, trace), objective.function
    sampled = start is None and problem.rows > 5 * _sample_rows(problem) and not problem.basis.encoder.categories
    if sampled:  # The sample's curvature is so nearly right that each step gains over a digit, and needs no other.
        start, shape = _fit_to_sample(problem, objective)
        descent.shape, error = 0.99 * shape + 0.01 * descent.shape, max(error, 1e-5)
    here = descent.at(loss, _constant(problem, objective) if start is None else start)
    descent.record(here)
    with np.errstate(all="ignore"):  # A step that is too long overflows, and the line search shortens it.
        here, converged = descent.minimise(loss, here, error**2 * here.value + 1e-28, broad=True)
    # A last step that is too short to be worth a pass to check it is still worth taking.
    theta = here.theta + descent.last_step if sampled and converged and not objective.is_penalised else here.theta
    return Solution(theta, here.value, converged, last_step=descent.last_step)


def _sample_rows(problem: Problem) -> int:
    return max(20_000, 700 * problem.basis.encoder.size)


@np.errstate(all="ignore")
def _fit_to_sample(problem: Problem, objective: Objective) -> tuple[Floats, Floats]:
    """Returns a sample's parameters and the shape of its curvature. A slight ridge keeps them finite."""
    some = Problem(problem.subset.holding(problem.subset.sample(_sample_rows(problem))), problem.basis)
    descent, loss = NewtonDescent(some, replace(objective, l2=objective.l2 + 1e-4), Trace()), objective.function
    here = descent.at(loss, _constant(some, objective))
    return descent.minimise(loss, here, 1e-4 * here.value, broad=False)[0].theta, descent.shape


def separation_prior(problem: Problem, solution: Solution) -> Floats | None:
    """Returns a ridge for each coefficient that is on its way to infinity, or None if none is.

    Where terms tell the zeros from the rest, the loss levels off while Newton's steps stay long. The ridge is a weak
    normal prior, as in Gelman, Jakulin, Pittau and Su (2008).
    """
    family, step = problem.basis.family, solution.last_step
    if family is None or step is None:
        return None
    encoder, spans = problem.basis.encoder, np.ones(len(step) - 1)  # How far each column reaches.
    for column, number in enumerate(encoder.numbers[at] for at in encoder.straight):
        spans[column] = (number.high - number.low) / number.scale
    if (longest := (moves := np.abs(step[1:]) * spans).max(initial=0.0)) < _LONG_STEP:
        return None
    known = family.dispersion and family.dispersion / problem.basis.target.scale**family.degree
    dispersion = known / problem.gram.weight if known else 2 * solution.objective / problem.rows
    return np.asarray((moves > 1e-3 * longest) * dispersion * np.square(spans / _PRIOR_DEVIATION))


def _constant(problem: Problem, objective: Objective) -> Floats:
    """Returns the parameters that predict the mean target for a row with the mean offset."""
    theta = np.zeros(1 + problem.basis.encoder.size)
    if problem.standard.intercept:
        offsets = problem.subset.total(lambda block: 0.0 if block.offset is None else block.offset.sum())
        with np.errstate(divide="ignore"):
            linear = objective.function.link.linear(problem.gram.means[TARGET])
        theta[0] = np.nan_to_num(linear, posinf=0.0, neginf=0.0) - offsets / problem.rows
    return theta


@dataclass(frozen=True, kw_only=True)
class _WorkingBasis(Basis):
    theta: Floats

    def encode(self, block: Block) -> Batch:
        assert self.family
        batch = super().encode(block)
        working = self.family.working(batch.dense[:, TARGET], batch.linear(self.theta))
        batch.dense[:, TARGET] = working.response if batch.offset is None else working.response - batch.offset
        return replace(batch, weights=batch.weighted(working.weights), offset=None)


def working_problem(problem: Problem, theta: Floats) -> Problem:
    """Returns the weighted least squares that has the family's gradient and Fisher information at theta."""
    return Problem(problem.subset, _WorkingBasis(**problem.basis.as_arguments(), theta=theta))
