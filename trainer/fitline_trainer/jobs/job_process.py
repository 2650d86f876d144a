"""One attempt at one job, in a process that a worker starts. It reports to the worker in lines of JSON."""

import json
import os
import shutil
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from fitline_models.core.errors import ConflictError, FitlineError, StoreError
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import OPTIONS
from fitline_models.registry.jobs import Job, Jobs
from fitline_models.registry.jobs.claims import fail, holds
from fitline_models.registry.jobs.job import Fate
from fitline_models.registry.jobs.queue import open_key
from fitline_models.registry.store import Store
from fitline_models.registry.store.codec import UnusableError
from fitline_models.registry.store.store import Origin
from fitline_trainer.pipeline import retrain, train
from fitline_trainer.progress import Progress
from fitline_trainer.release.publishing import JobTerms, Outcome


class _Reporter(Progress):
    def __init__(self, worker: TextIO) -> None:
        self._worker = worker
        self._last: tuple[str, float] | None = None

    def advance(self, stage: str, done: float) -> None:
        if (position := (stage, round(float(done), 2))) != self._last:
            self._last = position
            self.say(stage=stage, progress=position[1])

    def say(self, **report: object) -> None:
        print(json.dumps(report), file=self._worker, flush=True)


def run_job(jobs: Jobs, job: Job, scratch: Path, progress: Progress) -> None:
    """Ends the job, unless it is no longer this attempt's. A `StoreError` that may pass is raised."""
    details: dict[str, object] = {}
    try:
        outcome = _train(jobs, job, scratch, progress)
    except FitlineError as error:
        if isinstance(error, StoreError) and not isinstance(error, UnusableError):
            raise
        problem, fields = str(error), [each.field for each in getattr(error, "faults", ())]
        details = {"remedies": error.remedies, "option": next((each for each in fields if each in OPTIONS), None)}
    except MemoryError:
        problem = "The worker ran out of memory. Use fewer features or terms, or give it more."
    except Exception as error:
        # The exception's own message may quote cells, so only the job shows it.
        print(*traceback.format_tb(error.__traceback__), type(error).__name__, sep="", file=sys.stderr)
        problem = f"Training stopped on {type(error).__name__}: {error}"
    else:
        number = outcome.version.number
        jobs.end(job, "succeeded", progress=1.0, version=number, live=outcome.live, held=outcome.held)
        return
    if holds(jobs, job.id, job.attempts):
        fail(jobs, job, problem, **details)


def _train(jobs: Jobs, job: Job, scratch: Path, progress: Progress) -> Outcome:
    def before_publishing() -> None:
        if not (jobs.settle(job.id, Fate(cancelled=False)) and holds(jobs, job.id, job.attempts)):
            raise ConflictError("The job was cancelled, or taken over by another worker.")

    copy = scratch / "upload"
    with copy.open("wb") as file:
        file.writelines(jobs.store.objects.stream(open_key(job.id, "upload")))
    sources = [Upload(job.file, copy, job.media_type)]
    terms = JobTerms(Origin(job.id, job.after), before_publishing)
    if job.recipe is None:
        return retrain(jobs.store, job.model, sources, job.promote, progress=progress, job=terms, reading=job.reading)
    return train(jobs.store, sources, job.recipe, job.model, job.promote, progress=progress, job=terms)


def _die_with_worker(scratch: Path) -> None:
    """The worker writes nothing to standard input, which therefore ends only when the worker does."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def main(location: str, job_id: str, attempt: str, scratch: str) -> None:
    threading.Thread(target=_die_with_worker, args=(Path(scratch),), daemon=True).start()
    # The reports get the pipe to themselves. It closes when the process ends, which the worker waits for.
    reporter = _Reporter(open(os.dup(sys.stdout.fileno()), "w", closefd=False))  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    jobs = Jobs(Store(location))
    try:
        if job := jobs.record(job_id):
            run_job(jobs, replace(job, attempts=int(attempt)), Path(scratch), reporter)
    except StoreError as error:
        reporter.say(problem=f"the store failed. {error}".removesuffix("."))


if __name__ == "__main__":
    main(*sys.argv[1:])
