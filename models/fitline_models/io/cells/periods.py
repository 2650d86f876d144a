"""Adds up single events for each period and series, as `--sum-by` asks. Periods go by their first moment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.literals.dates import MICROSECONDS_A_DAY
from fitline_models.core.rows import Rows
from fitline_models.core.text import day, fold, listing
from fitline_models.io.cells.parsing import days_of
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.formats.frames import table_of
from fitline_models.io.tables.table import Table
from fitline_models.model.frequency import DAY, Frequency
from fitline_models.model.series import Series
from fitline_models.model.terms.features import Column
from fitline_models.model.version import Fit

PERIODS = {
    "hour": ("1h", Frequency("second", 3_600)),
    "day": ("1d", Frequency("second", DAY)),
    "week": ("1w", Frequency("second", 7 * DAY)),
    "month": ("1mo", Frequency("month")),
    "quarter": ("1q", Frequency("month", 3)),
}
_LONG_WEEKEND_DAYS = 4  # Days without events that need no other period to excuse them.
_TOTALS = pl.sum("target", "events"), pl.min("first"), pl.max("last")


@dataclass(frozen=True)
class PeriodSums:
    """Holds sums that add up over the pieces of a table. Their size follows the periods, and not the events."""

    unit: str
    frames: tuple[pl.DataFrame, ...]  # Each has the columns of `_TOTALS`, `period`, and `key 0` and so on.

    @staticmethod
    def of(unit: str, rows: Rows, keys: Sequence[Any]) -> "PeriodSums":
        """Sums rows whose only number is the date. Those without a date are left out."""
        first, one = pl.col("first"), pl.lit(1, pl.Int64)
        period = first.dt.truncate(PERIODS[unit][0])
        return PeriodSums(
            unit, (_events(rows, keys, rows.target).with_columns(last=first, period=period, events=one),)
        ).merged()

    def __add__(self, other: "PeriodSums") -> "PeriodSums":
        both = PeriodSums(self.unit, self.frames + other.frames)
        return both.merged() if sum(map(len, both.frames)) > 2 * len(both.frames[0]) else both

    def merged(self) -> "PeriodSums":
        return PeriodSums(self.unit, (pl.concat(self.frames).group_by("period", "^key .*$").agg(_TOTALS),))

    def finished(self) -> tuple[pl.DataFrame, list[float]]:
        """Returns the sums in order, and the dates of the first and last periods if those were left out as unfinished.

        Such a period's events start later, or end sooner, than those of nearly all the periods between.
        """
        frame, (step, frequency) = self.merged().frames[0], PERIODS[self.unit]
        spans = frame.group_by("period").agg(_TOTALS).sort("period")
        starts, ends = days_of(spans["period"]), days_of(spans["period"].dt.offset_by(step))
        unfinished = set()
        if (frame["events"] > 1).any() or (frame["first"] != frame["period"]).any():  # Or they came added up.
            for edge, silence in (0, days_of(spans["first"]) - starts), (-1, ends - days_of(spans["last"])):
                usual = np.quantile(silence[1:-1], 0.95) if len(silence) > 4 else _LONG_WEEKEND_DAYS
                if silence[edge] > usual + 0.02 * frequency.days:
                    unfinished.add(float(starts[edge]))
        frame = frame.filter(~np.isin(days_of(frame["period"]), list(unfinished))).sort("period", "^key .*$")
        return frame.with_columns(pl.col("target").round_sig_figs(13)), sorted(unfinished)  # In any order of events.


def _events(rows: Rows, keys: Sequence[Any], target: Floats | None) -> pl.DataFrame:
    columns = {"first": _times(rows.numbers[:, 0]), "target": target}
    return pl.DataFrame(columns | {f"key {at}": key for at, key in enumerate(keys)}).drop_nulls("first")


def _times(days: Floats) -> pl.Series:
    return pl.Series(np.round(days * MICROSECONDS_A_DAY)).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def summed(table: Table, fit: Fit, target: Column) -> tuple[Table, str]:
    """Adds up true values as `--sum-by` did the version's own rows, if it did. Also says what was left out."""
    if not ((unit := fit.record.recipe.sum_by) and fit.record.series):
        return table, ""
    spellings: dict[str, str] = {}
    pieces = read_rows(table, fit.model.features, target)
    totals = (PeriodSums.of(unit, read.rows, _keys(read.rows, spellings)) for read in pieces)
    if (first := next(totals, None)) is None:
        return table, ""
    frame, unfinished = reduce(add, totals, first).finished()
    if frame.is_empty():
        raise InputError(f"{table.name} has no finished {unit} to add up. Send the events of a whole {unit}.")
    note = f"Left out the unfinished {unit} from {listing(list(map(day, unfinished)))}." if unfinished else ""
    return _table(table.name, frame, fit.record.series, target), note


def absent_rows(
    table: Table, series: Series | None, columns: Sequence[Column], target: Column | None
) -> tuple[Table, int] | None:
    """Returns the rows that the table leaves out for being 0, if training's table did the same, and their number.

    Those are for each of its series on each of its dates. `columns` end in the target unless that is given apart.
    """
    keys = tuple(each.name for each in columns if each.kind == "category")
    if not (series and series.absent_is_zero and keys == series.keys and len(columns) + bool(target) == len(keys) + 2):
        return None
    spellings: dict[str, str] = {}
    known = pl.concat(
        _events(read.rows, _keys(read.rows, spellings), read.rows.target if target else read.rows.numbers[:, 1])
        for read in read_rows(table, columns, target)
    ).rename({"first": "period"})
    if known.is_empty() or (known["target"] == 0).sum() > 0.01 * len(known):
        return None
    cells = known.select("period").unique()
    if keys:
        cells = cells.join(known.select("^key .*$").unique(), how="cross")
    else:
        first, last = np.quantile(days_of(known["period"]), [0, 1])
        dates = replace(series, last=first).next_dates(min(int((last - first) / series.frequency.days) + 1, 10**6))
        cells = _times(dates[dates < last]).to_frame("period")
    absent = cells.join(known, cells.columns, "anti", nulls_equal=True).sort(cells.columns).with_columns(target=0.0)
    return (_table(table.name, absent, series, target or columns[-1]), len(absent)) if len(absent) else None


def _keys(rows: Rows, spellings: dict[str, str]) -> list[pl.Series]:
    """Returns each category's labels, spelt as they first were."""
    values = ([label and spellings.setdefault(fold(label), label) for label in each.values] for each in rows.labels)
    return [pl.Series(each, dtype=pl.String)[labels.codes] for each, labels in zip(values, rows.labels, strict=True)]


def _table(name: str, frame: pl.DataFrame, series: Series, target: Column) -> Table:
    columns = frame.select("period", "^key .*$", "target").get_columns()
    return table_of(name, [series.date, *series.keys, target.name], columns, "frame")
