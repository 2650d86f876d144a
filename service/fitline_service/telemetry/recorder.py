"""Adds each request to a batch in memory. A timer writes the batch, so that no request waits on a file."""

from __future__ import annotations  # Or an inner function's would be worked out for every request.

import logging
import re
import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from http import HTTPMethod
from operator import add
from random import getrandbits
from time import perf_counter, time
from typing import Any
from weakref import WeakSet
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import numpy as np

from fitline_models.model.version import Version
from fitline_models.monitoring.entries import Answered, Differences, Entry, Shadowed, predicted_entries
from fitline_models.registry.store import Store
from fitline_service.serving.candidate import ComparedRequest
from fitline_service.serving.inference import INFERENCE, ROUTE, ModelCall
from fitline_service.serving.model_cache import CATCH_UP_SECONDS
from fitline_service.settings import Settings
from fitline_service.telemetry.drift.counts import Counts
from fitline_service.telemetry.drift.sampling import Sampler
from fitline_service.telemetry.flusher import Flusher
from fitline_service.telemetry.ledger import BATCHES, DriftCounts, Ledger, RequestLabels
from fitline_service.telemetry.logs import REQUEST_ID, AccessLines

BATCH_SECONDS = 1.0  # A flush takes a few milliseconds. More often, it would show in the 99th percentile.
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_METHODS = {name: name for name in HTTPMethod.__members__}
_is_request_id = re.compile(r"[\w.:/=+@;-]{1,128}", re.ASCII).fullmatch
_log = logging.getLogger("fitline.monitoring")


class _Unflushed:
    """Holds what has been recorded since the last flush."""

    def __init__(self, lock: int) -> None:
        self.lock, self.lines = lock, AccessLines()
        self.requests: defaultdict[RequestLabels, list[float]] = defaultdict(lambda: [0, 0.0, 0])
        self.events: Counter[tuple[str, str, int]] = Counter()
        self.answered: defaultdict[tuple[Version, bool], list[Answered]] = defaultdict(list)  # By version and shadow.
        self.compared: defaultdict[tuple[Version, Version], list[ComparedRequest]] = defaultdict(list)
        # By version, and by whether the requests followed the live one.
        self.samplers: defaultdict[tuple[Version, bool], Sampler] = defaultdict(Sampler)

    def entries(self) -> Iterator[tuple[Version, Entry]]:
        """Yields the journal's entries, and adds what the candidates did to `events`."""
        for (version, shadow), answers in self.answered.items():
            yield from ((version, entry) for entry in predicted_entries(version, answers, shadow))
        for (live, candidate), compared in self.compared.items():
            shadowed, place = _shadowed(live.number, candidate.number, compared), (candidate.name, candidate.number)
            self.events["candidate_rows", *place] += shadowed.differences.rows
            self.events["candidate_refused_rows", *place] += shadowed.refused
            self.events["candidate_dropped_rows", *place] += shadowed.dropped
            yield live, shadowed


class Recorder:
    """Gives each request an id, and records how the request was answered. It is WSGI middleware."""

    def __init__(self, app: WSGIApplication, settings: Settings, store: Store) -> None:
        self._app, self._drift, self._access_log = app, settings.drift, settings.access_log
        self.ledger = Ledger()
        self.flusher = Flusher(store, self.ledger)
        self._journal = bool(self.flusher.retention)
        self._batch: _Unflushed | None = None
        self._adding, self._flushing, self._stopping = threading.Lock(), threading.Lock(), threading.Event()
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
        # Never the path, nor a made-up method: a client must not be able to create a label.
        route, method = environ.get(ROUTE, "unmatched"), _METHODS.get(environ["REQUEST_METHOD"], "other")
        name, number, rows = None, None, 0
        if inference := environ.get(INFERENCE):
            sent = inference.replaced_by or inference
            name, number, rows = sent.model.version.name, sent.model.version.number, sent.rows_answered * (status < 400)
        labels = route, method, status, name, number, bisect_left(BUCKETS, seconds)
        with self._adding:
            batch = self._batch or self._begin()
            sums = batch.requests[labels]
            sums[0] += 1
            sums[1] += seconds
            sums[2] += rows
            if self._access_log:
                batch.lines.add(environ, labels, rows, seconds)
            if inference:
                self._record_inference(batch, inference, status, self._drift and route not in ("/score", "/forecast"))

    def _record_inference(self, batch: _Unflushed, inference: ModelCall, status: int, drift: bool) -> None:
        sent, live = inference.replaced_by or inference, inference.follows_live
        version, shadow = sent.model.version, sent is not inference
        if status < 400:
            if sent.rows_skipped:
                batch.events["skipped_rows", version.name, version.number] += sent.rows_skipped
            for rows, prediction in inference.predicted:
                self._record_rows(batch, (time(), rows, prediction), shadow, drift and not shadow, live)
        elif status == 422 and drift:
            batch.samplers[version, live].refused += inference.rows_asked or 1

    def record_compared(self, compared: ComparedRequest) -> None:
        with self._adding:
            batch, sent = self._batch or self._begin(), compared.sent
            batch.compared[compared.live, compared.candidate].append(compared)
            for rows, prediction in compared.parts:
                self._record_rows(batch, (compared.at, rows, prediction), not sent, self._drift and sent, True)

    def _record_rows(self, batch: _Unflushed, answered: Answered, shadow: bool, drift: bool, live: bool) -> None:
        now, rows, prediction = answered
        version = prediction.version
        if self._journal and (prediction.sent_ids or version.fit.record.series):
            batch.answered[version, shadow].append(answered)
        if drift:
            batch.samplers[version, live].add(rows.numbers, prediction, now)

    def _begin(self) -> _Unflushed:
        self._batch = batch = _Unflushed(self.ledger.lock_pending(BATCHES))
        timer = threading.Thread(target=self._finish, args=[batch.lines], name="monitoring")
        timer.start()
        self._timers.add(timer)
        return batch

    def _finish(self, lines: AccessLines) -> None:
        self._stopping.wait(BATCH_SECONDS)
        self.flush()
        lines.write()

    def stop(self) -> None:
        """Counts and logs the last requests of a worker that is about to exit."""
        self._stopping.set()
        self.flush()
        with self._adding:
            timers = list(self._timers)
        for timer in timers:
            timer.join(CATCH_UP_SECONDS)
        self.flusher.stop()

    def flush(self) -> None:
        """Adds the batch to the ledger, and hands its journal entries to the flusher."""
        with self._flushing:
            with self._adding:
                batch, self._batch = self._batch, None
            if batch:
                try:
                    self._write(batch)
                except Exception:
                    _log.exception("The counts of the latest requests were lost.")
                self.ledger.release(batch.lock)

    def _write(self, batch: _Unflushed) -> None:
        for version, entry in batch.entries():
            if self._journal:
                lost, place = self.flusher.journal(version, entry), (version.name, version.number)
                batch.events["journal_lost_rows", *place] += lost
                batch.events["journal_rows", *place] += len(getattr(entry, "ids", ())) - lost
        now = time()
        counted = [(version, Counts.of(version, live, each, now)) for (version, live), each in batch.samplers.items()]
        with self.ledger.totals() as totals:
            for labels, sums in batch.requests.items():
                totals.requests[labels] = list(map(add, totals.requests.get(labels, [0, 0, 0]), sums))
            for event, count in batch.events.items():
                totals.events[event] = totals.events.get(event, 0) + count
            for version, counts in counted:
                held = totals.drift.setdefault((version.name, version.identity), DriftCounts())
                held.counts = bytes((Counts.from_bytes(held.counts) + counts).compacted(now))
                held.unshared += 1
        self.flusher.counted(version for version, _ in counted)


def _shadowed(live: int, candidate: int, compared: list[ComparedRequest]) -> Shadowed:
    old = np.concatenate([[], *(each.live_predictions for each in compared if each.predictions is not None)])
    new = np.concatenate([[], *(each.predictions for each in compared if each.predictions is not None)])
    dropped = np.concatenate([[], *(each.live_predictions for each in compared if each.predictions is None)])
    gaps = np.clip(new / 2 - old / 2, -1e140, 1e140)[np.isfinite(old) & np.isfinite(new)] * 2  # No sum overflows.
    sums = Differences(len(gaps), float(gaps.sum()), float(np.abs(gaps).sum()), float(np.abs(gaps).max(initial=0)))
    return Shadowed(live, candidate, sums, int(np.isfinite(old).sum()) - len(gaps), int(np.isfinite(dropped).sum()))
