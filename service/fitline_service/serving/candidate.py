"""Lets a candidate version take part in the live version's requests.

The live version always goes first. The candidate then reads the same decoded request, so it may use other columns:
at once if the request is in its share, and otherwise in the `shadow`.
"""

import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import time
from typing import TypeVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.rows import Id, Rows, canonical_id
from fitline_models.inference.prediction import Prediction
from fitline_models.model.version import Version
from fitline_service.problems import problem_of
from fitline_service.serving import served
from fitline_service.serving.loaded import Run
from fitline_service.serving.shadow import Shadow

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class ComparedRequest:
    """Holds one request as the live version and the candidate each saw it. NaN is a row that was refused."""

    at: float
    live: Version
    candidate: Version
    live_predictions: Floats
    predictions: Floats | None = None  # None if the shadow had no time for it.
    parts: Sequence[tuple[Rows, Prediction]] = ()  # The candidate's, as in `served.PREDICTED`.
    sent: bool = False  # The client got the candidate's answer.


class Candidates:
    """Runs the candidates, and hands each trial to `record`."""

    def __init__(self) -> None:
        self.record: Callable[[ComparedRequest], None] = lambda trial: None
        self.shadow = Shadow[ComparedRequest](lambda trial: self.record(trial))

    def take_part(self, live: Run, run: Run, percent: float, respond: Callable[[Run], Answer]) -> Answer | None:
        """Returns the candidate's answer, if that is the one to send. The `live` run has succeeded."""
        version, ids = run.model.version, _ids(live)
        trial = ComparedRequest(time(), live.model.version, version, _predictions(live))
        # Where only the candidate has an id column, it must read the rows before they can be routed.
        unread = bool(percent and not ids and run.model.ids.extra)
        if not (unread or is_in_share(version, ids, percent)):
            # Parsed JSON takes several times the room of its text.
            held = 4 * int(live.notes.get("CONTENT_LENGTH") or 0) + trial.live_predictions.nbytes
            self.shadow.add(lambda: _attempt(run, respond, trial)[1], trial, held)
            return None
        answer, trial = _attempt(run, respond, trial)
        assert trial.predictions is not None
        sent = answer is not None and not (np.isnan(trial.predictions) & ~np.isnan(trial.live_predictions)).any()
        sent = sent and (not unread or is_in_share(version, _ids(run), percent))
        self.record(replace(trial, sent=sent))
        if not sent:
            return None
        live.notes.pop(served.SKIPPED, None)
        live.notes.update({key: run.notes[key] for key in (served.ROWS, served.SKIPPED) if key in run.notes})
        live.notes[served.VERSION], live.notes[served.UNSENT] = version, True
        return answer


def _attempt(
    run: Run, respond: Callable[[Run], Answer], trial: ComparedRequest
) -> tuple[Answer | None, ComparedRequest]:
    """Runs the candidate. If it fails in any way, it has refused every row."""
    try:
        answer = respond(run)
        if len(predictions := _predictions(run)) == len(trial.live_predictions):
            return answer, replace(trial, predictions=predictions, parts=run.notes[served.PREDICTED])
    except Exception as error:
        problem_of(error)  # It logs a bug, and nothing else.
    return None, replace(trial, predictions=np.full(len(trial.live_predictions), np.nan))


def _predictions(run: Run) -> Floats:
    return np.concatenate([part.predictions for _, part in run.notes[served.PREDICTED]])


def _ids(run: Run) -> list[Id]:
    return [each for _, part in run.notes[served.PREDICTED] for each in part.sent_ids or ()]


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
