"""Keeps slow work off the event loop.

A small prediction is answered on the loop itself, because a hand-off to a thread would cost as much as
the work. One that turns out to need more says so before it has any effect, and is run again on a thread.
"""

import threading


class Slow(BaseException):
    """Not an `Exception`, so that no error handler on the way out takes it for a failure."""


class _Thread(threading.local):
    is_the_loop = False


this_thread = _Thread()


def may_be_slow() -> None:
    """Call before waiting on the store, a large import, or more than a few milliseconds of work."""
    if this_thread.is_the_loop:
        raise Slow
