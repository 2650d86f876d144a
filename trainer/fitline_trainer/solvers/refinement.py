"""Finds the last digits of least squares by iterative refinement, from a gradient in twice the precision."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import PARAMETERS
from fitline_trainer.design.compensated import Pair, add, multiply, sum_rows
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import total_of
from fitline_trainer.solvers.objective import Objective, Solution
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.trace import Trace
from fitline_trainer.solvers.whitening import Whitening

_MAX_STEPS = 12
_CELLS_AT_ONCE = 30_000


@dataclass(frozen=True)
class _Sums:
    pull: Pair  # Σ w·r·[1, terms]
    squares: float  # Σ w·r²

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(add(self.pull, other.pull), self.squares + other.squares)


def refine(problem: Problem, objective: Objective, whitening: Whitening, start: Floats, trace: Trace) -> Solution:
    theta, weight, previous = (start, np.zeros_like(start)), problem.gram.weight, np.inf
    small = problem.rows * len(start) <= _CELLS_AT_ONCE
    for count in range(_MAX_STEPS):
        sums = problem.subset.total(partial(_block_sums, problem.basis, theta))
        gradient, z = -sums.pull[0] / weight, problem.standard.coordinates(theta[0])
        value = sums.squares / weight / 2 + objective.l2 * float(z @ z) / 2
        if count:
            trace.record(value, theta[0])
        step = problem.hessian.step(whitening.move(problem.hessian.slope(gradient) + objective.l2 * z), gradient)
        theta = add(theta, (step, np.zeros_like(step)))
        size = np.abs(step).max() / (np.abs(theta[0]).max() or 1.0)
        # Digits beyond a double's still count, as converting to raw units cancels some. Take them when cheap.
        if size <= (1e-20 if small else 1e-10) or (count > 1 and size > previous / 2):
            break
        previous = size
    return Solution(theta[0], value, bool(size <= 1e-8), remainder=theta[1])


def _block_sums(basis: Basis, theta: Pair, block: Block) -> _Sums:
    size = max(32, _CELLS_AT_ONCE // len(theta[0]))
    pieces = (block.take(slice(start, start + size)) for start in range(0, len(block.rows), size))
    return total_of(_sums(basis.encode_exactly(piece), piece.weights, theta) for piece in pieces)


def _sums(columns: Pair, weights: Floats | None, theta: Pair) -> _Sums:
    high, low = multiply(columns, (np.append(1.0, -theta[0]), np.append(0.0, -theta[1])))
    residuals = sum_rows((high.T, low.T))
    weighted = residuals if weights is None else multiply(residuals, (weights, np.zeros_like(weights)))
    pull = sum_rows(
        multiply((columns[0][:, PARAMETERS], columns[1][:, PARAMETERS]), (weighted[0][:, None], weighted[1][:, None]))
    )
    return _Sums(pull, float(weighted[0] @ residuals[0]))
