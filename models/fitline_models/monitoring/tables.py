"""The journal and the true values as tables, ready to be joined by id. Polars loads with this file."""

from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import polars as pl

from fitline_models.monitoring.entries import MOST_ROWS, Actuals, Entry, Expectation, Gap, Predicted, Shadowed
from fitline_models.monitoring.partitions import Partitioned

_PREDICTED = pl.Schema(
    {"id": pl.String, "time": pl.Int64, "prediction": pl.Float64, "version": pl.Int32, "shadow": pl.Boolean}
)
_ACTUALS = pl.Schema({"id": pl.String, "actual": pl.Float64, "known": pl.Int64})


class JournalTable(Partitioned):
    """The rows predicted since `oldest`, and what the journal says besides."""

    def __init__(self, entries: Iterable[Entry], oldest: int, spill: IO[bytes]) -> None:
        self.expectations: dict[int, Expectation] = {}
        self.shadowed: dict[tuple[int, int], Shadowed] = {}
        self.gaps: list[Gap] = []
        frames = (_predicted_frame(run).filter(pl.col("time") >= oldest) for run in self._runs(entries))
        super().__init__(frames, _PREDICTED, spill)

    def _runs(self, entries: Iterable[Entry]) -> Iterator[list[Predicted]]:
        """Light traffic leaves an entry for each row, and a frame for each would be slow."""
        run, rows = [], 0
        for entry in entries:
            match entry:
                case Predicted():
                    self.expectations[entry.by.version] = entry.by
                    run.append(entry)
                    rows += len(entry.ids)
                case Shadowed():
                    earlier = self.shadowed.get(pair := (entry.live, entry.candidate))
                    self.shadowed[pair] = earlier + entry if earlier else entry
                case Gap():
                    self.gaps.append(entry)
            if rows >= MOST_ROWS:
                yield run
                run, rows = [], 0
        if run:
            yield run


class ActualsTable(Partitioned):
    def __init__(self, entries: Iterable[Entry], spill: IO[bytes]) -> None:
        frames = (
            pl.DataFrame([each.ids, each.values, np.full(len(each.ids), each.time)], _ACTUALS, orient="col")
            for each in entries
            if isinstance(each, Actuals)
        )
        super().__init__(frames, _ACTUALS, spill)

    def current(self, share: range) -> pl.DataFrame:
        """Each id's latest `actual`, and when one was first `known`."""
        latest = pl.col("actual").last(), pl.col("known").min()
        return self.read(share).sort("known", maintain_order=True).group_by("id").agg(latest)


def _predicted_frame(run: list[Predicted]) -> pl.DataFrame:
    counts = [len(entry.ids) for entry in run]
    columns = [
        [each for entry in run for each in entry.ids],
        [each for entry in run for each in entry.times],
        [each for entry in run for each in entry.predictions],
        np.repeat([entry.by.version for entry in run], counts),
        np.repeat([entry.shadow for entry in run], counts),
    ]
    return pl.DataFrame(columns, _PREDICTED, orient="col")
