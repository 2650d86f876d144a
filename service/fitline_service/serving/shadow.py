"""Work that is done after the answer has gone, by one thread, and only as far as the worker can spare the time."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

HELD_BYTES = 64 << 20  # Of requests that wait. Any more are dropped.
PATIENCE_SECONDS = 2.0
_REQUEST_BYTES = 4096  # What one holds besides its body.
_PAUSE_SECONDS = 0.05  # Lets the answer go first.
_TURN_SECONDS = 0.001
_REST = 3  # It rests this many times as long as it worked, so it takes a quarter of the worker at most.

_log = logging.getLogger("fitline.monitoring")


class Shadow:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], None], int]] = deque()
        self._held = 0
        self._lock, self._hurried = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, work: Callable[[], None], size: int) -> bool:
        """False if there is no room."""
        with self._lock:
            if self._held >= HELD_BYTES:
                return False
            self._waiting.append((work, size + _REQUEST_BYTES))
            self._held += size + _REQUEST_BYTES
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="shadow", daemon=True)
                self._thread.start()
        return True

    def catch_up(self) -> None:
        """Waits, briefly, for the work that is waiting now."""
        if self._thread and self.add((reached := threading.Event()).set, 0):
            reached.wait(PATIENCE_SECONDS)

    def stop(self) -> None:
        self._hurried.set()
        if thread := self._thread:
            thread.join(PATIENCE_SECONDS)

    def _run(self) -> None:
        while True:
            self._hurried.wait(_PAUSE_SECONDS)
            with self._lock:
                if not (due := len(self._waiting)):
                    self._thread = None
                    return
            turn = time.thread_time()
            for _ in range(due):
                self._do_oldest()
                if (spent := time.thread_time() - turn) > _TURN_SECONDS:
                    self._hurried.wait(_REST * spent)
                    turn = time.thread_time()

    def _do_oldest(self) -> None:
        work, size = self._waiting.popleft()
        try:
            work()
        except BaseException:  # Even a panic in a Rust library must not end the thread.
            _log.exception("The candidate failed in the shadow.")
        with self._lock:
            self._held -= size
