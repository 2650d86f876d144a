"""What one version was asked since the last flush, held in bounded memory until it is counted."""

import random
from collections import deque

import numpy as np

from fitline_models.arrays import Floats, Ints

LATEST_ROWS = 500  # The newest rows are judged apart, so that a sudden change is not diluted.
WHOLE_ROWS = 2048  # Of the earlier rows, this many are all counted.
DRAWN_ROWS = 32  # Past that, this many stand for each request.

# Numbers, category codes and predictions; how many rows they stand for; and when they came.
# A plain tuple, because every request makes one.
Sample = tuple[Floats, list[Ints], Floats, int, float]


class Sampler:
    def __init__(self) -> None:
        self.earlier: list[Sample] = []
        self.latest: deque[Sample] = deque()
        self._latest_rows = 0
        self._room = WHOLE_ROWS

    def add(self, numbers: Floats, codes: list[Ints], predictions: Floats, at: float) -> None:
        rows, latest = len(predictions), self.latest
        if not rows:
            return
        sample = (numbers, codes, predictions, rows, at)
        latest.append(sample if rows <= WHOLE_ROWS else _drawn(sample, WHOLE_ROWS))
        self._latest_rows += rows
        while self._latest_rows - latest[0][3] >= LATEST_ROWS:
            oldest = latest.popleft()
            held = len(oldest[2])
            self._latest_rows -= oldest[3]
            self._room -= held
            self.earlier.append(
                oldest if held <= DRAWN_ROWS or self._room >= 0 else _drawn(oldest, DRAWN_ROWS)
            )


def _drawn(sample: Sample, count: int) -> Sample:
    """Rows at random rather than at a stride, which could fall in step with a pattern in the request."""
    numbers, codes, predictions, rows, at = sample
    chosen = np.frombuffer(random.randbytes(4 * count), np.uint32) % len(predictions)
    return numbers.take(chosen, 0), [each.take(chosen) for each in codes], predictions.take(chosen), rows, at
