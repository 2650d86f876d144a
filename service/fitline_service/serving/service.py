"""Holds the state that every route shares, and the one function through which each prediction passes."""

import os
import threading
from collections.abc import Callable
from weakref import WeakValueDictionary
from wsgiref.types import WSGIEnvironment

from flask import Flask, current_app

from fitline_models.model.version import Version
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_service.access import Access
from fitline_service.serving import served
from fitline_service.serving.candidate import Answer, Candidates
from fitline_service.serving.loaded import LoadedModel, Run
from fitline_service.serving.model_cache import ModelCache
from fitline_service.serving.options import Options
from fitline_service.settings import Settings


class SharingStore(Store):
    """Reads one version at a time, and shares any that this process still holds: a wide one takes hundreds of MB."""

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        super().__init__(location)
        self._reading = threading.Lock()
        self._held: WeakValueDictionary[tuple[str, int, str], Version] = WeakValueDictionary()

    def load(self, name: str, number: int | None = None) -> Version:
        number = self.state(name).number(number)
        key = name, number, self.manifest(name, number).fit_id
        if version := self._held.get(key):
            return version
        with self._reading:
            version = self._held[key] = self._held.get(key) or self.read(name, number)
            return version


class Service:
    """Holds one app's settings, store and loaded models."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = SharingStore(settings.store)
        self.jobs = Jobs(self.store, settings.max_upload)
        self.catalog = ModelCache(self.store, settings.default_model)
        self.candidates = Candidates()
        # The app is built once and then forked. These run in each worker.
        self.on_start: list[Callable[[], None]] = [self.catalog.start]
        self.on_stop: list[Callable[[], None]] = []

    def start(self) -> None:
        for start in self.on_start:
            start()

    def stop(self) -> None:
        for stop in self.on_stop:
            stop()

    def begin(self, environ: WSGIEnvironment, options: Options, model: LoadedModel | None = None) -> Run:
        """Starts the work of the version that `options` choose. From here on, even a refusal counts against it."""
        model = model or self.catalog.predictor(options.model, options.version)
        environ[served.VERSION], environ[served.FOLLOWS_LIVE] = model.version, options.version is None
        return Run(model, model, environ, self.settings.max_rows)

    def predict(self, run: Run, respond: Callable[[Run], Answer]) -> Answer:
        """Returns the answer to a request to predict, in any protocol: the chosen version's, or its candidate's.

        `respond` reads the rows, predicts and writes the answer. For a candidate it may be called on another thread,
        after the request has ended.
        """
        answer, live = respond(run), run.model
        if (entry := self.catalog.candidates.get(live.version.name)) and run.notes[served.FOLLOWS_LIVE]:
            candidate, percent = entry
            # It may be being promoted just now.
            if candidate.version.number != live.version.number and served.PREDICTED in run.notes:
                rival = Run(candidate, live, {}, self.settings.max_rows)
                return self.candidates.take_part(run, rival, percent, respond) or answer
        return answer


def service_of(app: Flask) -> Service:
    service: Service = app.extensions["fitline"]
    return service


def current_service() -> Service:
    return service_of(current_app)
