"""The default optimizer: gradient descent that needs no tuning and arrives."""

from dataclasses import replace

from fitline_models.arrays import Floats
from fitline_trainer.descent.huber import bend_at, exact_majority, fit_huber
from fitline_trainer.descent.objective import Objective, Solution
from fitline_trainer.descent.pinball import fit_pinball
from fitline_trainer.descent.problem import Problem
from fitline_trainer.descent.squared import fit_roughly, fit_squared
from fitline_trainer.descent.trace import Trace
from fitline_trainer.descent.unmixing import unmixed

UNMIX_ABOVE = 1e6  # A condition number. A penalty needs the terms themselves, and mixes of sparse ones are dense.


def solve(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    if objective.loss == "squared":
        return fit_squared(problem, objective, trace)
    if objective.l1 or objective.l2 or problem.basis.is_sparse or problem.whitening.condition <= UNMIX_ABOVE:
        return _fit_robustly(problem, objective, trace)
    problem, trace, lift = unmixed(problem, trace)
    solution = _fit_robustly(problem, objective, trace)
    return replace(solution, theta=lift @ solution.theta)


def _fit_robustly(problem: Problem, objective: Objective, trace: Trace) -> Solution:
    start = _least_squares(problem, objective)
    if objective.pinball:
        return fit_pinball(problem, objective, start, trace)
    solution = fit_huber(problem, objective, start, trace)
    if exact_majority(problem, objective, solution):
        line = fit_pinball(problem, replace(objective, loss="absolute"), solution.theta, trace)
        if (bend := bend_at(problem, line.theta)) <= 1e-4 * (solution.bend or 0):
            return replace(line, objective=line.objective * bend, bend=bend)
    return solution


def solve_roughly(problem: Problem, objective: Objective, start: Floats | None) -> Floats:
    """To the few digits that a comparison between folds needs. `start` is the answer to a similar problem."""
    if objective.loss == "squared":
        return fit_roughly(problem, objective, start, Trace()).theta
    start = _least_squares(problem, objective) if start is None else start
    if objective.pinball:
        return fit_pinball(problem, objective, start, Trace(), finest=0.01).theta
    return fit_huber(problem, objective, start, Trace(), digits=1e-3).theta


def _least_squares(problem: Problem, objective: Objective) -> Floats:
    return fit_roughly(problem, replace(objective, loss="squared"), None, Trace()).theta
