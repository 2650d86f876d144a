"""Holds the state that every route shares, and the one function through which each prediction passes."""

from collections.abc import Callable
from wsgiref.types import WSGIEnvironment

from flask import Flask, current_app, request

from fitline_models.registry.jobs import Jobs
from fitline_service.access import Access
from fitline_service.serving.candidate import Answer, CandidateRunner
from fitline_service.serving.inference import CLIENT_LEFT, INFERENCE, LoadedModel, ModelCall, Options
from fitline_service.serving.model_cache import ModelCache, SharingStore
from fitline_service.settings import Settings


class Service:
    """Holds one app's settings, store and loaded models."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = SharingStore(settings.store)
        self.jobs = Jobs(self.store, settings.max_upload)
        self.cache = ModelCache(self.store, settings.default_model)
        self.candidates = CandidateRunner()
        # The app is built once and then forked. These run in each worker.
        self.on_start: list[Callable[[], None]] = [self.cache.start]
        self.on_stop: list[Callable[[], None]] = [self.candidates.stop]

    def start(self) -> None:
        for start in self.on_start:
            start()

    def stop(self) -> None:
        for stop in self.on_stop:
            stop()

    def begin(self, environ: WSGIEnvironment, options: Options, model: LoadedModel | None = None) -> ModelCall:
        """Starts the work of the version that `options` choose. From here on, even a refusal counts against it."""
        model = model or self.cache.predictor(options.model, options.version)
        length, client_left = environ.get("CONTENT_LENGTH"), environ.get(CLIENT_LEFT)
        inference = ModelCall(model, model, self.settings.max_rows, options.version is None, length, client_left)
        environ[INFERENCE] = inference
        return inference

    def predict(self, inference: ModelCall, respond: Callable[[ModelCall], Answer]) -> Answer:
        """Returns the answer to a request to predict, in any protocol: the chosen version's, or its candidate's.

        `respond` reads the rows, predicts and writes the answer. For a candidate it may be called on another thread,
        after the request has ended.
        """
        answer, live = respond(inference), inference.model
        if (entry := self.cache.candidates.get(live.version.name)) and inference.follows_live and inference.predicted:
            model, percent = entry
            if model.version.number != live.version.number:  # It may be being promoted just now.
                candidate = ModelCall(model, live, self.settings.max_rows)
                return self.candidates.take_part(inference, candidate, percent, respond) or answer
        return answer


def service_of(app: Flask) -> Service:
    service: Service = app.extensions["fitline"]
    return service


def current_service() -> Service:
    return service_of(current_app)


def is_admin() -> bool:
    """Tells whether the present request carries the admin token."""
    return current_service().access.is_admin(request.environ)
