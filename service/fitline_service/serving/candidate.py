"""A candidate version takes part in the live version's requests.

The live version always goes first. The same request is then run again for the candidate, through the same routes,
so it may read other columns and every protocol gets it: at once if its share may answer, or else in the `shadow`.
"""

import hashlib
import io
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import time
from typing import IO, Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.rows import Id, Rows, canonical_id
from fitline_models.inference.prediction import Prediction
from fitline_models.model.version import Version
from fitline_service.serving import served
from fitline_service.serving.loaded import LoadedModel
from fitline_service.serving.model_cache import ModelCache
from fitline_service.serving.shadow import Shadow

_PREDICTING = ("/predict", "/invocations", "/infer")


@dataclass(frozen=True, slots=True)
class Trial:
    """One request as the live version and the candidate each saw it. NaN is a row that was refused."""

    at: float
    live: Version
    candidate: Version
    live_predictions: Floats
    predictions: Floats | None = None  # None if the shadow had no time for it.
    parts: Sequence[tuple[Rows, Prediction]] = ()  # The candidate's, as in `served.PREDICTED`.
    sent: bool = False  # The client got the candidate's answer.


@dataclass(frozen=True)
class _Answer:
    environ: WSGIEnvironment
    status: str
    headers: list[tuple[str, str]]
    body: list[bytes]
    predictions: Floats  # None at all, if the request was refused.
    ids: list[Id]


class Candidates:
    """WSGI middleware, for `app.wsgi_app`."""

    def __init__(self, app: WSGIApplication, catalog: ModelCache, record: Callable[[Trial], None]) -> None:
        self._app, self._catalog, self._record = app, catalog, record
        self.shadow = Shadow(record)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not (environ["PATH_INFO"].endswith(_PREDICTING) and (candidates := self._catalog.candidates)):
            return self._app(environ, start_response)
        request = environ.copy()
        environ["wsgi.input"] = body = _Tee(environ["wsgi.input"])
        answer = live = self._run(environ)
        if len(live.predictions) and environ.get(served.FOLLOWS_LIVE):
            version: Version = environ[served.VERSION]
            model, percent = candidates.get(version.name, (None, 0))
            if model and model.version.number != version.number:  # It may be being promoted just now.
                answer = self._try(model, percent, request, b"".join(body.chunks), live)
        start_response(answer.status, answer.headers)
        return answer.body

    def _try(self, model: LoadedModel, percent: float, request: WSGIEnvironment, body: bytes, live: _Answer) -> _Answer:
        trial = Trial(time(), live.environ[served.VERSION], model.version, live.predictions)
        again = partial(self._again, model, request, body, trial, live.environ.get(served.POSITIONS))
        # Where only the candidate has an id column, it must read the rows before they can be routed.
        unread = bool(percent and not live.ids and model.ids.extra)
        if not (unread or is_in_share(model.version, live.ids, percent)):
            self.shadow.add(lambda: again()[1], trial, len(body) + live.predictions.nbytes)
            return live
        answer, trial = again()
        assert trial.predictions is not None
        sent = not (np.isnan(trial.predictions) & ~np.isnan(live.predictions)).any()
        sent = sent and answer.status == live.status and (not unread or is_in_share(model.version, answer.ids, percent))
        self._record(replace(trial, sent=sent))
        if not sent:
            return live
        live.environ.pop(served.SKIPPED, None)
        notes = (served.VERSION, served.ROWS, served.SKIPPED)
        live.environ.update({key: answer.environ[key] for key in notes if key in answer.environ}, **{served.UNSENT: 1})
        return answer

    def _again(
        self, model: LoadedModel, request: WSGIEnvironment, body: bytes, trial: Trial, positions: list[str] | None
    ) -> tuple[_Answer, Trial]:
        answer = self._run({**request, "wsgi.input": io.BytesIO(body), served.INSTEAD: model})
        # A bare matrix means the live version's features, in their order.
        if len(answer.predictions) == len(trial.live_predictions) and answer.environ.get(served.POSITIONS) == positions:
            return answer, replace(trial, predictions=answer.predictions, parts=answer.environ[served.PREDICTED])
        return answer, replace(trial, predictions=np.full(len(trial.live_predictions), np.nan))

    def _run(self, environ: WSGIEnvironment) -> _Answer:
        started: list[Any] = []
        chunks = self._app(environ, lambda status, headers, *_: started.extend([status, headers]))  # type: ignore[arg-type]
        try:
            body = list(chunks)
        finally:
            getattr(chunks, "close", lambda: None)()
        status, headers = started[-2:]
        parts = [each for _, each in environ.get(served.PREDICTED, ())] if status.startswith("2") else []
        predictions = np.concatenate([np.empty(0), *(part.predictions for part in parts)])
        return _Answer(
            environ, status, headers, body, predictions, [each for part in parts for each in part.sent_ids or ()]
        )


def is_in_share(candidate: Version, ids: Sequence[Id], percent: float) -> bool:
    """By a hash of the request's least id, which every worker and replica agrees on; with no id, by chance.

    Raising the percentage only adds ids. The next candidate gets others.
    """
    if not percent:
        return False
    if (least := min(filter(None, map(canonical_id, ids)), default=None)) is None:
        return random.random() * 100 < percent
    key = f"{candidate.name}:{candidate.number}:{least}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(key, digest_size=4).digest()) * 100 < percent * 2**32


class _Tee(io.RawIOBase):
    """Keeps what the routes read of a body. They check access and size first, so nothing more is ever held."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.chunks: list[bytes] = []

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self.chunks.append(chunk := self._stream.read(size))
        return chunk

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
