"""Terms that nearly repeat each other, replaced by uncorrelated mixes of them.

A robust loss weighs a few rows far above the rest, which multiplies the condition number. The mixes leave room for it.
"""

from dataclasses import dataclass

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import FIRST_TERM, ONE, PARAMETERS, TARGET, Batch
from fitline_trainer.design.dataset import Block
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.trace import Trace


@dataclass(frozen=True, kw_only=True)
class _MixedBasis(Basis):
    mix: Floats

    def encode(self, block: Block) -> Batch:
        batch = super().encode(block)
        return Batch(batch.times(self.mix), None, batch.weights)


class _LiftedTrace(Trace):
    def __init__(self, trace: Trace, lift: Floats) -> None:
        super().__init__()
        self._trace, self._lift = trace, lift

    def record(self, loss: float, theta: Floats) -> None:
        self._trace.record(loss, self._lift @ theta)
        self.epoch = self._trace.epoch


def decorrelated(problem: Problem, trace: Trace) -> tuple[Problem, Trace, Floats]:
    """The same problem in the mixes, a trace for it, and the matrix that turns its parameters back."""
    basis, factor = problem.basis, problem.whitening.factor
    mix = np.zeros((FIRST_TERM + basis.encoder.size,) * 2)
    mix[TARGET, TARGET] = mix[ONE, ONE] = 1.0
    mix[PARAMETERS, FIRST_TERM : FIRST_TERM + factor.shape[1]] = problem.hessian.lift(factor)
    mixed = _MixedBasis(**basis.as_arguments(), mix=mix)
    lift = mix[PARAMETERS, PARAMETERS]
    return Problem(problem.subset, mixed), _LiftedTrace(trace, lift), lift
