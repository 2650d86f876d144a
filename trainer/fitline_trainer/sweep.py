"""Fits the same rows once for each value of an option."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fitline_models.core.errors import DivergedError
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Step
from fitline_models.reporting.trials import Sweep, Trial
from fitline_trainer.design.cluster import open_pool
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.parallel import Pool
from fitline_trainer.fit import fit_dataset
from fitline_trainer.ingest import prepare
from fitline_trainer.progress import Progress

_MOST_STEPS = 1_000


def sweep(
    sources: Sequence[Source], option: str, recipes: Mapping[str, Recipe], scheduler: str | None, progress: Progress
) -> Sweep:
    """Fits each of `recipes`, which are by value as typed and differ only in `option`. The data is read once."""
    first = next(iter(recipes.values()))
    with (
        open_table(sources, first, [first.target]) as table,
        open_pool(scheduler) as pool,
        prepare(table, first, pool, progress) as dataset,
    ):
        trials = tuple(
            _trial(value, recipe, dataset, pool, _SweepProgress(progress, value, index, len(recipes)))
            for index, (value, recipe) in enumerate(recipes.items())
        )
    return Sweep(option, trials)


def _trial(value: str, recipe: Recipe, dataset: Dataset, pool: Pool, watcher: "_SweepProgress") -> Trial:
    try:
        fit = fit_dataset(dataset, replace(recipe, log_every=1), pool, watcher)
    except DivergedError as error:
        return Trial(value, recipe, None, tuple(watcher.steps), str(error))
    return Trial(value, recipe, fit, fit.history)


class _SweepProgress(Progress):
    """Follows one fit. It keeps the first steps, since a fit that diverges leaves no history."""

    def __init__(self, whole: Progress, value: str, index: int, count: int) -> None:
        self._whole, self._value, self._index, self._count = whole, value, index, count
        self.steps: list[Step] = []

    def advance(self, stage: str, done: float) -> None:
        # Reading takes the first half of a training's progress, and the fits share the second.
        self._whole.advance(f"{stage} ({self._value})", 0.5 + (self._index / 2 + done - 0.5) / self._count)

    def log(self, step: Step) -> None:
        if len(self.steps) < _MOST_STEPS:
            self.steps.append(step)
