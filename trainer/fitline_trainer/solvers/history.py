"""The published fit's descent, told in the data's own units."""

import sys

from fitline_models.core.arrays import Floats
from fitline_models.model.version import MAX_STEP_WEIGHTS, Step
from fitline_trainer.design.basis import Basis
from fitline_trainer.progress import Progress
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.trace import Trace
from fitline_trainer.solvers.units import Units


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
