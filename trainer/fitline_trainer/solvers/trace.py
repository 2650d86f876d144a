"""The steps that a descent takes."""

from fitline_models.core.arrays import Floats

MAX_STEPS = 200


class Trace:
    """Counts epochs, and keeps a bounded number: the first ones, then ever fewer, and the last."""

    def __init__(self) -> None:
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
