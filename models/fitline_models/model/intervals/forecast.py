"""Defines a forecast's intervals, which widen with how far ahead it looks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as
from fitline_models.model.frequency import Frequency
from fitline_models.model.intervals.encoded import Encoded, Offsets, from_roots
from fitline_models.model.terms.factors.members import Members


@stored_as("Widening")
@dataclass(frozen=True, eq=False)
class ForecastInterval:
    """Gives centre ± t · spread · sqrt(1 + growth · steps ahead), as for noise about a random walk."""

    method: ClassVar[str] = "backtest"
    number: int  # The date's place among the numbers.
    frequency: Frequency
    last: float
    growth: float
    knots: Floats  # Sums of the terms, in rising order,
    spreads: Floats  # and the spread at each. Only format 2 has more than one.
    centre: float  # In spreads. It is not 0 for a quantile.
    freedom: float
    roots: bool = False  # The spread is that of a count's root.
    members: Members | None = None  # If given, `spreads` has one for each of its slots instead.

    def offsets(self, level: float, rows: Encoded) -> Offsets:
        from scipy.special import stdtrit  # Slow to import, and most requests need no interval.

        steps = self.frequency.steps(np.append(np.nan_to_num(rows.numbers[:, self.number], nan=self.last), self.last))
        if self.members:
            spread = self.spreads[rows.model.encoder.series_of(self.members, rows.scaled, rows.codes)]
        else:
            spread = np.interp(rows.linear, self.knots, self.spreads)
        spread = spread / np.sqrt(rows.weights)
        widened = spread * np.sqrt(1 + self.growth * np.maximum(steps[:-1] - steps[-1], 0))
        half = -float(stdtrit(self.freedom, (1 - level) / 2)) * widened
        below, above = self.centre * spread - half, self.centre * spread + half
        return from_roots(below, above, rows) if self.roots else (below, above)
