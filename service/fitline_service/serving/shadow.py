"""Runs work after the answer has gone, in one thread, and only as far as the worker can spare the time."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")

HELD_BYTES = 64 << 20  # Of requests that wait. Any more are dropped.
PATIENCE_SECONDS = 2.0
_REQUEST_BYTES = 4096  # What one holds besides its body.
_PAUSE_SECONDS = 0.05  # Lets the answer go first.
_TURN_SECONDS = 0.001
_REST = 3  # It rests this many times as long as it worked, so it takes a quarter of the worker at most.

_log = logging.getLogger("fitline.monitoring")


class Shadow(Generic[Result]):
    """Does work in the background, and records each piece exactly once: by its result, or else as dropped."""

    def __init__(self, record: Callable[[Result], None]) -> None:
        self._record = record
        self._waiting: deque[tuple[Callable[[], Result], Result, int]] = deque()
        self._held = self._added = 0
        self._changed, self._hurried = threading.Condition(), threading.Event()
        self._running = False

    def add(self, work: Callable[[], Result], dropped: Result, size: int) -> None:
        """Queues the work. `dropped` is recorded instead if there is no room or time for it."""
        with self._changed:
            if self._held >= HELD_BYTES:
                self._record(dropped)
                return
            self._waiting.append((work, dropped, size + _REQUEST_BYTES))
            self._held += size + _REQUEST_BYTES
            self._added += 1
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="shadow", daemon=True).start()

    def catch_up(self) -> None:
        """Waits, briefly, for the work that is waiting now."""
        with self._changed:
            due = self._added
            self._changed.wait_for(lambda: self._added - len(self._waiting) >= due, PATIENCE_SECONDS)

    def stop(self) -> None:
        """Works without rest for a moment, and drops what is left."""
        self._hurried.set()
        self.catch_up()
        with self._changed:
            while self._waiting:
                self._record(self._waiting.popleft()[1])

    def _run(self) -> None:
        self._hurried.wait(_PAUSE_SECONDS)
        turn = time.thread_time()
        while True:
            with self._changed:
                if not self._waiting:
                    self._running = False
                    return
                work, result, size = self._waiting[0]
            try:
                result = work()
            except BaseException:  # Even a panic in a Rust library must not end the thread.
                _log.exception("The candidate failed in the shadow.")
            with self._changed:
                if self._waiting and self._waiting[0][0] is work:  # Unless `stop` has dropped it meanwhile.
                    self._waiting.popleft()
                    self._record(result)
                self._held -= size
                self._changed.notify_all()
            if (spent := time.thread_time() - turn) > _TURN_SECONDS:
                self._hurried.wait(_REST * spent)
                turn = time.thread_time()
