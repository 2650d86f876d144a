"""Takes a version out of its store, to be used elsewhere, and withholds from it what only the admin may see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline_models.core.tags import stored_as
from fitline_models.model.holdout import Holdout
from fitline_models.model.series import Timeline
from fitline_models.model.terms.features import CategoryFeature
from fitline_models.model.version import Fit, Version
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
    training_rows: NDArray[np.uint8] | None = None  # Their hashes, for live accuracy. Only a copy needs them.

    def record(self) -> VersionRecord:
        return version_document(self.version, self.live, self.held)

    def private_features(self) -> list[str]:
        """Returns the features with labels that a reader may not list, and that predictions cannot do without."""
        encoder = self.version.fit.model.encoder
        named = [each.name for each in encoder.categories if each.many_levels or (each.retired and each.accepts_unseen)]
        return [*named, *encoder.numbered]


def snapshot_of(store: StoreReader, name: str, number: int | None = None) -> Snapshot:
    """Returns a version's snapshot, by default the live one's."""
    state = store.state(name)
    number = state.number(number)
    version = store.load(name, number)
    return Snapshot(version, number == state.live, store.held(state, number), store.manifest(name, number).columns)


def redacted(part: Any) -> Any:
    """Strips one part of a snapshot, as `encode` meets it, of training rows' values, hashes and rare labels.

    Predictions stay the same: a withheld label is pooled, as any unseen one is.
    """
    match part:
        case Snapshot():
            return replace(part, columns=None, training_rows=None)
        case Fit():
            return replace(part, points=None, evaluation=part.evaluation and replace(part.evaluation, model=part.model))
        case Holdout():
            return replace(part, seen=None)
        case CategoryFeature() if part.pooled:
            return replace(part, pooled=("(other)",))
        case Timeline():
            if (errors := part.errors) is not None:  # Totals need only their cross-products, which QR's R keeps.
                by_series = np.nan_to_num(errors).swapaxes(0, 1).reshape(errors.shape[1], -1)
                errors = np.atleast_3d(np.asarray(np.linalg.qr(by_series.T.astype(float), "r"), np.float32))
            return replace(part, history=None, backtests=(), recent=None, errors=errors)
    return part
