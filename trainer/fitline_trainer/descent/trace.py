"""The steps that a descent takes."""

from collections.abc import Callable

from fitline_models.arrays import Floats

MAX_STEPS = 200


class Trace:
    """Counts epochs, and keeps a bounded number of them: the first ones, then ever more sparsely, and the last."""

    def __init__(
        self, on_step: Callable[[int, float, Floats], None] = lambda epoch, loss, theta: None
    ) -> None:
        self.epoch = -1  # The first point recorded is the start.
        self._on_step = on_step
        self._kept: list[tuple[int, float, Floats]] = []
        self._stride = 1

    def record(self, loss: float, theta: Floats) -> None:
        if self._kept and not self._keeps(self.epoch):
            self._kept.pop()
        self.epoch += 1
        if len(self._kept) == MAX_STEPS:
            self._stride *= 2
            self._kept = [step for step in self._kept if self._keeps(step[0])]
        self._kept.append((self.epoch, loss, theta.copy()))
        self._on_step(self.epoch, loss, theta)

    def _keeps(self, epoch: int) -> bool:
        return epoch < MAX_STEPS // 4 or epoch % self._stride == 0

    @property
    def steps(self) -> list[tuple[int, float, Floats]]:
        return self._kept
