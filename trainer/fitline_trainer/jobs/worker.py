"""Runs uploaded jobs, one at a time.

Each runs in a process of its own. So a job that crashes or exhausts memory does not take the worker with
it, a cancelled one stops at once, and an idle worker holds neither the engine nor the last job's memory.
"""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fitline_models.core.errors import StoreError
from fitline_models.registry.claims import LEASE_SECONDS, Claim, claim_next, fail, job_minutes
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store

POLL_SECONDS = 0.5
BILLED_POLL_SECONDS = 2.0  # For new jobs on S3: $0.53 a month.

log = logging.getLogger("fitline.worker")


def run_worker(store: Store, stop: threading.Event | None = None, lease_seconds: float = LEASE_SECONDS) -> None:
    """Works until `stop` is set; with no `stop`, until SIGTERM or SIGINT. A running job is handed back."""
    worker = _JobRunner(Jobs(store), stop or _stop_on_signals(), lease_seconds)
    log.info("Waiting for jobs in %s.", store.location)
    worker.run()


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # Setting an event takes a lock, which the interrupted thread may be holding.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


@dataclass
class _Report:
    """Holds what the job's process last reported."""

    progress: float = 0.0
    stage: str | None = "Starting"
    problem: str | None = None

    def follow(self, lines: IO[bytes]) -> None:
        for line in lines:
            vars(self).update(json.loads(line))


class _JobRunner:
    def __init__(self, jobs: Jobs, stop: threading.Event, lease_seconds: float) -> None:
        self._jobs, self._stop, self._lease_seconds = jobs, stop, lease_seconds
        self._minutes = job_minutes()
        self._trouble: str | None = None

    def run(self) -> None:
        while not self._stop.is_set():
            with self._surviving():
                if claim := claim_next(self._jobs, self._lease_seconds):
                    self._attempt(claim)
                    continue
            self._stop.wait(BILLED_POLL_SECONDS if self._jobs.store.objects.billed else POLL_SECONDS)

    def _attempt(self, claim: Claim) -> None:
        job, report, deadline = claim.job, _Report(), time.monotonic() + 60 * self._minutes
        log.info("Job %s: training %s, attempt %d.", job.id, job.model, job.attempts)
        with _job_process(claim) as process:
            reader = threading.Thread(target=report.follow, args=(process.stdout,))
            reader.start()
            while reader.is_alive() and not self._stop.is_set() and self._keep(claim, report):
                reader.join(POLL_SECONDS)
                if time.monotonic() > deadline:
                    break
            if reader.is_alive():
                process.kill()
            status = process.wait()
            reader.join()
        if time.monotonic() > deadline and claim.is_current():
            limit = f"The job ran past its limit of {self._minutes:g} minutes, and was stopped."
            fail(self._jobs, job, f"{limit} Use fewer epochs, terms or rows, or raise FITLINE_JOB_MINUTES.")
        if ended := self._jobs.ended(job.id):
            log.info("Job %s: %s.", job.id, ended.state)  # Its error may quote cells, so it is not logged.
        elif self._stop.is_set():
            claim.hand_back()
            log.info("Job %s: handed back.", job.id)
        elif claim.is_current():
            claim.give_up(problem := report.problem or _death(status))
            log.warning("Job %s: %s.", job.id, problem)
            self._stop.wait(job.attempts * POLL_SECONDS)  # Gives a passing fault time to pass.

    def _keep(self, claim: Claim, report: _Report) -> bool:
        """Renews the lease. While the store is out of reach the work goes on, as it may come back."""
        with self._surviving():
            if not claim.is_current():
                return False
            claim.renew(report.progress, report.stage)
        return True

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Logs a fault of the store or the machine once, however long it lasts."""
        try:
            yield
        except (StoreError, OSError) as error:
            if str(error) != self._trouble:
                log.error("%s", error)
            self._trouble = str(error)
        else:
            self._trouble = None


@contextmanager
def _job_process(claim: Claim) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts the job's process, with all its temporary files in one folder so that none outlasts a kill."""
    prefix = f"fitline-job-{claim.job.id}-"
    for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as scratch:
        arguments = claim.jobs.store.location, claim.job.id, str(claim.lease.attempt), scratch
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "fitline_trainer.jobs.job_process", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "TMPDIR": scratch},
            start_new_session=True,  # Ctrl-C is for the worker, which then hands the job back.
        ) as process:
            yield process


def _death(status: int) -> str:
    if status == -signal.SIGKILL:
        return "its process was killed, perhaps for lack of memory"
    return f"its process ended with {f'signal {-status}' if status < 0 else f'status {status}'}"
