"""Takes a version out of its store, to be used elsewhere, and withholds from it what only the admin may see."""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.tags import stored_as
from fitline_models.model.series import Timeline
from fitline_models.model.version import Version
from fitline_models.registry.store.documents import VersionRecord, version_document
from fitline_models.registry.store.reader import StoreReader

MEDIA_TYPE = "application/vnd.fitline.version+json"  # Of an encoded `Snapshot`.


@stored_as("Snapshot")
@dataclass(frozen=True, eq=False)
class Snapshot:
    """Holds a version, and how it stood in its store."""

    version: Version
    live: bool
    held: str | None  # Why the gate kept it from going live.
    columns: tuple[str, ...] | None  # Of the training table. None once redacted, and then it cannot be stored again.

    def record(self) -> VersionRecord:
        return version_document(self.version, self.live, self.held)

    def private_features(self) -> list[str]:
        """Returns the features whose labels may be people. No prediction can do without them, so none is redacted."""
        return [each.name for each in self.version.fit.model.encoder.categories if each.many_levels]

    def redacted(self) -> "Snapshot":
        """Returns a copy that predicts the same, and holds no training row's values, id or hash."""
        fit = self.version.fit
        evaluation = fit.evaluation and replace(
            fit.evaluation, model=fit.model, holdout=replace(fit.evaluation.holdout, seen=None)
        )
        fit = replace(fit, points=None, evaluation=evaluation, timeline=fit.timeline and _redacted(fit.timeline))
        return replace(self, version=replace(self.version, fit=fit), columns=None)


def snapshot_of(store: StoreReader, name: str, number: int | None = None) -> Snapshot:
    """Returns a version's snapshot, by default the live one's."""
    state = store.state(name)
    number = state.number(number)
    version = store.load(name, number)
    return Snapshot(version, number == state.live, store.held(state, number), store.manifest(name, number).columns)


def _redacted(timeline: Timeline) -> Timeline:
    """Drops the past. A total's interval needs only the errors' cross-products, which R of their QR preserves."""
    if (errors := timeline.errors) is not None:
        by_series = np.nan_to_num(errors).swapaxes(0, 1).reshape(errors.shape[1], -1)
        errors = np.atleast_3d(np.asarray(np.linalg.qr(by_series.T.astype(float), "r"), np.float32))
    return replace(timeline, history=None, backtests=(), errors=errors)
