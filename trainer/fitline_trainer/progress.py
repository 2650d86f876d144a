"""Tells a front end how far a training has come."""

from fitline_models.model.version import Step


class Progress:
    """Ignores everything. A front end overrides what it shows, and may raise to stop the training."""

    def advance(self, stage: str, done: float) -> None:
        """Receives the share of the training that is `done`. It is called often, on the training's thread."""

    def log(self, step: Step) -> None:
        """Receives a step of the published fit, every `--log-every` epochs."""


class Stages:
    """Reports the fit's half of the progress. A stage's passes are not known beforehand, so it slows near its end."""

    def __init__(self, progress: Progress, parts: int, epochs: int | None = None) -> None:
        self._progress, self._parts, self._epochs = progress, parts, epochs
        self._stage, self._start, self._end, self._ticks = "", 0.5, 0.5, 0

    def begin(self, stage: str, end: float) -> None:
        self._stage, self._start, self._end, self._ticks = stage, self._end, end, 0
        self._progress.advance(stage, self._start)

    def tick(self) -> None:
        """Counts one part as read. With a given number of epochs, the stage's name counts the passes too."""
        self._ticks += 1
        passes = self._ticks / self._parts
        stage = f"{self._stage}, pass {passes:,.0f}" if self._epochs else self._stage
        share = passes / (passes + (self._epochs or 2))
        self._progress.advance(stage, self._start + share * (self._end - self._start))
