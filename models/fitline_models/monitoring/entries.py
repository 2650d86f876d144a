"""What the journal holds: gzipped lines of JSON, an entry a line. No feature's value is among them.

Times are microseconds since 1970. Tags and field names are part of the store's format.
"""

import gzip
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.rows import Id, canonical_id
from fitline_models.model.version import Version
from fitline_models.monitoring.sums import Misses

MOST_ROWS = 20_000  # In one entry, which is read whole.


class Expectation(msgspec.Struct, frozen=True):
    """What training promised of a version. Entries repeat it, so that they outlast a pruned version."""

    version: int
    constant: float
    mae: float | None
    rmse: float | None
    rows: int  # That the two errors were measured on.


class Predicted(msgspec.Struct, frozen=True, tag="predicted"):
    by: Expectation
    shadow: bool  # No client was given these.
    ids: list[str]
    times: list[int]
    predictions: list[float]


class Shadowed(msgspec.Struct, frozen=True, tag="shadowed"):
    """How a candidate fared on some of the live version's traffic, with ids or without."""

    live: int
    candidate: int
    differences: Misses = Misses()  # Candidate - live.
    refused: int = 0  # Rows that only the live version accepted.
    dropped: int = 0  # Rows that the shadow had no time for.

    def __add__(self, other: "Shadowed") -> "Shadowed":
        differences = self.differences + other.differences
        return Shadowed(
            self.live, self.candidate, differences, self.refused + other.refused, self.dropped + other.dropped
        )


class Gap(msgspec.Struct, frozen=True, tag="gap"):
    """Rows that were predicted while the store could not be written, and did not fit in memory."""

    start: int
    end: int
    rows: int


class Actuals(msgspec.Struct, frozen=True, tag="actuals"):
    time: int
    ids: list[str]
    values: list[float]


Entry = Predicted | Shadowed | Gap | Actuals

_ENCODER, _DECODER = msgspec.json.Encoder(), msgspec.json.Decoder(Entry)


def packed(entry: Entry) -> bytes:
    """Packed entries laid end to end are still one gzip file."""
    return gzip.compress(_ENCODER.encode_lines([entry]), compresslevel=1, mtime=0)


def unpacked(stored: bytes) -> list[Entry]:
    entries: list[Entry] = _DECODER.decode_lines(gzip.decompress(stored))
    return entries


def microseconds() -> int:
    return time.time_ns() // 1000


def predicted_entries(
    version: Version, sent_ids: Sequence[Id], times: Ints, predictions: Floats, shadow: bool = False
) -> Iterator[Predicted]:
    """Of the rows that have both an id and a prediction."""
    ids: list[Any] = list(map(canonical_id, sent_ids))
    if (skipped := np.isnan(predictions)).any() or None in ids:
        kept = np.flatnonzero(~skipped & np.array([each is not None for each in ids]))
        ids, times, predictions = [ids[row] for row in kept.tolist()], times[kept], predictions[kept]
    by = expectation_of(version)
    for start in range(0, len(ids), MOST_ROWS):
        rows = slice(start, start + MOST_ROWS)
        yield Predicted(by, shadow, ids[rows], times[rows].tolist(), predictions[rows].tolist())


def expectation_of(version: Version) -> Expectation:
    """The error on held-out rows; with a date, on the latest rows if that is larger, as new rows are later still."""
    fit, record = version.fit, version.fit.record
    tried = [each for each in (record.metrics.test, record.metrics.latest) if each]
    scores = max(tried, key=lambda each: each.mae or 0) if tried else record.metrics.train
    rows, mae, rmse, factor = record.rows.held_out or record.rows.used, scores.mae, scores.rmse, 1.0
    terms = len(record.coefficients) + 1
    if mae is None or rmse is None or (not tried and rows <= terms):
        return Expectation(version.number, fit.constant, None, None, rows)
    if not tried:  # Akaike's final prediction error: a fit flatters the rows that it saw.
        factor = math.sqrt((rows + terms) / (rows - terms))
    if record.recipe.weight and fit.points and record.metrics.train.mae:
        # Training's errors are weighted, and true values are not. Its sample of points tells the difference.
        factor *= Misses.between(np.array(fit.points.predicted), np.array(fit.points.actual)).mae
        factor /= record.metrics.train.mae
    return Expectation(version.number, fit.constant, mae * factor, rmse * factor, rows)
