"""Which rows of a file are scored: those that training would have used."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Mask
from fitline_models.io.cells.dictionary import encode
from fitline_models.io.cells.totals import LastRow, RunningTotals, finite_sum, running_totals
from fitline_models.io.tables.table import Places
from fitline_models.model.terms.features import Column


class ScoredRows:
    """Takes the pieces of a table, in order."""

    def __init__(self, target: Column) -> None:
        self._target = target
        self._start_file()

    def _start_file(self) -> None:
        self._totals, self._rows, self._ends = RunningTotals(), 0, (math.inf, -math.inf)
        self._sums: dict[str, float] = defaultdict(float)

    def choose(
        self, numbers: Mapping[str, Floats], texts: Sequence[pl.Series], places: Places, ends_file: bool
    ) -> Mask:
        """The rows with a target, except a last one that totals the others."""
        targets = numbers[self._target.name]
        chosen: Mask = ~np.isnan(targets)
        stop = int(np.flatnonzero(chosen)[-1]) if ends_file and chosen.any() else len(targets)

        def totals(rows: slice) -> RunningTotals:
            here = Places(places.piece, places.lines[rows])
            others = [values[rows] for name, values in numbers.items() if name != self._target.name]
            return running_totals(
                [encode(each[rows]) for each in texts], targets[rows], others, here, self._target.spelling.keep
            )

        self._totals.absorb(totals(slice(stop)))
        self._rows += stop
        self._ends = (
            np.nanmin(targets[:stop], initial=self._ends[0]),
            np.nanmax(targets[:stop], initial=self._ends[1]),
        )
        for name, values in numbers.items():
            self._sums[name] += finite_sum(values[:stop]) or 0.0
        if stop < len(targets):
            last = totals(slice(stop, stop + 1))
            filled = {name: values[stop] for name, values in numbers.items() if math.isfinite(values[stop])}
            has_gap = len(filled) < len(numbers) or any(each[stop] is None for each in texts)
            row = LastRow(filled, last.says_total, has_gap)
            if row.totals(self._sums, self._rows, self._target.name, self._ends):
                chosen[stop] = False
            else:
                self._totals.absorb(last)
        if ends_file:
            self._totals.refuse_summaries(self._target)
            self._start_file()
        return chosen
