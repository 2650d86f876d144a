"""Journalling a whole run of predictions, as `fitline predict` does. A run that fails leaves no entry."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np

from fitline_models.core.errors import StoreError
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted
from fitline_models.inference.prediction import Prediction
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import microseconds, packed, predicted_entries
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.retention import Retention
from fitline_models.monitoring.segments import Segments
from fitline_models.registry.store import Store

_IN_MEMORY = 8 << 20


class Recording:
    def __init__(self, spool: IO[bytes], enabled: bool) -> None:
        self._spool, self._enabled = spool, enabled
        self._entries: list[tuple[int, int]] = []  # The bytes and rows of each in the spool.
        self._rows = self._written = 0
        self._problem: str | None = None

    @property
    def warning(self) -> str | None:
        if self._written == self._rows:
            return None
        missed = counted(self._rows - self._written, "prediction")
        return f"{missed} could not be journalled, so no true value will match them. {self._problem}"

    def observe(self, _rows: Rows, prediction: Prediction) -> None:
        if self._enabled and prediction.sent_ids:
            times = np.full(len(prediction.sent_ids), microseconds())
            for entry in predicted_entries(prediction.version, prediction.sent_ids, times, prediction.predictions):
                self._rows += len(entry.ids)
                try:
                    if not self._problem:
                        self._entries.append((self._spool.write(packed(entry)), len(entry.ids)))
                except OSError as error:
                    self._problem = f"The temporary folder cannot be written: {error.strerror}."

    def write(self, home: ModelPaths, retention: Retention) -> None:
        if not self._entries:
            return
        segments = Segments(home, "journal", retention)
        try:
            if not home.exists():
                raise StoreError("The model has been deleted.")
            self._spool.seek(0)
            for size, rows in self._entries:
                segments.append(self._spool.read(size))
                self._written += rows
            segments.trim()
        except (StoreError, OSError) as error:
            self._problem = str(error)


@contextmanager
def recording(store: Store, version: Version, enabled: bool = True) -> Iterator[Recording]:
    """A store that cannot be written is no error: see the recording's `warning` afterwards."""
    retention, spool = Retention.from_environment(), tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
    try:
        yield (made := Recording(spool, enabled and bool(retention)))
        made.write(ModelPaths(store, version.name, version.identity), retention)
    finally:
        with suppress(OSError):  # Closing flushes, which a full disk refuses again.
            spool.close()
