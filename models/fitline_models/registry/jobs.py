"""Submits, follows and cancels jobs.

`jobs/open/` holds the record, upload, leases and decision (`.fate`) of each job that has not ended.
`jobs/ended/` holds one object for each that has: creating it is what ends the job.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, MutableSequence, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from fitline_models.core.errors import ConflictError, InputError, NotFoundError, StoreError, TooLargeError
from fitline_models.core.text import quote
from fitline_models.io.tables.limits import MB
from fitline_models.model.recipe import Recipe
from fitline_models.registry.job import STATES, Decision, Job, JobFile, Lease, Promotion, State
from fitline_models.registry.store import Store, check_name, name_from, snapshot
from fitline_models.registry.store.codec import Content, UnusableError, decode, encode
from fitline_models.registry.store.objects import is_abandoned, timestamp, unique_id
from fitline_models.registry.store.watching import ChangeToken

MAX_UPLOAD_BYTES = 1024 * MB
MAX_QUEUED = 100
KEPT_JOBS = 200

_LONGEST_FILE_NAME = 200
_ID = "[0-9a-f]{24}"
_OPEN_FILE = re.compile(rf"({_ID})\.(job|upload|fate|lease-[0-9]+)")

Parts = Sequence[str]  # What `jobs/open/` holds of one job, such as "job", "upload" and "lease-1".
SentFile = tuple[str, IO[bytes], str | None]  # Its name, its content and its media type.


class QueueFullError(ConflictError):
    """Too many jobs are waiting."""


def open_key(job_id: str, part: str) -> str:
    return f"jobs/open/{job_id}.{part}"


def last_attempt(parts: Parts) -> int:
    return max((int(part.removeprefix("lease-")) for part in parts if part.startswith("lease-")), default=0)


def _checked_id(job_id: str) -> str:
    if not re.fullmatch(_ID, job_id):
        raise InputError(f"{quote(job_id)} cannot be a job's id, which has 24 hexadecimal digits.")
    return job_id


class Jobs:
    def __init__(self, store: Store, max_upload_bytes: int = MAX_UPLOAD_BYTES, max_queued: int = MAX_QUEUED) -> None:
        self.store, self._objects = store, store.objects
        self._max_upload_bytes, self._max_queued = max_upload_bytes, max_queued
        self._ended: dict[str, Job] = {}  # They never change.
        self._token = ChangeToken(self._objects, "jobs/latest")  # Moved by each submission.
        self._any_open = False
        self._idle_counts: dict[State, int] | None = None

    def submit(
        self,
        files: Sequence[SentFile],
        recipe: Recipe | None,
        name: str | None = None,
        promote: Promotion = "auto",
        reading: Mapping[str, str] | None = None,
        job_id: str | None = None,
        retrain: bool = False,
    ) -> Job:
        """Streams the files to the store. With no recipe, the job retrains.

        A caller that chooses `job_id`, from `unique_id`, can repeat the call and get the same job, and can
        `withdraw` the job before it has arrived.
        """
        if job_id is not None and (self.record(_checked_id(job_id)) or self.ended(job_id)):
            return self.get(job_id)
        model = check_name(name) if name else name_from(files[0][0] or "upload")
        if retrain or (recipe is None and files[0][2] != snapshot.MEDIA_TYPE):
            self.store.state(model).number(None)
        self.store.names()  # Refuses to start a new store where one has vanished.
        job_id, state = job_id or unique_id(), self.store.look_up(model)
        self._check_room(job_id)
        stored: list[JobFile] = []
        self._objects.put(open_key(job_id, "upload"), self._chunks(files, stored))
        job = Job(
            id=job_id, model=model, files=tuple(stored), recipe=recipe, promote=promote, reading=dict(reading or {}),
            after=state.last_number, identity=state.identity, created_at=timestamp(), retrain=retrain,
        )  # fmt: skip
        try:
            self._check_room(job_id)  # Others may have filled the queue during a long upload.
            self._objects.create(open_key(job_id, "job"), encode(job))
        except (QueueFullError, StoreError):
            with suppress(StoreError):
                self._objects.delete(open_key(job_id, "upload"))
            raise
        self._token.move()
        return self.end(job, "cancelled") if self.decision(job_id) == Decision(cancelled=True) else job

    def get(self, job_id: str) -> Job:
        if re.fullmatch(_ID, job_id) and (job := self._find(job_id, self.open_parts().get(job_id, ()))):
            return job
        self.store.names()  # Raises if it is the whole store that has gone.
        raise NotFoundError(f"There is no job {quote(job_id)}. The last {KEPT_JOBS} that ended are kept.")

    def list(self) -> Sequence[Job]:
        """Returns the jobs, newest first."""
        parts, ended, known = self.open_parts(), self._ended_ids(), self._ended
        if not (parts or ended):
            self.store.names()  # A store that has vanished is not an empty queue.
        self._ended = {job_id: known[job_id] for job_id in ended if job_id in known}

        def find(job_id: str) -> Job | None:
            with suppress(UnusableError):  # One damaged job does not hide the others.
                return self._find(job_id, parts.get(job_id, ()))
            return None

        return [job for job in self._objects.map(find, sorted({*parts, *ended}, reverse=True)) if job]

    def counts(self) -> dict[State, int]:
        busy = self.any_open()
        if (counts := self._idle_counts) is None:
            found = Counter(job.state for job in self.list())
            counts = {state: found[state] for state in STATES}
            self._idle_counts = None if busy else counts
        return counts

    def any_open(self) -> bool:
        """Tells whether a job waits, runs or needs tidying. While none does, this costs S3 one read and no listing."""
        with self._token.looking() as moved:
            if moved or self._any_open:
                self._idle_counts = None
                self._any_open = any(
                    {*parts} - {"upload", "fate"} or is_abandoned(job_id) for job_id, parts in self.open_parts().items()
                )
        return self._any_open

    def cancel(self, job_id: str) -> Job:
        """Ends a job, which then never publishes. Cancelling it again changes nothing."""
        job = self.get(job_id)
        if not job.ended_at:
            if not self.decide(job_id, Decision(cancelled=True)):
                raise ConflictError(f"Job {job_id} is already storing its version. Roll it back instead.")
            job = self.end(job, "cancelled")
        if job.state != "cancelled":
            raise ConflictError(f"Job {job_id} has already {job.state}, so it cannot be cancelled.")
        return job

    def withdraw(self, job_id: str) -> Job | None:
        """Cancels a job even if its upload has yet to arrive, and then returns None."""
        if not self.ended(_checked_id(job_id)):
            self.decide(job_id, Decision(cancelled=True))
        with suppress(NotFoundError):
            return self.cancel(job_id)
        return None

    def delete_model(self, name: str, latest_version: int | None = None) -> None:
        """Removes a model and cancels its jobs. One that escapes this still cannot publish: see `Job.identity`."""
        self.store.delete_model(name, latest_version)
        identity = self.store.look_up(name).identity
        for job_id in self.open_parts():
            with suppress(ConflictError, NotFoundError, StoreError):
                if (job := self.record(job_id)) and job.model == name and job.identity != identity:
                    self.cancel(job_id)

    def decide(self, job_id: str, decision: Decision) -> bool:
        """Records the decision unless the job has one already, and returns whether this is the one that stands."""
        return self._objects.create(open_key(job_id, "fate"), encode(decision)) or self.decision(job_id) == decision

    def decision(self, job_id: str) -> Decision | None:
        return self._read(Decision, open_key(job_id, "fate"))

    def lease(self, job_id: str, attempt: int) -> Lease | None:
        return self._read(Lease, open_key(job_id, f"lease-{attempt}")) if attempt else None

    def record(self, job_id: str) -> Job | None:
        """Returns the job as it was submitted, until it ends."""
        return self._read(Job, open_key(job_id, "job"))

    def ended(self, job_id: str) -> Job | None:
        job = self._ended.get(job_id) or self._read(Job, f"jobs/ended/{job_id}.job")
        if job:
            self._ended[job_id] = job
        return job

    def end(self, job: Job, state: State, **results: Any) -> Job:
        """Ends a job and returns it. If someone else ended it first, their outcome stands."""
        job = replace(job, state=state, stage=None, ended_at=timestamp(), **results)
        if not self._objects.create(f"jobs/ended/{job.id}.job", encode(job)):
            job = self.ended(job.id) or job
        self.tidy()
        for job_id in self._ended_ids()[:-KEPT_JOBS]:
            if job_id != job.id:  # A long job may be the oldest, and someone is waiting to see how it ended.
                self._objects.delete(f"jobs/ended/{job_id}.job")
                self._ended.pop(job_id, None)
        return job

    def tidy(self) -> None:
        """Removes what ended jobs and interrupted submissions left."""
        ended = self._ended_ids()
        for job_id, parts in self.open_parts().items():
            if job_id in ended or ("job" not in parts and is_abandoned(job_id)):
                self.clear(job_id, parts)

    def clear(self, job_id: str, parts: Parts) -> None:
        for part in sorted(parts, reverse=True):  # The upload goes first.
            self._objects.delete(open_key(job_id, part))

    def open_parts(self) -> dict[str, Parts]:
        """Returns what `jobs/open/` holds of each job, oldest first."""
        parts: dict[str, Parts] = {}
        for match in filter(None, map(_OPEN_FILE.fullmatch, self._objects.list("jobs/open"))):
            parts[match[1]] = (*parts.get(match[1], ()), match[2])
        return parts

    def _ended_ids(self) -> Sequence[str]:
        return [name.removesuffix(".job") for name in self._objects.list("jobs/ended")]

    def _find(self, job_id: str, parts: Parts) -> Job | None:
        # The open objects are removed after the ended one is made, so they are read before it.
        job = self.record(job_id) if "job" in parts else None
        lease = self.lease(job_id, last_attempt(parts))
        if (ended := self.ended(job_id)) or not job:
            return ended
        if lease and lease.expires > time.time():
            return replace(job, state="running", progress=lease.progress, stage=lease.stage, attempts=lease.attempt)
        return replace(job, attempts=last_attempt(parts))

    def _check_room(self, own: str) -> None:
        """Raises if the queue is full. An upload holds a place too, so that rivals see each other."""
        taken = sum(
            job_id != own and ("job" in parts or ("upload" in parts and not is_abandoned(job_id)))
            for job_id, parts in self.open_parts().items()
        )
        if taken >= self._max_queued:
            raise QueueFullError(
                f"The queue is full: it takes {self._max_queued:,} jobs. Wait for one to end, or cancel one."
            )

    def _chunks(self, files: Sequence[SentFile], stored: MutableSequence[JobFile]) -> Iterator[bytes]:
        """Yields the files end to end, and describes each in `stored` as it ends."""
        total = 0
        for name, stream, media_type in files:
            start = total
            while chunk := stream.read(MB):
                if (total := total + len(chunk)) > self._max_upload_bytes:
                    raise TooLargeError(
                        f"The upload is larger than the limit of {self._max_upload_bytes:,} bytes. "
                        "Compress it, or raise FITLINE_MAX_UPLOAD_MB."
                    )
                yield chunk
            stored.append(JobFile(name[-_LONGEST_FILE_NAME:] or "upload", media_type, total - start))

    def _read(self, kind: type[Content], key: str) -> Content | None:
        stored = self._objects.get(key)
        return None if stored is None else decode(kind, stored, key)
