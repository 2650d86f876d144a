"""Implements `Client` in this process, for a folder or a bucket. The trainer and Polars load only when needed."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from fitline.client.inputs import Trained, TrainingRequest, tracked
from fitline_models.io.sources.source import Source
from fitline_models.model.version import Version
from fitline_models.monitoring.documents import AccuracyReport, ActualsReceipt, Period
from fitline_models.registry.job import Promotion
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_models.registry.store.documents import ModelDetail, ModelList, model_document, models_document
from fitline_models.registry.store.snapshot import Snapshot, snapshot_of
from fitline_trainer.progress import Progress

if TYPE_CHECKING:
    from fitline_models.monitoring.writer import Recording


class LocalClient(Store):
    is_served = False  # Whether the store is a running service.

    def list_models(self) -> ModelList:
        return models_document(self.models())

    def describe(self, name: str) -> ModelDetail:
        return model_document(self, name)

    def snapshot(self, name: str, number: int | None = None, to_copy: bool = False) -> Snapshot:
        if not to_copy:
            return snapshot_of(self, name, number)
        from fitline_models.monitoring.training_rows import with_training_rows

        return with_training_rows(self, snapshot_of(self, name, number))

    def record(self, name: str, number: int) -> object:
        """Returns the `VersionRecord`. A service gives it to any reader, even of a version that it withholds."""
        return self.snapshot(name, number).record()

    def train(self, request: TrainingRequest, progress: Progress) -> Trained:
        from fitline_trainer.pipeline import retrain, train

        name, sources, how = request.name, request.sources, (request.promote, request.scheduler, progress)
        if request.recipe:
            outcome = train(self, sources, request.recipe, name, *how)
        else:
            outcome = retrain(self, name or "", sources, *how, reading=request.reading)
        return Trained(Snapshot(outcome.version, outcome.live, outcome.held, None), outcome.changes)

    def add(self, snapshot: Snapshot, promote: Promotion, progress: Progress) -> Snapshot:
        """Stores another store's version under the next number, through the gate."""
        from fitline_trainer.release.publishing import copied, publish

        outcome = publish(self, snapshot.version.name, copied(snapshot), promote)
        return Snapshot(outcome.version, outcome.live, outcome.held, snapshot.columns)

    def remove_model(self, name: str, latest_version: int | None) -> None:
        Jobs(self).delete_model(name, latest_version)

    def journal(self, version: Version, enabled: bool) -> AbstractContextManager["Recording"]:
        from fitline_models.monitoring.writer import recording

        return recording(self, version, enabled)

    def accuracy(self, name: str, period: Period) -> AccuracyReport:
        from fitline_models.monitoring.report import accuracy_report

        return accuracy_report(self, name, period)

    def add_actuals(
        self, name: str, sources: Sequence[Source], reading: Mapping[str, Any], progress: Progress
    ) -> ActualsReceipt:
        from fitline_models.monitoring.actuals import TrueValues

        return TrueValues(self, name, reading).add_table(sources, partial(tracked, progress=progress, stage="Reading"))
