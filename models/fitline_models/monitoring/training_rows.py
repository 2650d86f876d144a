"""Remembers the rows that a version trained on, so that predicting them again says nothing of its accuracy.

A row is known by a hash of its id, its prediction (which stands for its features) and its target. Where targets often
tie, the target is left out: a recurring id would otherwise count only when its value had changed.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from fitline_models.core.arrays import Floats, Keys, Mask
from fitline_models.core.errors import FitlineError, StoreError
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.tables.table import Table
from fitline_models.model.version import Fit, Version
from fitline_models.monitoring.segments import ModelPaths, id_hashes
from fitline_models.monitoring.summary import TRAINING_ROWS_FOLDER
from fitline_models.registry.store import Store
from fitline_models.registry.store.snapshot import Snapshot


def training_hashes(fit: Fit, table: Table) -> Iterator[bytes]:
    """Reads the table again as a client's rows, and yields 8 bytes for each. A series needs none: its dates tell."""
    if fit.record.series or not fit.record.id_columns:
        return
    predictor, ties = Predictor(Version("", 0, "", fit)), None
    for read in read_rows(table, fit.model.features, fit.record.target, id=predictor.ids.extra, lenient=True):
        target = read.rows.target
        assert target is not None
        if ties is None:
            ties = np.unique(target, return_counts=True)[1].max() > max(2, 0.05 * len(target))
        ids = [each or "" for each in predictor.ids.joined_by(read.rows)]
        predictions = predictor.predict(read.rows, PredictOptions(on_error="skip")).predictions
        yield _hashes(ids, predictions, None if ties else target).tobytes()


def remember_training_rows(store: Store, version: Version, hashes: Iterable[bytes]) -> None:
    """Stores the hashes, if there are any. A failure is only logged, since the version is already stored."""
    key, rest = (
        ModelPaths(store, version.name, version.identity).key(TRAINING_ROWS_FOLDER, str(version.number)),
        iter(hashes),
    )
    try:
        if first := next(rest, None):
            store.objects.put(key, chain([first], rest))
    except FitlineError as error:
        logging.getLogger("fitline").warning("Live accuracy will not know this version's training rows. %s", error)


def with_training_rows(store: Store, snapshot: Snapshot) -> Snapshot:
    """Adds the version's hashes to its snapshot, so that a copy in another store knows them too."""
    version = snapshot.version
    hashes = store.objects.get(
        ModelPaths(store, version.name, version.identity).key(TRAINING_ROWS_FOLDER, str(version.number))
    )
    return replace(snapshot, training_rows=np.frombuffer(hashes or b"", np.uint8))


def were_trained_on(paths: ModelPaths, version: int, ids: list[str], predictions: Floats, actual: Floats) -> Mask:
    wanted = np.array([_hashes(ids, predictions, actual), _hashes(ids, predictions, None)])
    found, rest = np.zeros(wanted.shape, bool), b""
    order = np.argsort(wanted, axis=None)
    ordered = wanted.ravel()[order]
    with suppress(StoreError):  # It has been deleted since it was listed.
        for chunk in paths.store.objects.stream(paths.key(TRAINING_ROWS_FOLDER, str(version))):
            whole = len(chunk := rest + chunk) // 8
            known, rest = np.sort(np.frombuffer(chunk, np.uint64, whole)), chunk[8 * whole :]
            found.ravel()[order] |= np.searchsorted(known, ordered, "right") > np.searchsorted(known, ordered)
    return np.asarray(found.any(axis=0))


@np.errstate(over="ignore")
def _hashes(ids: list[str], predictions: Floats, target: Floats | None) -> Keys:
    def bits(values: Floats) -> Keys:  # Single precision, since two machines may round a sum differently.
        return (values + 0.0).astype(np.float32).view(np.uint32).astype(np.uint64)

    keys: Keys = id_hashes(ids).astype(np.uint64) << np.uint64(32) | bits(predictions)
    if target is not None:
        keys ^= (bits(target) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return keys
