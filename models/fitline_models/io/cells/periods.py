"""Adds up single events for each period and series, as `--sum-by` asks. Periods go by their first moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.literals.dates import MICROSECONDS_A_DAY
from fitline_models.core.rows import Rows
from fitline_models.core.text import fold
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.formats.typed.frames import table_of
from fitline_models.io.tables.table import Table
from fitline_models.model.frequency import DAY, Frequency
from fitline_models.model.terms.features import Column
from fitline_models.model.version import Fit

PERIODS = {
    "hour": ("1h", Frequency("second", 3_600)),
    "day": ("1d", Frequency("second", DAY)),
    "week": ("1w", Frequency("second", 7 * DAY)),
    "month": ("1mo", Frequency("month")),
    "quarter": ("1q", Frequency("month", 3)),
}
_LONG_WEEKEND = 4  # Days without events that need no other period to excuse them.
_TOTALS = pl.sum("target", "events"), pl.min("first"), pl.max("last")


@dataclass(frozen=True)
class Totals:
    """Holds sums that add up over the pieces of a table. Their size follows the periods, and not the events."""

    unit: str
    frames: tuple[pl.DataFrame, ...]  # Each has the columns of `_TOTALS`, `period`, and `key 0` and so on.

    @staticmethod
    def of(unit: str, rows: Rows, keys: Sequence[Any]) -> "Totals":
        """Sums rows whose only number is the date. Those without a date are left out."""
        moments = pl.Series(np.round(rows.numbers[:, 0] * MICROSECONDS_A_DAY)).cast(pl.Int64, strict=False)
        times = moments.cast(pl.Datetime("us"))
        columns = {"target": rows.target, "first": times, "last": times, "period": times.dt.truncate(PERIODS[unit][0])}
        frame = pl.DataFrame(columns | {f"key {at}": key for at, key in enumerate(keys)})
        return Totals(unit, (frame.with_columns(events=pl.lit(1, pl.Int64)).drop_nulls("period"),)).merged()

    def __add__(self, other: "Totals") -> "Totals":
        both = Totals(self.unit, self.frames + other.frames)
        return both.merged() if sum(map(len, both.frames)) > 2 * len(both.frames[0]) else both

    def merged(self) -> "Totals":
        return Totals(self.unit, (pl.concat(self.frames).group_by("period", "^key .*$").agg(_TOTALS),))

    def finished(self) -> tuple[pl.DataFrame, list[float]]:
        """Returns the sums in order, and the dates of the first and last periods if those were left out as unfinished.

        Such a period's events start later, or end sooner, than those of nearly all the periods between.
        """
        frame, (step, frequency) = self.merged().frames[0], PERIODS[self.unit]
        spans = frame.group_by("period").agg(_TOTALS).sort("period")
        starts, ends = days_of(spans["period"]), days_of(spans["period"].dt.offset_by(step))
        silences = (0, days_of(spans["first"]) - starts), (-1, ends - days_of(spans["last"]))
        unfinished = {
            float(starts[edge])
            for edge, silence in silences
            if len(silence) and not _already_summed(frame)
            if silence[edge] > (np.quantile(silence[1:-1], 0.95) if len(silence) > 4 else _LONG_WEEKEND)
            + 0.02 * frequency.days
        }  # fmt: skip
        frame = frame.filter(~np.isin(days_of(frame["period"]), list(unfinished))).sort("period", "^key .*$")
        return frame.with_columns(pl.col("target").round_sig_figs(13)), sorted(unfinished)  # In any order of events.


def _already_summed(frame: pl.DataFrame) -> bool:
    return bool((frame["events"] == 1).all() and (frame["first"] == frame["period"]).all())


def days_of(times: pl.Series) -> Floats:
    return np.asarray(times.dt.epoch("us").to_numpy() / MICROSECONDS_A_DAY)


def summed(table: Table, fit: Fit, target: Column) -> Table:
    """Adds up a table of true values as the version's training table was. Without `--sum-by`, it stays as it is.

    Among events, each series that has any gets 0 in the periods where only others have.
    """
    if not ((unit := fit.record.recipe.sum_by) and (series := fit.record.series)):
        return table
    features, spellings = fit.model.features, dict[str, str]()

    def of(rows: Rows) -> Totals:
        names = ([label and spellings.setdefault(fold(label), label) for label in each.values] for each in rows.labels)
        keys = [pl.Series(each, dtype=pl.String)[labels.codes] for each, labels in zip(names, rows.labels, strict=True)]
        return Totals.of(unit, rows, keys)

    pieces = (of(read.rows) for read in read_rows(table, features, target))
    if (first := next(pieces, None)) is None:
        return table
    frame, _ = reduce(add, pieces, first).finished()
    if frame.is_empty():
        raise InputError(f"{table.name} has no finished {unit} to add up. Send the events of a whole {unit}.")
    keys = [f"key {at}" for at in range(len(series.keys))]
    if keys and series.absent_is_zero and not _already_summed(frame):
        cells = frame.select("period").unique(maintain_order=True).join(frame.select(keys).unique(), how="cross")
        frame = cells.join(frame, ["period", *keys], "left", nulls_equal=True).sort("period", *keys)
    columns = [frame["period"], *frame.select(keys), frame["target"].fill_null(0)]
    return table_of(table.name, [series.date, *series.keys, target.name], columns, "frame")
