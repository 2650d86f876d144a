"""Lets a candidate version take part in the live version's requests.

The live version always goes first. The candidate then reads the same decoded request, so it may use other columns.
It does so at once if the request is in its share (a canary), and otherwise after the answer has gone (a shadow).
"""

import hashlib
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.rows import Id, Rows, canonical_id
from fitline_models.inference.prediction import Prediction
from fitline_models.io.tables.limits import MB
from fitline_models.model.version import Version
from fitline_service.problems import problem_of
from fitline_service.serving.inference import ModelCall
from fitline_service.serving.model_cache import CATCH_UP_SECONDS

Answer = TypeVar("Answer")

MAX_SHADOW_BYTES = 64 * MB  # Of requests that wait for the shadow. Any more are dropped.
_SHADOW_DELAY_SECONDS = 0.05  # Lets the answer go first.
_TIME_SLICE_SECONDS = 0.001
_REST_RATIO = 3  # The shadow rests this many times as long as it worked, so it takes a quarter of the worker at most.

log = logging.getLogger("fitline.monitoring")


@dataclass(frozen=True, slots=True)
class ComparedRequest:
    """Holds one request as the live version and the candidate each saw it. NaN is a row that was refused."""

    at: float
    live: Version
    candidate: Version
    live_predictions: Floats
    predictions: Floats | None = None  # None if the shadow had no time for it.
    parts: Sequence[tuple[Rows, Prediction]] = ()  # The candidate's `ModelCall.predicted`.
    sent: bool = False  # The client got the candidate's answer.


class CandidateRunner:
    """Runs the candidates, and hands each request to `record` exactly once, even if the shadow drops it."""

    def __init__(self) -> None:
        self.record: Callable[[ComparedRequest], None] = lambda compared: None
        self._waiting: deque[tuple[Callable[[], ComparedRequest], ComparedRequest, int]] = deque()
        self._held_bytes = self._added = 0
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._running = False

    def take_part(
        self, live: ModelCall, candidate: ModelCall, percent: float, respond: Callable[[ModelCall], Answer]
    ) -> Answer | None:
        """Returns the candidate's answer, if that is the one to send. The `live` inference has succeeded."""
        version, ids = candidate.model.version, _ids(live)
        unanswered = ComparedRequest(time.time(), live.model.version, version, _predictions(live))
        # Where only the candidate has an id column, it must read the rows before they can be routed.
        unread = bool(percent and not ids and candidate.model.ids.extra)
        if not (unread or is_in_share(version, ids, percent)):
            # Parsed JSON takes several times the room of its text, and a request holds a few KB besides.
            size = 4 * int(live.content_length or 0) + unanswered.live_predictions.nbytes + 4096
            self._queue(lambda: _attempt(candidate, respond, unanswered)[1], unanswered, size)
            return None
        answer, compared = _attempt(candidate, respond, unanswered)
        assert compared.predictions is not None
        refused_more = (np.isnan(compared.predictions) & ~np.isnan(compared.live_predictions)).any()
        if answer is None or refused_more or (unread and not is_in_share(version, _ids(candidate), percent)):
            self.record(compared)
            return None
        self.record(replace(compared, sent=True))
        live.replaced_by = candidate
        return answer

    def catch_up(self) -> None:
        """Waits, briefly, for the requests that are waiting for the shadow now."""
        with self._changed:
            due = self._added
            self._changed.wait_for(lambda: self._added - len(self._waiting) >= due, CATCH_UP_SECONDS)

    def stop(self) -> None:
        """Lets the shadow work without rest for a moment, and drops what is left."""
        self._stopping.set()
        self.catch_up()
        with self._changed:
            while self._waiting:
                self.record(self._waiting.popleft()[1])

    def _queue(self, work: Callable[[], ComparedRequest], dropped: ComparedRequest, size: int) -> None:
        """Queues work for the shadow. `dropped` is recorded instead if there is no room or time for it."""
        with self._changed:
            if self._held_bytes >= MAX_SHADOW_BYTES:
                self.record(dropped)
                return
            self._waiting.append((work, dropped, size))
            self._held_bytes += size
            self._added += 1
            if not self._running:
                self._running = True
                threading.Thread(target=self._shadow, name="shadow", daemon=True).start()

    def _shadow(self) -> None:
        self._stopping.wait(_SHADOW_DELAY_SECONDS)
        rested = time.thread_time()
        while True:
            with self._changed:
                if not self._waiting:
                    self._running = False
                    return
                work, compared, size = self._waiting[0]
            try:
                compared = work()
            except BaseException:  # Even a panic in a Rust library must not end the thread.
                log.exception("The candidate failed in the shadow.")
            with self._changed:
                if self._waiting and self._waiting[0][0] is work:  # Unless `stop` has dropped it meanwhile.
                    self._waiting.popleft()
                    self.record(compared)
                self._held_bytes -= size
                self._changed.notify_all()
            if (spent := time.thread_time() - rested) > _TIME_SLICE_SECONDS:
                self._stopping.wait(_REST_RATIO * spent)
                rested = time.thread_time()


def _attempt(
    candidate: ModelCall, respond: Callable[[ModelCall], Answer], unanswered: ComparedRequest
) -> tuple[Answer | None, ComparedRequest]:
    """Runs the candidate. If it fails in any way, it has refused every row."""
    try:
        answer = respond(candidate)
        if len(predictions := _predictions(candidate)) == len(unanswered.live_predictions):
            return answer, replace(unanswered, predictions=predictions, parts=candidate.predicted)
    except Exception as error:
        problem_of(error)  # It logs a bug, and nothing else.
    return None, replace(unanswered, predictions=np.full(len(unanswered.live_predictions), np.nan))


def _predictions(inference: ModelCall) -> Floats:
    return np.concatenate([part.predictions for _, part in inference.predicted])


def _ids(inference: ModelCall) -> list[Id]:
    return [each for _, part in inference.predicted for each in part.sent_ids or ()]


def is_in_share(candidate: Version, ids: Sequence[Id], percent: float) -> bool:
    """Decides by a hash of the request's least id, on which every worker agrees; with no id, by chance.

    Raising the percentage only adds ids. The next candidate gets others.
    """
    if not percent:
        return False
    if (least := min(filter(None, map(canonical_id, ids)), default=None)) is None:
        return random.random() * 100 < percent
    key = f"{candidate.name}:{candidate.number}:{least}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(key, digest_size=4).digest()) * 100 < percent * 2**32
