"""Keeps slow work from holding up quick work.

A prediction is first tried on the event loop, because a hand-off to a thread would cost as much as a small one
does. One that turns out to need more says so before it has any effect, and is run again in a slower lane.
"""

import threading
from collections.abc import Callable
from enum import IntEnum


class Lane(IntEnum):
    LOOP = 0
    LIGHT = 1
    HEAVY = 2


class Slow(BaseException):
    """Not an `Exception`, so that no error handler on the way out takes it for a failure."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane


class Abandoned(BaseException):
    """The client has left, so nobody waits for the answer."""


class _Thread(threading.local):
    lane = Lane.HEAVY  # A thread that belongs to no lane takes any work.
    client_left: Callable[[], bool] | None = None


this_thread = _Thread()


def may_be_slow() -> None:
    """Call before waiting on the store, a large import, or more than a few milliseconds of work."""
    if this_thread.lane < Lane.LIGHT:
        raise Slow(Lane.LIGHT)


def is_heavy() -> None:
    """Call before more than about a tenth of a second of work."""
    if this_thread.lane < Lane.HEAVY:
        raise Slow(Lane.HEAVY)


def stop_if_abandoned() -> None:
    """Call between the steps of long work that changes nothing."""
    if this_thread.client_left and this_thread.client_left():
        raise Abandoned
