"""Journals a whole command's predictions at its end. It never trims the journal."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from fitline_models.core.errors import StoreError
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted
from fitline_models.inference.answers import Prediction
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import packed, predicted_entries
from fitline_models.monitoring.segments import ModelPaths, Retention, Segments
from fitline_models.registry.store import Store


class Recording:
    """Spools a command's predictions, so that a run that fails leaves no entry."""

    def __init__(self, spool: IO[bytes], enabled: bool) -> None:
        self._spool, self._enabled = spool, enabled
        self._entries: list[tuple[int, int]] = []  # The bytes and rows of each in the spool.
        self._unwritten, self._problem = 0, ""

    @property
    def warning(self) -> str | None:
        missed = f"{counted(self._unwritten, 'prediction')} could not be journalled, so no true value will match them."
        return f"{missed} {self._problem}" if self._unwritten else None

    def observe(self, rows: Rows, prediction: Prediction) -> None:
        for entry in predicted_entries(prediction.version, [(time.time(), rows, prediction)]) if self._enabled else ():
            self._unwritten += len(entry.ids)
            try:
                if not self._problem:
                    self._entries.append((self._spool.write(packed(entry)), len(entry.ids)))
            except OSError as error:
                self._problem = f"The temporary folder cannot be written: {error.strerror}."

    def write(self, segments: Segments) -> None:
        try:
            if self._entries and not segments.paths.exists():
                raise StoreError("The model has been deleted.")
            self._spool.seek(0)
            for size, rows in self._entries:
                segments.append(self._spool.read(size))
                self._unwritten -= rows
        except (StoreError, OSError) as error:
            self._problem = str(error)


@contextmanager
def recording(store: Store, version: Version, enabled: bool = True) -> Iterator[Recording]:
    """Journals what the recording observes. A store that cannot be written is no error: see its `warning` after."""
    enabled = enabled and bool(Retention.from_environment() and version.fit.record.id_columns)
    spool = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
    try:
        yield (made := Recording(spool, enabled))
        made.write(Segments(ModelPaths(store, version.name, version.identity), "journal"))
    finally:
        with suppress(OSError):  # Closing flushes, which a full disk refuses again.
            spool.close()
