"""Journals a whole command's predictions at its end. It never trims the journal."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO

from fitline_models.core.errors import FitlineError, StoreError
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted
from fitline_models.inference.answers import Prediction
from fitline_models.model.version import Version
from fitline_models.monitoring.entries import packed, predicted_entries
from fitline_models.monitoring.segments import ModelPaths, Retention, Segments
from fitline_models.registry.store import Store

Pack = Callable[[Rows, Prediction], Iterable[tuple[bytes, int]]]  # Yields batches, each with its number of rows.


class Recording:
    """Spools a command's predictions, so that a run that fails leaves no entry."""

    def __init__(self, spool: IO[bytes], pack: Pack | None) -> None:
        self._spool, self._pack = spool, pack
        self._batches: list[tuple[int, int]] = []  # The bytes and rows of each in the spool.
        self._unwritten, self._problem = 0, ""

    @property
    def warning(self) -> str | None:
        """Says afterwards how many could not be journalled, and why."""
        missed = f"{counted(self._unwritten, 'prediction')} could not be journalled, so no true value will match them."
        return f"{missed} {self._problem}" if self._unwritten else None

    def observe(self, rows: Rows, prediction: Prediction) -> None:
        for batch, count in self._pack(rows, prediction) if self._pack else ():
            self._unwritten += count
            try:
                if not self._problem:
                    self._batches.append((self._spool.write(batch), count))
            except OSError as error:
                self._problem = f"The temporary folder cannot be written: {error.strerror}."

    def write(self, send: Callable[[bytes], object]) -> None:
        try:
            self._spool.seek(0)
            for size, rows in self._batches:
                send(self._spool.read(size))
                self._unwritten -= rows
        except (FitlineError, OSError) as error:
            self._problem = str(error)


@contextmanager
def recording_to(send: Callable[[bytes], object], pack: Pack | None) -> Iterator[Recording]:
    """Sends what the recording observes, or with no `pack` nothing. A failure is no error: see its `warning` after."""
    spool = tempfile.SpooledTemporaryFile(8 << 20)  # noqa: SIM115
    try:
        yield (made := Recording(spool, pack))
        made.write(send)
    finally:
        with suppress(OSError):  # Closing flushes, which a full disk refuses again.
            spool.close()


def recording(store: Store, version: Version, enabled: bool = True) -> AbstractContextManager[Recording]:
    """Records to the store's own journal."""
    segments = Segments(ModelPaths(store, version.name, version.identity), "journal")

    def append(entry: bytes) -> None:
        if not segments.paths.exists():
            raise StoreError("The model has been deleted.")
        segments.append(entry)

    enabled = enabled and bool(Retention.from_environment() and version.fit.record.id_columns)
    return recording_to(append, _entries if enabled else None)


def _entries(rows: Rows, prediction: Prediction) -> Iterator[tuple[bytes, int]]:
    for entry in predicted_entries(prediction.version, [(time.time(), rows, prediction)]):
        yield packed(entry), len(entry.ids)
