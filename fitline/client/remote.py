"""Implements `Client` over a running service's routes. Versions are downloaded, and then used as local ones are."""

import io
import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.client.inputs import Trained, TrainingRequest
from fitline.client.transport import Multipart, Transport, UnavailableError, remote_error
from fitline_models.core.documents import json_bytes
from fitline_models.core.errors import FitlineError, InputError
from fitline_models.core.literals.dates import MICROSECONDS_A_DAY
from fitline_models.core.rows import Rows, canonical_id
from fitline_models.inference.answers import Prediction
from fitline_models.inference.ids import IdColumns
from fitline_models.io.sources.source import Source, Upload, blobs_of
from fitline_models.io.tables.blobs import Blob, FileBlob, MemoryBlob
from fitline_models.model.recipe import Recipe
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Version
from fitline_models.monitoring.documents import AccuracyReport, ActualsReceipt, Period
from fitline_models.registry.job import JobId, JobStatus, Promotion
from fitline_models.registry.store import check_name
from fitline_models.registry.store.codec import decode, encode
from fitline_models.registry.store.documents import ModelDetail, ModelList, Pruned
from fitline_models.registry.store.snapshot import MEDIA_TYPE, Snapshot
from fitline_trainer.progress import Progress

if TYPE_CHECKING:
    from fitline_models.monitoring.writer import Recording

_OUTAGE_SECONDS = 120  # A job outlasts a restart of the service, and so does the wait for it.
_BATCH_CELLS = 100_000  # The most in one request that journals predictions.


class RemoteClient:
    is_served = True

    def __init__(self, url: str) -> None:
        self._http = Transport(url)
        self.location = self._http.url

    def list_models(self) -> ModelList:
        return self._http.document(ModelList, "GET", "/models")

    def describe(self, name: str) -> ModelDetail:
        return self._http.document(ModelDetail, "GET", _path(name))

    def snapshot(self, name: str, number: int | None = None, to_copy: bool = False) -> Snapshot:
        content = self._http.send("GET", f"{_path(name)}/download", params={"version": number, "to_copy": to_copy})
        return decode(Snapshot, content, f"{name} from {self.location}")

    def record(self, name: str, number: int) -> object:
        return self._http.document(dict, "GET", f"{_path(name)}/versions/{number}")

    def train(self, request: TrainingRequest, progress: Progress) -> Trained:
        from fitline_trainer.pipeline import default_name
        from fitline_trainer.release.publishing import check_promotion

        if request.scheduler:
            raise InputError("A service trains on its own workers. Leave out --scheduler, or train and then copy.")
        check_promotion(request.promote)
        if recipe := request.recipe:
            name = default_name(request.sources, recipe) if request.name is None else request.name
            form = {key: value for key, value in asdict(recipe).items() if value != getattr(Recipe, key, None)}
        else:
            detect = ",".join(key for key, value in request.reading.items() if value == "")
            name, form = request.name or "", {**request.reading, "retrain": True, "detect": detect}
        with _files(request.sources) as files:
            body = Multipart({**form, "name": check_name(name), "promote": request.promote}, files, progress)
            trained = self._run(body, progress)
        fit, logged = trained.snapshot.version.fit, 0
        for step in fit.history if (every := fit.record.recipe.log_every) else ():
            if every and logged < (logged := step.epoch // every):
                progress.log(step)
        return trained

    def add(self, snapshot: Snapshot, promote: Promotion, progress: Progress) -> Snapshot:
        name = snapshot.version.name
        file = MemoryBlob(f"{name}-{snapshot.version.number}.json", encode(snapshot))
        return self._run(Multipart({"name": name, "promote": promote}, [file], progress, MEDIA_TYPE), progress).snapshot

    def promote(self, name: str, number: int, reason: str | None) -> None:
        self._change("PUT", name, "live", version=number, reason=reason)

    def rollback(self, name: str, reason: str | None) -> int:
        return self._change("POST", name, "rollback", reason=reason).live_version or 0

    def set_candidate(self, name: str, number: int, percent: float, reason: str | None) -> None:
        self._change("PUT", name, "candidate", version=number, percent=percent, reason=reason)

    def stop_candidate(self, name: str, reason: str | None) -> int | None:
        candidate = self.describe(name).candidate
        self._http.send("DELETE", f"{_path(name)}/candidate", params={"reason": reason})
        return candidate.version if candidate else None

    def delete(self, name: str, number: int) -> None:
        self._http.send("DELETE", f"{_path(name)}/versions/{number}")

    def prune(self, name: str, keep: int) -> list[int]:
        return self._http.document(Pruned, "POST", f"{_path(name)}/prune", json={"keep": keep}).deleted

    def remove_model(self, name: str, latest_version: int | None) -> None:
        self._http.send("DELETE", _path(name), params={"latest_version": latest_version})

    def journal(self, version: Version, enabled: bool) -> AbstractContextManager["Recording"]:
        """Journals rows by having `/predict` answer them too, so a token can journal no more than it could there."""
        from fitline_models.monitoring.writer import recording_to

        arrow = dict.fromkeys(("Content-Type", "Accept"), "application/vnd.apache.arrow.stream")
        query = {"model": version.name, "version": version.number, "unknown": "average", "missing": "average"}
        return recording_to(
            lambda batch: self._http.send("POST", "/predict", params=query, data=batch, headers=arrow),
            _request_bodies if enabled and version.fit.record.id_columns else None,
        )

    def accuracy(self, name: str, period: Period) -> AccuracyReport:
        return self._http.document(AccuracyReport, "GET", f"{_path(name)}/accuracy", params={"period": period})

    def add_actuals(
        self, name: str, sources: Sequence[Source], reading: Mapping[str, Any], progress: Progress
    ) -> ActualsReceipt:
        with _files(sources) as files:
            body = Multipart(reading, files, progress)
            return self._http.document(
                ActualsReceipt, "POST", f"{_path(name)}/actuals", data=body, headers=body.headers
            )

    def _change(self, method: str, name: str, what: str, **fields: object) -> ModelDetail:
        body = json_bytes({key: value for key, value in fields.items() if value is not None})
        headers = {"Content-Type": "application/json"}
        return self._http.document(ModelDetail, method, f"{_path(name)}/{what}", data=body, headers=headers)

    def _run(self, body: Multipart, progress: Progress) -> Trained:
        """Submits a job and waits for its version. Ctrl-C withdraws the job, even while a proxy holds its upload."""
        reserved = f"/jobs/ids/{self._http.document(JobId, 'POST', '/jobs/ids').id}"
        try:
            job = self._http.document(JobStatus, "PUT", reserved, data=body, headers=body.headers)
            job = self._poll_until_ended(job, progress)
        except KeyboardInterrupt:
            try:
                self._http.send("DELETE", reserved)
            except FitlineError as error:
                raise FitlineError(f"Interrupted, but the job was not cancelled. {error}") from None
            raise
        if job.version is None:
            raise remote_error(job.error_type, job.error or f"Job {job.id} was cancelled.", job.errors, job.remedies)
        return Trained(replace(self.snapshot(job.model, job.version), live=bool(job.live), held=job.held), job.changes)

    def _poll_until_ended(self, job: JobStatus, progress: Progress) -> JobStatus:
        started = answered = time.monotonic()
        while not job.ended_at:
            progress.advance(job.stage or "Waiting for a worker", job.progress)
            time.sleep(min(1.0, 0.02 + (time.monotonic() - started) / 10))  # Adds at most a tenth to the wait.
            try:
                job, answered = self._http.document(JobStatus, "GET", f"/jobs/{job.id}"), time.monotonic()
            except UnavailableError as error:
                if time.monotonic() > answered + _OUTAGE_SECONDS:
                    raise UnavailableError(f"{error} The job may still finish: see /jobs/{job.id}.") from None
        return job


def _path(name: str) -> str:
    return f"/models/{check_name(name)}"


@contextmanager
def _files(sources: Sequence[Source]) -> Iterator[list[Blob]]:
    """Yields what to upload: files as they are, and each frame or query as Parquet."""
    if not sources:
        raise InputError("There is no data. Name a file, a folder or a glob.")
    with ExitStack() as cleanup:
        files: list[Blob] = []
        for source in sources:
            if isinstance(source, str | os.PathLike | Upload):
                files += blobs_of(source, cleanup)
            else:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fitline-"))
                files.append(_as_parquet(source, Path(folder)))
        yield files


def _as_parquet(source: Source, folder: Path) -> Blob:
    """Writes a table with the notes in which pandas marks categories and an index, since training heeds them."""
    import polars as pl

    from fitline_models.io.output.writing import spooled
    from fitline_models.io.sources.opening import open_table

    with open_table([source], load_recipe({"target": "any"})) as table:
        frames = spooled((piece.read(table.keys).stored for piece in table.pieces), folder, (), ".")
        categories = [{"field_name": key, "pandas_type": "categorical"} for key in table.categories]
        notes = {"pandas": json.dumps({"index_columns": sorted(table.index), "columns": categories})}
        pl.concat(frames, how="vertical_relaxed").sink_parquet(path := folder / "table", metadata=notes)
    return FileBlob(table.name, path, path.stat().st_size)


def _request_bodies(rows: Rows, prediction: Prediction) -> Iterator[tuple[bytes, int]]:
    """Yields the rows that were predicted as Arrow streams, each with its number of rows."""
    if (extra := IdColumns(prediction.version.fit).extra) and not any(rows.ids or ()):
        return
    import polars as pl

    encoder, columns = prediction.version.fit.model.encoder, {}
    for number, values in zip(encoder.numbers, rows.numbers.T, strict=True):
        column = pl.Series(values, nan_to_null=True)
        is_date = number.kind == "date"
        columns[number.name] = (
            (column * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime) if is_date else column
        )
    for category, labels in zip(encoder.categories, rows.labels, strict=True):
        columns[category.name] = pl.Series(labels.values, dtype=pl.String).gather(labels.codes)
    ids = [each if isinstance(each, tuple) else (each,) for each in rows.sent_ids or ()]
    for at, name in enumerate(extra):
        columns.setdefault(name, pl.Series([canonical_id(each[at]) for each in ids], dtype=pl.String))
    answered = pl.DataFrame(columns).filter(~np.isnan(prediction.predictions))
    for batch in answered.iter_slices(1 + _BATCH_CELLS // len(columns)):
        batch.write_ipc_stream(stream := io.BytesIO())
        yield stream.getvalue(), len(batch)
