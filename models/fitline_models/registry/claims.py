"""Lets a worker claim a job, keep it and let it go.

Leases decide who works, not what is stored: even two workers on one job publish one version between them.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fitline_models.core.errors import InputError
from fitline_models.registry.job import Job, Lease
from fitline_models.registry.jobs import Jobs, Parts, last_attempt, open_key
from fitline_models.registry.store.codec import DamagedError, NewerFormatError, encode
from fitline_models.registry.store.objects import unique_id

LEASE_SECONDS = 15.0
MAX_TRIES = 3

_VANISHED = "its worker vanished, perhaps killed for lack of memory"


def job_minutes() -> float:
    """Returns the longest that one attempt at a job may run."""
    with suppress(ValueError):
        if (minutes := float(os.environ.get("FITLINE_JOB_MINUTES") or 120)) > 0:
            return minutes
    raise InputError("FITLINE_JOB_MINUTES must be a number above 0.")


@dataclass
class Claim:
    """Holds a worker's lease on a job, which each renewal extends by `seconds`."""

    jobs: Jobs
    job: Job
    lease: Lease
    seconds: float

    def is_current(self) -> bool:
        """Tells whether this attempt may go on: the job is not cancelled, ended or another worker's."""
        return holds(self.jobs, self.job.id, self.lease.attempt)

    def renew(self, progress: float, stage: str | None) -> None:
        self._write(expires=time.time() + self.seconds, progress=progress, stage=stage)

    def hand_back(self) -> None:
        """Frees the job at once, without counting this attempt against it."""
        self._write(expires=0.0, failures=self.lease.failures - 1)

    def give_up(self, problem: str) -> None:
        """Frees the job at once for another try, if it has one left."""
        self._write(expires=0.0, problem=problem)

    def _write(self, **changes: Any) -> None:
        self.lease = replace(self.lease, **changes)
        key = open_key(self.job.id, f"lease-{self.lease.attempt}")
        self.jobs.store.objects.put(key, [encode(self.lease)])


def holds(jobs: Jobs, job_id: str, attempt: int) -> bool:
    parts = jobs.open_parts().get(job_id, ())
    decision = jobs.decision(job_id) if "fate" in parts else None
    return last_attempt(parts) == attempt and not (decision and decision.cancelled) and not jobs.ended(job_id)


def claim_next(jobs: Jobs, seconds: float = LEASE_SECONDS) -> Claim | None:
    """Leases the oldest job that nobody holds. With none open, this is one request."""
    if not jobs.any_open():
        return None
    for job_id, parts in jobs.open_parts().items():
        try:
            if claim := _claim(jobs, job_id, parts, seconds):
                return claim
        except NewerFormatError:
            continue  # A worker of the release that wrote it can run it.
        except DamagedError:
            _drop(jobs, job_id)
    return None


def _claim(jobs: Jobs, job_id: str, parts: Parts, seconds: float) -> Claim | None:
    attempts = last_attempt(parts)
    last = jobs.lease(job_id, attempts)
    if last and last.expires > time.time():
        return None
    job = jobs.record(job_id)
    if not job or jobs.ended(job_id):
        jobs.tidy()
        return None
    job, failures = replace(job, attempts=attempts), last.failures if last else 0
    if (decision := jobs.decision(job_id)) and decision.cancelled:  # Whoever cancelled it was stopped halfway.
        jobs.end(job, "cancelled")
        return None
    if last and failures >= MAX_TRIES:
        fail(jobs, job, f"The job was tried {failures} times. The last time, {last.problem or _VANISHED}.")
        return None
    lease = Lease(attempt=attempts + 1, holder=unique_id(), expires=time.time() + seconds, failures=failures + 1)
    if not jobs.store.objects.create(open_key(job_id, f"lease-{lease.attempt}"), encode(lease)):
        return None
    claim = Claim(jobs, replace(job, attempts=lease.attempt), lease, seconds)
    return claim if claim.is_current() else None


def fail(jobs: Jobs, job: Job, error: str, **details: Any) -> Job:
    """Ends a job that cannot go on. It counts as succeeded if an earlier attempt stored its version."""
    store = jobs.store
    state = store.look_up(job.model)
    number = store.version_of_job(state, job)
    if number is None:
        return jobs.end(job, "failed", error=error, **details)
    live = any(entry.version == number and entry.action == "promote" for entry in store.log(state))
    held = None
    if not live and job.promote != "never":
        held = store.held(state, number) or "Its job stopped before it could go live."
        store.hold(job.model, number, held)
    return jobs.end(job, "succeeded", progress=1.0, version=number, live=live, held=held)


def _drop(jobs: Jobs, job_id: str) -> None:
    """Removes a damaged job, which would otherwise keep its place in the queue for ever."""
    with suppress(DamagedError):
        if job := jobs.record(job_id):
            fail(jobs, job, "The job's files in the store are damaged. Submit it again.")
    jobs.clear(job_id, jobs.open_parts().get(job_id, ()))
