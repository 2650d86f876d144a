"""Defines the default optimizer, which picks the solver for a loss and needs no tuning."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.huber import Huber
from fitline_models.model.families.squared import Squared
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import FIRST_TERM, ONE, PARAMETERS, TARGET, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.solvers.glm import fit_glm, separation_prior
from fitline_trainer.solvers.huber import bend_at, exact_majority, fit_huber
from fitline_trainer.solvers.newton import loss_sums
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.pinball import FINEST, fit_pinball
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.squared import fit_squared, rough_least_squares
from fitline_trainer.solvers.trace import Trace

DECORRELATE_ABOVE = 1e6  # A condition number. A penalty needs the terms themselves, and mixes of sparse ones are dense.
# Relative errors to stop at. A ridge that was itself estimated leaves a fit uncertain by far more than SMOOTHED.
EXACT, SMOOTHED, ROUGH = 1e-10, 1e-4, 1e-3
_MANY_TERMS = 200
_JOINING_PULL = 0.8  # The margin allows for rows at the corner of a loss, whose slope is not one number.
_MOST_LACKING = 0.1  # A rough lasso may lack this share of its terms: the last to join are weakest, and cost most.
_SMOOTHING = {EXACT: FINEST, SMOOTHED: 0.05, ROUGH: 0.01}  # What is left of a corner, beside the mean residual.


def solve(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    """Minimises the objective. If its minimum is at infinity, a weak prior holds the coefficients that run away."""
    if objective.function == Squared():
        return fit_squared(problem, objective, trace)
    if objective.is_penalised or problem.basis.is_sparse or problem.whitening.condition <= DECORRELATE_ABOVE:
        solution = _solve_on_rows(problem, objective, trace)
    else:
        mixed, mixed_trace, lift = decorrelated(problem, trace)
        solution = _solve_on_rows(mixed, objective, mixed_trace)
        step = None if solution.last_step is None else lift @ solution.last_step
        solution = replace(solution, theta=lift @ solution.theta, last_step=step)
    if (prior := separation_prior(problem, solution)) is None:
        return solution
    held = replace(objective, ridge=prior if objective.ridge is None else objective.ridge + prior)
    return replace(fit_glm(problem, held, None, trace, EXACT), separated=prior > 0)


def solve_roughly(problem: Problem, objective: Objective, start: Floats | None) -> Floats:
    """Solves to the few digits that cross-validation needs. `start` is the answer to a similar problem."""
    if objective.function == Squared():
        return rough_least_squares(problem, objective, start)
    return _descend(problem, objective, start, Trace(), ROUGH).theta


def _solve_on_rows(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    solution = _descend(problem, objective, None, trace, EXACT if objective.ridge is None else SMOOTHED)
    if exact_majority(problem, objective, solution):
        line = fit_pinball(problem, replace(objective, loss="absolute"), solution.theta, trace)
        if (bend := bend_at(problem, line.theta)) <= 1e-4 * (solution.bend or 0):
            return replace(line, objective=line.objective * bend, bend=bend)
    return solution


def _descend(problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float) -> Solution:
    if objective.l1 and len(problem.basis.encoder.terms) > _MANY_TERMS:
        return _on_working_set(problem, objective, start, trace, error)
    return _on_all_terms(problem, objective, start, trace, error)


def _on_working_set(
    problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float
) -> Solution:
    """Fits a lasso on a growing set of terms, until no other is pulled nearly as hard as the penalty holds it."""
    basis, gram, terms = problem.basis, problem.gram, problem.basis.encoder.terms
    owners = np.repeat(np.arange(len(terms)), basis.encoder.widths)
    theta, solution = np.zeros(1 + len(owners)) if start is None else start, None
    working, pulls = theta[1:] != 0, np.zeros(len(owners))
    while True:
        loss = Huber(solution.bend) if solution and solution.bend else objective.function
        gradient = problem.total(partial(loss_sums, loss, theta))[1] / gram.weight
        pulls[problem.standard.used] = np.abs(problem.hessian.slope(gradient))
        hardest = np.argsort(-pulls * ~working)[: max(_MANY_TERMS // 4, 2 * working.sum())]
        joining = hardest[(pulls * ~working)[hardest] > _JOINING_PULL * objective.l1]
        rough = error >= ROUGH and (pulls[joining] > objective.l1).sum() <= _MOST_LACKING * np.count_nonzero(theta[1:])
        if solution and (rough or not joining.size):
            return replace(solution, theta=theta, last_step=None)
        working = np.isin(owners, kept := np.union1d(owners[working], owners[[hardest[0], *joining]]))
        columns = np.flatnonzero(np.append([True, True], working))
        fewer = replace(basis, encoder=replace(basis.encoder, terms=tuple(terms[at] for at in kept)))
        part = Problem(problem.subset, fewer, gram.take(columns.tolist()))
        ridge, signs = (None if each is None else each[working] for each in (objective.ridge, objective.signs))
        lift = np.equal.outer(np.arange(len(theta)), columns[1:] - 1) * 1.0
        own, begin = replace(objective, ridge=ridge, signs=signs), theta @ lift if theta.any() else None
        solution = _on_all_terms(part, own, begin, _LiftedTrace(trace, lift), error)
        theta = lift @ solution.theta


def _on_all_terms(problem: Problem, objective: Objective, start: Floats | None, trace: Trace, error: float) -> Solution:
    if problem.basis.family:
        return fit_glm(problem, objective, start, trace, error)
    start = rough_least_squares(problem, objective) if start is None else start
    objective = with_converted_ridge(problem, objective, start)
    if objective.pinball:
        return fit_pinball(problem, objective, start, trace, _SMOOTHING[error])
    return fit_huber(problem, objective, start, trace, error)


def with_converted_ridge(problem: Problem, objective: Objective, near: Floats) -> Objective:
    """Scales the ridge by the loss's curvature around the fit `near`, so that it smooths as under squared loss."""
    if objective.ridge is None:
        return objective
    mix = np.append(1.0, -near)
    noise = np.sqrt(max(mix @ problem.gram.covariance @ mix, 1e-16))
    return replace(objective, ridge=objective.ridge * objective.function.typical_curvature(noise))


@dataclass(frozen=True, kw_only=True)
class _MixedBasis(Basis):
    mix: Floats

    def encode(self, block: Block) -> Batch:
        batch = super().encode(block)
        return replace(batch, dense=batch.times(self.mix))


class _LiftedTrace(Trace):
    def __init__(self, trace: Trace, lift: Floats) -> None:
        super().__init__()
        self._trace, self._lift = trace, lift

    def record(self, loss: float, theta: Floats) -> None:
        self._trace.record(loss, self._lift @ theta)
        self.epoch = self._trace.epoch


def decorrelated(problem: Problem, trace: Trace) -> tuple[Problem, Trace, Floats]:
    """Returns the problem in whitened terms, a trace for it, and the matrix that converts its parameters back."""
    basis, factor = problem.basis, problem.whitening.factor
    mix = np.zeros((FIRST_TERM + basis.encoder.size,) * 2)
    mix[TARGET, TARGET] = mix[ONE, ONE] = 1.0
    mix[PARAMETERS, FIRST_TERM : FIRST_TERM + factor.shape[1]] = problem.hessian.lift(factor)
    mixed = _MixedBasis(**basis.as_arguments(), mix=mix)
    lift = mix[PARAMETERS, PARAMETERS]
    return Problem(problem.subset, mixed), _LiftedTrace(trace, lift), lift
