"""Defines `fitline.train` and `fitline.retrain`."""

import warnings
from collections.abc import Sequence
from typing import Any

from fitline.api.model import StoredModel
from fitline.api.results import FitlineWarning
from fitline.client import Location, connect
from fitline.client.interface import TrainingRequest
from fitline_models.io.sources.source import Source, with_query
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Step
from fitline_models.registry.job import Promotion
from fitline_models.reporting.wording import step_line
from fitline_trainer.progress import Progress


class _Printing(Progress):
    def log(self, step: Step) -> None:
        print(step_line(step))


def train(
    data: Source | list[Source],
    target: str,
    *,
    name: str | None = None,
    store: Location = None,
    promote: Promotion = "auto",
    scheduler: str | None = None,
    query: str | None = None,
    **recipe: Any,
) -> StoredModel:
    """Fits a path, a frame or a list of those, and stores a new version.

    `recipe` takes the options of `fitline train`, with underscores: `l2="auto"`, `log_target=True`.
    """
    checked = load_recipe({**recipe, "target": target})
    return _trained(store, TrainingRequest(name, _sources(data, query), checked, promote, scheduler))


def retrain(
    name: str,
    data: Source | list[Source],
    *,
    store: Location = None,
    promote: Promotion = "auto",
    scheduler: str | None = None,
    query: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> StoredModel:
    """Fits new data with the options and features of the live version. Its file may be laid out anew."""
    reading = {"sheet": sheet, "header_row": header_row, "encoding": encoding, "delimiter": delimiter}
    return _trained(store, TrainingRequest(name, _sources(data, query), None, promote, scheduler, reading))


def _sources(data: Source | list[Source], query: str | None) -> Sequence[Source]:
    return with_query(list(data) if isinstance(data, list | tuple) else [data], query)


def _trained(store: Location, request: TrainingRequest) -> StoredModel:
    model = StoredModel(connect(store).train(request, _Printing()).snapshot)
    if model.held:
        message = f"{model.name}:{model.version} was stored, but is not live. {model.held}"
        warnings.warn(message, FitlineWarning, stacklevel=3)
    return model
