"""A request adds itself to a batch in memory. A timer writes the batch, so that no request waits on a file."""

from __future__ import annotations  # Or an inner function's would be worked out for every request.

import logging
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from random import getrandbits
from time import perf_counter, time
from typing import Any
from weakref import WeakSet
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import numpy as np

from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction
from fitline_models.model.version import Version
from fitline_models.registry.store import Store
from fitline_service.serving.candidate import Trial
from fitline_service.serving.served import FOLLOWS_LIVE, PREDICTED, REQUEST_ID, ROUTE, ROWS, SKIPPED, UNSENT, VERSION
from fitline_service.settings import Settings
from fitline_service.telemetry.drift.counts import Counts
from fitline_service.telemetry.drift.sampling import Sampler
from fitline_service.telemetry.flusher import Flusher
from fitline_service.telemetry.journalling import Journalling
from fitline_service.telemetry.ledger import PATIENCE_SECONDS, Ledger, add_counts, add_events
from fitline_service.telemetry.logs import AccessLines
from fitline_service.telemetry.traffic import Traffic

FLUSH_SECONDS = 1.0  # A flush takes about 3 ms. More often, it would show in the 99th percentile.
NO_ROUTE = "unmatched"
_is_request_id = re.compile(r"[\w.:/=+@;-]{1,128}", re.ASCII).fullmatch
_log = logging.getLogger("fitline.monitoring")


@dataclass
class _Batch:
    marker: Path | None
    traffic: Traffic = field(default_factory=Traffic)
    lines: AccessLines = field(default_factory=AccessLines)
    events: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    journal: Journalling = field(default_factory=Journalling)
    # By version, and by whether the requests followed the live one.
    samplers: defaultdict[tuple[Version, bool], Sampler] = field(default_factory=lambda: defaultdict(Sampler))


class Recorder:
    """WSGI middleware. It gives each request an id, and records how the request was answered."""

    def __init__(self, app: WSGIApplication, settings: Settings, store: Store) -> None:
        self._app, self._drift, self._access_log = app, settings.drift, settings.access_log
        self._ledger = Ledger(settings.scratch)
        self.keeper = Flusher(store, self._ledger)
        self._journal = bool(self.keeper.retention)
        self._batch: _Batch | None = None
        self._adding = threading.Lock()
        self._flushing = threading.Lock()
        self._stopping = threading.Event()
        self._timers: WeakSet[threading.Thread] = WeakSet()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started = perf_counter()
        request_id = environ.get("HTTP_X_REQUEST_ID")
        if not (request_id and _is_request_id(request_id)):
            request_id = f"{getrandbits(64):016x}"
        environ[REQUEST_ID] = request_id

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            self._record(environ, int(status[:3]), perf_counter() - started)
            return start_response(status, [*headers, ("X-Request-ID", request_id)], *error)

        return self._app(environ, start)

    def _record(self, environ: WSGIEnvironment, status: int, seconds: float) -> None:
        version, succeeded = environ.get(VERSION), status < 400
        route = environ.get(ROUTE, NO_ROUTE)  # Never the path: a client must not be able to create a label.
        kind = route, environ["REQUEST_METHOD"], status, version and version.name, version and version.number
        rows = environ.get(ROWS, 0) if succeeded else 0
        with self._adding:
            batch = self._batch or self._begin()
            batch.traffic.add(kind, rows, seconds)
            if self._access_log:
                batch.lines.add(environ, kind, rows, seconds)
            if succeeded and version:
                if SKIPPED in environ:
                    batch.events["skipped_rows", version.name, version.number] += environ[SKIPPED]
                for read, answer in environ.get(PREDICTED, ()):
                    self._record_rows(batch, read, answer, time(), UNSENT in environ, environ.get(FOLLOWS_LIVE, True))

    def _record_rows(
        self, batch: _Batch, rows: Rows, prediction: Prediction, now: float, shadow: bool, live: bool
    ) -> None:
        version, codes, predictions = prediction.version, prediction.codes, prediction.predictions
        numbers = rows.numbers
        if prediction.sent_ids and self._journal:
            batch.journal.answered[version, shadow].append((now, prediction.sent_ids, predictions))
        if self._drift and not shadow and prediction.skipped < len(predictions):
            if prediction.skipped:
                kept = ~np.isnan(predictions)
                numbers, codes, predictions = numbers[kept], [each[kept] for each in codes], predictions[kept]
            batch.samplers[version, live].add(numbers, codes, predictions, now)

    def record_trial(self, trial: Trial) -> None:
        with self._adding:
            (batch := self._batch or self._begin()).journal.add_trial(trial)
            for part in trial.parts:
                self._record_rows(batch, *part, trial.at, not trial.sent, True)

    def _begin(self) -> _Batch:
        batch = _Batch(self._ledger.announce())
        timer = threading.Thread(target=self._finish, args=[batch], name="monitoring")
        timer.start()
        self._timers.add(timer)
        self._batch = batch
        return batch

    def _finish(self, batch: _Batch) -> None:
        self._stopping.wait(FLUSH_SECONDS)
        self._flush()
        batch.lines.write()

    def stop(self) -> None:
        """A worker that is about to exit still counts and logs its last requests."""
        self._stopping.set()
        self._flush()
        with self._adding:
            timers = list(self._timers)
        for timer in timers:
            timer.join(PATIENCE_SECONDS)
        self.keeper.stop()

    def settled_ledger(self) -> Ledger:
        """The ledger, once it holds every request that any worker had answered."""
        self._flush()
        self._ledger.await_batches()
        return self._ledger

    def settle_journals(self) -> Ledger:
        """Waits, briefly, until the store holds every prediction that any of this server's workers had made."""
        self.settled_ledger().hurry()
        self.keeper.write_journals()
        self._ledger.await_batches()
        return self._ledger

    def _flush(self) -> None:
        with self._flushing:
            with self._adding:
                batch, self._batch = self._batch, None
            if batch is None:
                return
            try:
                self._write(batch)
            except Exception:
                _log.exception("The counts of the latest requests were lost.")
            if batch.marker:
                batch.marker.unlink(missing_ok=True)

    def _write(self, batch: _Batch) -> None:
        now = time()
        for version, entry in batch.journal.entries(batch.events):
            if self._journal:
                self.keeper.journal(version, entry, batch.events)
        counted = [(version, Counts.of(version, live, each, now)) for (version, live), each in batch.samplers.items()]
        batch.samplers.clear()
        with self._ledger.transaction() as database:
            batch.traffic.write(database)
            add_events(database, batch.events)
            for version, counts in counted:
                add_counts(database, version.name, version.identity, counts, now)
        self.keeper.counted(version for version, _ in counted)
