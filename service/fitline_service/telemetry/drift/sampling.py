"""Thins out what one version was asked since the last flush, and holds it until it is counted."""

import random
from collections import deque
from typing import NamedTuple

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.inference.answers import Prediction

LATEST_ROWS = 500  # The newest rows are judged apart, so that a sudden change is not diluted.
BLOCK_ROWS = 100  # They are kept, and forgotten, in blocks of about this many.
MAX_SAMPLE_ROWS = 2048  # Of one request.
UNSAMPLED_ROWS = 400  # Of the earlier rows, this many are all counted. The nth then has a chance of this over n.
MIN_SAMPLE_ROWS = 32  # No draw is smaller, since counting this many costs about as much as drawing them.


class Subsample(NamedTuple):
    """Holds some rows as the model read them, and their predictions."""

    numbers: Floats
    codes: list[Ints]
    predictions: Floats
    rows: int  # How many they stand for.
    at: float


class Sampler:
    """Keeps the latest rows, and a random sample of the earlier ones."""

    def __init__(self) -> None:
        self.earlier: list[Subsample] = []
        self.latest: deque[Subsample] = deque()
        self._small: list[bytearray] = []  # The numbers, predictions and codes of the small requests that wait.
        self._small_at = 0.0
        self.refused = self._small_rows = self._earlier_rows = self._latest_rows = 0

    def add(self, numbers: Floats, prediction: Prediction, at: float) -> None:
        codes, predictions = prediction.codes, prediction.predictions
        if prediction.skipped:
            self.refused += prediction.skipped
            kept = ~np.isnan(predictions)
            numbers, codes, predictions = numbers[kept], [each[kept] for each in codes], predictions[kept]
        if (rows := len(predictions)) > MIN_SAMPLE_ROWS:
            self.close_block()
            self._keep(Subsample(numbers, codes, predictions, rows, at))
        elif rows:
            self._small = self._small or [bytearray() for _ in range(2 + len(codes))]
            for held, values in zip(self._small, (numbers, predictions, *codes), strict=True):
                held.extend(values.tobytes())
            self._small_rows, self._small_at = self._small_rows + rows, at
            if self._small_rows >= BLOCK_ROWS:
                self.close_block()

    def close_block(self) -> None:
        """Makes a block of the small requests. Joining their arrays here would show in the 99th percentile."""
        if rows := self._small_rows:
            numbers, predictions = map(np.frombuffer, self._small[:2])
            codes: list[Ints] = [np.frombuffer(each, np.int32) for each in self._small[2:]]
            self._keep(Subsample(numbers.reshape(rows, len(numbers) // rows), codes, predictions, rows, self._small_at))
            self._small, self._small_rows = [], 0

    def _keep(self, sample: Subsample) -> None:
        self.latest.append(sample if sample.rows <= MAX_SAMPLE_ROWS else _drawn(sample, MAX_SAMPLE_ROWS))
        self._latest_rows += sample.rows
        while self._latest_rows - (rows := self.latest[0].rows) >= LATEST_ROWS:
            sample = self.latest.popleft()
            self._latest_rows -= rows
            self._earlier_rows += rows
            if rows <= MIN_SAMPLE_ROWS or self._earlier_rows <= UNSAMPLED_ROWS:
                self.earlier.append(sample)
            else:
                self.earlier.append(_drawn(sample, max(MIN_SAMPLE_ROWS, rows * UNSAMPLED_ROWS // self._earlier_rows)))


def _drawn(sample: Subsample, count: int) -> Subsample:
    """Draws rows at random rather than at a stride, which could fall in step with a pattern in the request."""
    numbers, codes, predictions, rows, at = sample
    chosen = np.frombuffer(random.randbytes(8 * count), np.int64) % len(predictions)
    # Indexing, unlike `take`, does not first copy an array that is laid out by column.
    return Subsample(numbers[chosen], [each[chosen] for each in codes], predictions[chosen], rows, at)
