"""Shows progress on standard error: a bar on a terminal, and the lines of `--log-every` anywhere."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import RenderableType

from fitline.cli.terminal import console
from fitline_models.model.version import Step
from fitline_models.reporting.wording import printable, step_line
from fitline_trainer.progress import Progress

_QUIET_SECONDS = 0.5  # Work that ends sooner shows no bar.


class _ProgressBar(rich.progress.Progress):
    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS
        errors = console(stderr=True)
        super().__init__(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=errors,
            transient=True,
            redirect_stdout=False,
            disable=not errors.is_interactive,
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        return super().get_renderables() if time.monotonic() >= self._due else ()


class _TerminalProgress(Progress):
    def __init__(self, bar: _ProgressBar) -> None:
        self._bar = bar
        self._task = bar.add_task("Starting", total=1)

    def advance(self, stage: str, done: float) -> None:
        self._bar.update(self._task, description=printable(stage[:1].upper() + stage[1:]), completed=done)

    def log(self, step: Step) -> None:
        self._bar.console.print(step_line(step), soft_wrap=True)


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    with _ProgressBar() as bar:
        yield _TerminalProgress(bar)
