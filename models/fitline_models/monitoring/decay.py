"""Is the recent error clearly, and materially, above what training expected?"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from fitline_models.monitoring.entries import Expectation
from fitline_models.monitoring.summary import Day, Summary
from fitline_models.monitoring.sums import Misses

FEWEST_ROWS = 20
RECENT_ROWS = 300  # The latest days that hold this many true values are judged, so that the past dilutes nothing.
MATERIAL = 1.25  # Times the expected error.
CLEAR = 3.0  # Standard errors.
_NORMAL_SPREAD = math.sqrt(math.pi / 2 - 1)  # Of |error| over its mean, for normal errors. Few rows understate it.
_ROUNDING = 1e-6  # An exact fit expects no error at all. This share of the constant guess's error is still none.


@dataclass(frozen=True)
class Decay:
    rows: int
    mae: float
    expected: float
    threshold: float

    @property
    def decayed(self) -> bool:
        return self.mae > self.threshold


def judge(days: Iterable[Day], expectations: Mapping[int, Expectation]) -> Decay | None:
    """None with too few true values. The days may be of several versions, each with its own expectation.

    Both mean absolute errors are estimates. From n and m rows, the logarithm of their ratio has the standard
    error c·√(1/n + 1/m), where c is the coefficient of variation of |error|.
    """
    known = sorted((day for day in days if day.misses.rows), key=attrgetter("day"), reverse=True)
    misses, promised, training_noise = Misses(), 0.0, 0.0
    for _, same_day in groupby(known, attrgetter("day")):
        for day in same_day:
            if (by := expectations[day.version]).mae is not None:
                misses += day.misses
                promised += max(day.misses.rows * by.mae, _ROUNDING * day.baseline.absolute)
                training_noise += day.misses.rows / by.rows
        if misses.rows >= RECENT_ROWS:
            break
    if misses.rows < FEWEST_ROWS:
        return None
    variation = math.sqrt(max(0, misses.mse / misses.mae / misses.mae - 1)) if misses.mae else 0.0
    # One wild true value must not widen the allowance without limit, and so hide everything.
    error = min(max(variation, _NORMAL_SPREAD), 3.0) * math.sqrt((1 + training_noise) / misses.rows)
    expected = promised / misses.rows
    return Decay(misses.rows, misses.mae, expected, expected * max(MATERIAL, math.exp(CLEAR * error)))


def judge_model(summary: Summary, live: int | None) -> tuple[Decay | None, bool]:
    """The model's verdict, and whether it rests on the live version alone.

    True values come late, so a model that is retrained every night has few or none for its live version. Until
    it has enough, every answer that clients were given is judged, whichever version gave it.
    """
    own = judge(summary.days_of(live or 0), summary.expectations)
    served = [day for day in summary.days if day.version == live or not day.shadow]
    if (own and own.rows >= RECENT_ROWS) or not any(day.misses.rows for day in served if day.version != live):
        return own, True
    return judge(served, summary.expectations), False
