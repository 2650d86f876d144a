"""Makes one attempt at one job, in a process that a worker starts. It reports to the worker in lines of JSON."""

import json
import os
import shutil
import sys
import threading
import time
import traceback
from dataclasses import asdict, replace
from pathlib import Path
from typing import TextIO

import numpy as np

from fitline_models.core.errors import ConflictError, FitlineError, InputError, StoreError, UnreadableError
from fitline_models.core.rows import Labels, Rows
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import OPTIONS
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Version
from fitline_models.registry.claims import fail, holds
from fitline_models.registry.job import Decision, Job
from fitline_models.registry.jobs import Jobs, open_key
from fitline_models.registry.store import Store, snapshot
from fitline_models.registry.store.codec import DamagedError, UnusableError, conforms, decode
from fitline_models.registry.store.snapshot import Snapshot
from fitline_trainer.pipeline import retrain, train
from fitline_trainer.progress import Progress
from fitline_trainer.release.publishing import JobTerms, Outcome, copied, publish


class _PipedProgress(Progress):
    """Reports each new stage at once, and the progress within one ten times a second."""

    def __init__(self, worker: TextIO) -> None:
        self._worker, self._stage, self._due = worker, "", 0.0

    def advance(self, stage: str, done: float) -> None:
        if not stage.startswith(self._stage) or time.monotonic() >= self._due:
            self._stage, self._due = stage.partition(",")[0], time.monotonic() + 0.1
            self.say(stage=stage, progress=round(float(done), 6))

    def say(self, **report: object) -> None:
        print(json.dumps(report), file=self._worker, flush=True)


def run_job(jobs: Jobs, job: Job, scratch: Path, progress: Progress) -> None:
    """Trains and ends the job, unless it is no longer this attempt's. A `StoreError` that may pass is raised."""
    details: dict[str, object] = {}
    try:
        outcome = _train(jobs, job, scratch, progress)
    except FitlineError as error:
        if isinstance(error, StoreError) and not isinstance(error, UnusableError):
            raise
        problem, faults = str(error), getattr(error, "faults", ())
        option = next((each.field for each in faults if each.field in OPTIONS), None)
        kind = next(each for each in type(error).__mro__ if each.__module__ == FitlineError.__module__)
        details = {"error_type": kind.__name__, "errors": faults, "remedies": error.remedies, "option": option}
    except MemoryError:
        problem = "The worker ran out of memory. Use fewer features or terms, or give it more."
    except Exception as error:
        # The exception's own message may quote cells, so only the job shows it.
        print(*traceback.format_tb(error.__traceback__), type(error).__name__, sep="", file=sys.stderr)
        problem = f"Training stopped on {type(error).__name__}: {error}"
    else:
        results = {"version": outcome.version.number, "live": outcome.live, "held": outcome.held}
        jobs.end(job, "succeeded", progress=1.0, changes=outcome.changes, **results)
        return
    if holds(jobs, job.id, job.attempts):
        fail(jobs, job, problem, **details)


def _train(jobs: Jobs, job: Job, scratch: Path, progress: Progress) -> Outcome:
    def before_publishing() -> None:
        if not (jobs.decide(job.id, Decision(cancelled=False)) and holds(jobs, job.id, job.attempts)):
            raise ConflictError("The job was cancelled, or taken over by another worker.")

    sources = _downloaded(jobs, job, scratch)
    terms = JobTerms(job, before_publishing)
    if job.recipe is None and sources[0].media_type == snapshot.MEDIA_TYPE:
        return publish(jobs.store, job.model, copied(checked_upload((scratch / "0").read_bytes())), job.promote, terms)
    if job.recipe is None or job.retrain:
        store, name = jobs.store, job.model
        return retrain(store, name, sources, job.promote, None, progress, terms, job.reading, job.recipe)
    return train(jobs.store, sources, job.recipe, job.model, job.promote, progress=progress, job=terms)


def _downloaded(jobs: Jobs, job: Job, scratch: Path) -> list[Upload]:
    """Cuts the job's upload into its files, which are named by their positions."""
    chunks, chunk, uploads = jobs.store.objects.stream(open_key(job.id, "upload")), b"", []
    for position, file in enumerate(job.files):
        left = sys.maxsize if file.size is None else file.size
        with (path := scratch / str(position)).open("wb") as out:
            while left and (chunk := chunk or next(chunks, b"")):
                left -= (written := out.write(chunk[:left]))
                chunk = chunk[written:]
        uploads.append(Upload(file.name, path, file.media_type))
    return uploads


def checked_upload(content: bytes) -> Snapshot:
    """Returns a version that a client uploaded, if every field has its type, the recipe is valid, and it predicts."""
    try:
        snapshot = decode(Snapshot, content, "The uploaded version")
        if not conforms(snapshot, Snapshot) or snapshot.columns is None:
            raise ValueError("it is incomplete, or a field has the wrong type")
        snapshot.record()
        _exercise(snapshot.version)
    except (DamagedError, ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError(f"The upload is not a usable version: {str(error).partition('. ')[0]}.") from error
    return snapshot


def _exercise(version: Version) -> None:
    """Predicts a row of means for each label, which uses every coefficient."""
    fit, encoder = version.fit, version.fit.model.encoder
    load_recipe({name: each for name, each in asdict(fit.record.recipe).items() if each not in (None, (), False)})
    if (len(fit.reference.numbers), len(fit.reference.categories)) != (len(encoder.numbers), len(encoder.categories)):
        raise InputError("its drift reference is for other features")
    count = max((len(each.levels) for each in encoder.categories), default=1)
    numbers = np.tile([each.mean for each in encoder.numbers], (count, 1))
    labels = (each.levels or (None,) for each in encoder.categories)
    rows = Rows(numbers, tuple(Labels(np.arange(count) % len(each), each) for each in labels))
    asked = PredictOptions(explain=True, unknown="average", missing="average", on_error="skip")
    Predictor(version).predict(rows, asked)
    if not np.isfinite([fit.model.intercept, *fit.model.coefficients]).all():
        raise InputError("a coefficient is not finite")


def _die_with_worker(scratch: Path) -> None:
    """Exits when standard input closes, which happens only when the worker has ended."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def main(location: str, job_id: str, attempt: str, scratch: str) -> None:
    threading.Thread(target=_die_with_worker, args=(Path(scratch),), daemon=True).start()
    # The reports get the pipe to themselves. It closes when the process ends, which the worker waits for.
    reporter = _PipedProgress(open(os.dup(sys.stdout.fileno()), "w", closefd=False))  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    jobs = Jobs(Store(location))
    try:
        if job := jobs.record(job_id):
            run_job(jobs, replace(job, attempts=int(attempt)), Path(scratch), reporter)
    except StoreError as error:
        reporter.say(problem=f"the store failed. {error}".removesuffix("."))


if __name__ == "__main__":
    main(*sys.argv[1:])
