"""Where features repeat each other, many fits predict alike. Some give two of them huge effects that cancel."""

from dataclasses import replace

import numpy as np

from fitline_trainer.solvers.learning import Learned


def with_smallest_effects(learned: Learned) -> Learned:
    """The fit among those whose terms' effects have the least variance in sum.

    The descent ends at the least sum of squared coefficients, which is the same thing until a term has several columns.
    """
    problem, objective = learned.problem, learned.choice.objective
    if objective.is_penalised or not any(term.has_table for term in problem.basis.encoder.terms):
        return learned
    if not (flat := problem.whitening.flat).size:
        return learned
    columns = problem.basis.encoder.columns.values()
    terms = np.repeat(np.arange(len(columns)), [each.stop - each.start for each in columns])[problem.standard.used]
    pulled = (problem.hessian.matrix * (terms[:, None] == terms)) @ flat
    along = np.linalg.lstsq(flat.T @ pulled, pulled.T @ problem.standard.coordinates(learned.solution.theta), 1e-10)[0]
    theta = learned.solution.theta - problem.hessian.lift(flat @ along)
    return replace(learned, solution=replace(learned.solution, theta=theta))
