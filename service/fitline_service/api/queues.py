"""Defines the queues in which requests wait. They are apart, so that slow work of one kind holds up no other."""

import re
from enum import IntEnum
from functools import lru_cache

LARGE_BODY_BYTES = 512 * 1024  # A larger body waits in a temporary file, and is heavy work.


class Queue(IntEnum):
    LOOP = 0  # The event loop itself, as a hand-off to a thread would cost as much as a small prediction does.
    LIGHT = 1
    HEAVY = 2
    REPORTS = 3
    CONTROL = 4


THREADS = {Queue.LIGHT: 4, Queue.HEAVY: 2, Queue.REPORTS: 4, Queue.CONTROL: 8}

_ROUTES = (
    (Queue.LIGHT, re.compile(r"/(predict|score|forecast|invocations|v2/models/.*/infer|console/predict)")),
    (Queue.LOOP, re.compile(r"/(health|healthz|readyz|ping|v2/health/\w+)")),
    (Queue.REPORTS, re.compile(r".*/models/.+/(actuals|accuracy|drift|report)|/console/(columns|predictions|pages/)")),
)


def queue_by_route(path: str, body_size: int) -> Queue:
    queue = _by_path(path[:300])
    return Queue.HEAVY if queue is Queue.LIGHT and body_size > LARGE_BODY_BYTES else queue


@lru_cache(maxsize=64)
def _by_path(path: str) -> Queue:
    return next((queue for queue, paths in _ROUTES if paths.fullmatch(path)), Queue.CONTROL)


def queue_by_work(rows: int, work_for_a_row: int) -> Queue:
    """Picks a queue. The loop takes a few milliseconds of work, and the light queue about a tenth of a second."""
    work = (rows + 1000) * work_for_a_row  # Calling NumPy for a step costs as much as 1,000 rows do.
    return Queue.LOOP if work <= 3_000_000 else Queue.LIGHT if work <= 30_000_000 else Queue.HEAVY
