"""Runs the trainer worker beside the service, and starts it again whenever it ends."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

LONGEST_PAUSE = 30.0
STOP_SECONDS = 3.0
_PR_SET_PDEATHSIG = 1

log = logging.getLogger(__name__)


class Trainer:
    """Supervises a separate program, so the service shares no memory with training and never imports it."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._pause = 0.5
        self._next_start = time.monotonic() + self._pause  # The web workers get the processor first.

    def supervise(self) -> None:
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            lasted = now - self._next_start
            self._pause = 0.5 if lasted > LONGEST_PAUSE else min(2 * self._pause, LONGEST_PAUSE)
            self._process, self._next_start = None, now + self._pause
            log.error("The trainer worker ended. It starts again in %g s.", self._pause)
        if not self._process and now >= self._next_start:
            environment = {name: value for name, value in os.environ.items() if not _is_token(name)}
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=environment, preexec_fn=_follow_parent
            )
            log.info("The trainer worker has pid %d.", self._process.pid)

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGTERM)

    def wait(self) -> None:
        """Waits briefly, and then kills it. A job that is cut short is picked up again once its lease expires."""
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            self._process.kill()
            self._process.wait()


def _follow_parent() -> None:
    """Leaves a closed terminal to the master, and ends with it even if it is killed outright."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _is_token(name: str) -> bool:
    return name in ("FITLINE_TOKEN", "FITLINE_READ_TOKEN")
