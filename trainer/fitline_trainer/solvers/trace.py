"""Records the steps that a descent takes."""

import sys

from fitline_models.core.arrays import Floats
from fitline_models.model.version import MAX_STEP_WEIGHTS, Step
from fitline_trainer.design.basis import Basis
from fitline_trainer.progress import Progress
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.units import Units

MAX_STEPS = 200


class Trace:
    """Counts epochs, and keeps a bounded number: the first ones, then ever fewer, and the last."""

    def __init__(self, is_read: bool = True) -> None:
        self.is_read = is_read  # If nobody reads the steps, a solver may go straight to the optimum.
        self.epoch = -1  # The first point recorded is the start.
        self.kept: list[tuple[int, float, Floats]] = []
        self._stride = 1

    def record(self, loss: float, theta: Floats) -> None:
        if self.kept and not self._keeps(self.epoch):
            self.kept.pop()
        self.epoch += 1
        if len(self.kept) == MAX_STEPS:
            self._stride *= 2
            self.kept = [step for step in self.kept if self._keeps(step[0])]
        self.kept.append((self.epoch, loss, theta.copy()))

    def _keeps(self, epoch: int) -> bool:
        return epoch < MAX_STEPS // 4 or epoch % self._stride == 0


class History(Trace):
    def __init__(self, basis: Basis, objective: Objective, log_every: int | None, progress: Progress) -> None:
        super().__init__()
        self._units, self._scale = Units(basis), basis.target.scale
        self._objective, self._log_every, self._progress = objective, log_every, progress

    def record(self, loss: float, theta: Floats) -> None:
        super().record(loss, theta)
        if self._log_every and self.epoch and self.epoch % self._log_every == 0:
            self._progress.log(self._step(self.epoch, loss, theta))

    def _step(self, epoch: int, loss: float, theta: Floats) -> Step:
        bias, *weights = self._units.roughly(theta)[: 1 + MAX_STEP_WEIGHTS].tolist()
        loss = min(self._objective.in_target_units(loss, self._scale), sys.float_info.max)
        return Step(epoch, loss, bias, tuple(weights))

    def steps(self) -> tuple[Step, ...]:
        return tuple(self._step(*each) for each in self.kept)
