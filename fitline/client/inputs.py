"""Defines what a caller brings to a store: a request to train, the options of a prediction, and its table."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, get_args

from fitline_models.core.errors import InputError
from fitline_models.inference.answers import OrAverage, OrSkip, PredictOptions
from fitline_models.io.sources.source import Source
from fitline_models.io.tables.table import Cells, Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_models.registry.job import Changes, Promotion
from fitline_models.registry.store.snapshot import Snapshot
from fitline_trainer.progress import Progress


@dataclass(frozen=True)
class TrainingRequest:
    """Asks for a new version. With no recipe, it retrains `name`, and `reading` says how the files are laid out."""

    name: str | None
    sources: Sequence[Source]
    recipe: Recipe | None
    promote: Promotion
    scheduler: str | None
    reading: Mapping[str, Any] = field(default_factory=dict)


class Trained(NamedTuple):
    """Answers a `TrainingRequest`."""

    snapshot: Snapshot
    changes: Changes | None  # None if no version was live before.


def predict_options(
    interval: float | None = None,
    explain: bool = False,
    unknown: OrAverage = "error",
    on_error: OrSkip = "error",
    missing: OrAverage = "error",
) -> PredictOptions:
    """Returns a caller's options for a prediction, or raises `InputError` if one is wrong."""
    if interval is not None and not (isinstance(interval, Real) and 0 < interval < 1):
        raise InputError(f"The interval cannot be {interval!r}. Give a number between 0 and 1, such as 0.95.")
    for name, value, kind in (
        ("unknown", unknown, OrAverage),
        ("on_error", on_error, OrSkip),
        ("missing", missing, OrAverage),
    ):
        if value not in (choices := get_args(kind)):
            raise InputError(f'{name} cannot be {value!r}. Use "{choices[0]}" or "{choices[1]}".')
    return PredictOptions(None if interval is None else float(interval), explain, unknown, on_error, missing)


def table_for(
    version: Version, sources: Sequence[Source], reading: Mapping[str, Any], scoring: bool = False
) -> AbstractContextManager[Table]:
    """Opens rows for a version. `reading` says how these files are laid out, since training's may have differed."""
    from fitline_models.io.sources.opening import open_table  # Polars is slow to import, and records need none.
    from fitline_models.model.recipe_schema import load_recipe

    target = version.fit.record.target.name
    expected = [feature.name for feature in version.fit.model.features] + ([target] if scoring else [])
    return open_table(sources, load_recipe({**reading, "target": target}), expected)


def tracked(table: Table, progress: Progress, stage: str) -> Table:
    """Returns the same table, which advances `progress` as its pieces are read."""

    def read(index: int, keys: Sequence[str], as_text: Collection[str]) -> Cells:
        progress.advance(stage, index / len(table.pieces))
        return table.pieces[index].read(keys, as_text)

    pieces = (replace(piece, reader=partial(read, index)) for index, piece in enumerate(table.pieces))
    return replace(table, pieces=tuple(pieces))
