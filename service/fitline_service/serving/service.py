"""What every route shares, and the one function through which each prediction passes."""

import sys
from collections.abc import Callable, Sequence
from typing import Any
from wsgiref.types import WSGIEnvironment

from flask import Flask, current_app, request

from fitline_models.core.errors import TooLargeError
from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction, PredictOptions, Score
from fitline_models.registry.jobs import Jobs
from fitline_service.access import Access
from fitline_service.serving import pace, served
from fitline_service.serving.loaded import LoadedModel
from fitline_service.serving.model_cache import ModelCache
from fitline_service.serving.options import Options
from fitline_service.serving.sharing import SharingStore
from fitline_service.settings import MB, Settings

MAX_WORK = 500_000_000  # Multiplications in one request: a few seconds at worst.
MAX_EXPLANATION = 64 * MB
MAX_SKIPPED = 100_000
_QUICK_WORK, _LIGHT_WORK = 1_000_000, 20_000_000
_LIGHT_CELLS = 200_000
_SET_UP_ROWS = 1000  # Calling NumPy for a step costs about as much as that step over this many rows.
_QUICK_EXPLANATION, _LIGHT_EXPLANATION = 256 * 1024, 2 * MB


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = SharingStore(settings.store)
        self.jobs = Jobs(self.store, settings.max_upload)
        self.catalog = ModelCache(self.store, settings.default_model)
        # The app is built once and then forked. These run in each worker.
        self.on_start: list[Callable[[], None]] = [self.catalog.start]
        self.on_stop: list[Callable[[], None]] = []

    def start(self) -> None:
        for start in self.on_start:
            start()

    def stop(self) -> None:
        for stop in self.on_stop:
            stop()

    def choose(self, environ: WSGIEnvironment, options: Options) -> LoadedModel:
        """From here on, even a refusal counts against the version."""
        model: LoadedModel = environ.get(served.INSTEAD) or self.catalog.predictor(options.model, options.version)
        served.note_choice(environ, model.version, named=options.version is not None)
        return model

    def read(self, model: LoadedModel, rows: Sequence[Any], columns: Sequence[str] | None = None) -> Rows:
        self.check_size(model, len(rows))
        return model.reader.read(rows, columns)

    def predict(
        self,
        model: LoadedModel,
        rows: Rows,
        asked: PredictOptions = PredictOptions(),  # noqa: B008 - Asked is frozen.
        environ: WSGIEnvironment | None = None,
    ) -> Prediction:
        """Monitoring finds the outcome in `environ`, which is that of Flask's request unless given."""
        environ = environ or request.environ
        served.note_version(environ, model.version)
        self.check_size(model, len(rows), asked)
        prediction = model.predict(rows, asked)
        pace.stop_if_abandoned()
        served.note_predicted(environ, rows, prediction)
        _check_skipped(environ)
        return prediction

    def score(self, model: LoadedModel, rows: Rows, asked: PredictOptions) -> Score:
        served.note_version(request.environ, model.version)
        self.check_size(model, len(rows), asked)
        score = model.score(rows, asked)
        served.note_scored(request.environ, len(rows), score.skipped)
        _check_skipped(request.environ)
        return score

    def check_size(self, model: LoadedModel, rows: int, asked: PredictOptions = PredictOptions()) -> None:  # noqa: B008
        """A short row may stand for much work and a long answer, so the body's size is not limit enough."""
        work = model.work_for_a_row(asked)
        most = min(self.settings.max_rows, max(1, MAX_WORK // work))
        explanation = rows * model.explanation_bytes if asked.explain else 0
        if asked.explain:
            most = min(most, MAX_EXPLANATION // max(1, model.explanation_bytes))
        if rows > most:
            raise TooLargeError(
                f"A request of this kind may hold {most:,} rows for this model. "
                "Send them in several requests, or use: fitline predict"
            )
        pace.stop_if_abandoned()
        cells = rows * len(model.model.features)
        if rows * work > _LIGHT_WORK or cells > _LIGHT_CELLS or explanation > _LIGHT_EXPLANATION:
            pace.is_heavy()
        slow = (rows + _SET_UP_ROWS) * work > _QUICK_WORK or explanation > _QUICK_EXPLANATION
        if slow or (asked.interval is not None and "scipy.special" not in sys.modules):
            pace.may_be_slow()


def _check_skipped(environ: WSGIEnvironment) -> None:
    """A row of three bytes may earn three messages."""
    if environ.get(served.SKIPPED, 0) > MAX_SKIPPED:
        raise TooLargeError(
            f'More than {MAX_SKIPPED:,} rows are refused. Leave out "on_error" to see why, or use: fitline predict'
        )


def service_of(app: Flask) -> Service:
    service: Service = app.extensions["fitline"]
    return service


def current_service() -> Service:
    return service_of(current_app)
