"""Matches predictions to true values by Grace's hash join, and sums the errors. Polars loads with this file.

An id's events, in time, fall into episodes: some predictions, and then the values that came before its next one. The
episode's last value is the truth for each version's last prediction. So an id may recur, a second value is a
correction, and a prediction that was made after its value came matches nothing.
"""

import io
import math
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import chain
from typing import IO

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats
from fitline_models.core.comparison import paired_losses
from fitline_models.core.literals.dates import MICROSECONDS_A_DAY
from fitline_models.core.metrics import Errors
from fitline_models.monitoring.entries import ENTRY_ROWS, Actuals, Entry, Expectation, Gap, Predicted, Shadowed
from fitline_models.monitoring.segments import ModelPaths
from fitline_models.monitoring.summary import Day, Miss, Ranks, ScoreSums, Summary
from fitline_models.monitoring.training_rows import were_trained_on

HELD_ROWS = 200_000  # About how many rows of a table are in memory at once.
LISTED_IDS = 10  # The most that a report names, of the largest errors or of the unmatched values.
_BUCKETS = 256
_KEY = pl.col("id").hash()
# A row with no version is a true value.
_EVENT = pl.Schema({
    "id": pl.String, "time": pl.Int64, "value": pl.Float64, "version": pl.Int32, "shadow": pl.Boolean,
    "exposure": pl.Float64, "expected": pl.Float64,
})  # fmt: skip
IS_ACTUAL = pl.col("version").is_null()


class Events:
    """Holds entries as a table, spilled by the hash of the id. A small one never reaches the disk."""

    def __init__(self, entries: Iterable[Entry], spill: IO[bytes]) -> None:
        self.expectations: dict[int, Expectation] = {}
        self.shadowed: dict[tuple[int, int], Shadowed] = {}
        self.gaps: list[Gap] = []
        self.rows, self._rest, self._spill = 0, _EVENT.to_frame(), spill
        self._places: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # Each piece's start and size.
        for frame in _gathered(self._frames(entries)):
            self.rows += len(frame)
            if len(frame) < HELD_ROWS:
                self._rest = frame
                continue
            pieces = frame.with_columns(bucket=_KEY % _BUCKETS).partition_by("bucket", as_dict=True, include_key=False)
            for (bucket,), piece in pieces.items():
                piece.write_ipc_stream(stream := io.BytesIO())
                self._places[bucket].append((spill.seek(0, io.SEEK_END), spill.write(stream.getvalue())))

    def pieces(self, partition: range) -> Iterator[pl.DataFrame]:
        """Yields the rows of some buckets, in at least one frame. Rows of one id keep their order."""

        def spilled() -> Iterator[pl.DataFrame]:
            for start, size in (place for bucket in partition for place in self._places[bucket]):
                self._spill.seek(start)
                yield pl.read_ipc_stream(io.BytesIO(self._spill.read(size)))

        rest = self._rest.filter((_KEY % _BUCKETS).is_between(partition.start, partition.stop, closed="left"))
        return _gathered(chain(spilled(), [rest]))

    def _frames(self, entries: Iterable[Entry]) -> Iterator[pl.DataFrame]:
        """Gathers entries into frames, since light traffic leaves an entry for each row."""
        columns: list[list[object]] = [[] for _ in _EVENT]
        for entry in entries:
            match entry:
                case Predicted(by, shadow, ids, times, predictions, exposures, expected):
                    self.expectations[by.version] = by
                    cells = [ids, times, predictions, by.version, shadow, exposures or 1.0, expected]
                case Actuals(time, ids, values):
                    cells = [ids, time, values, None, None, None, None]
                case Shadowed():
                    earlier = self.shadowed.get(pair := (entry.live, entry.candidate))
                    self.shadowed[pair] = earlier + entry if earlier else entry
                    continue
                case Gap():
                    self.gaps.append(entry)
                    continue
            for column, more in zip(columns, cells, strict=True):
                column += more if isinstance(more, list) else [more] * len(ids)
            if len(columns[0]) >= ENTRY_ROWS:
                yield pl.DataFrame(columns, _EVENT, orient="col")
                columns = [[] for _ in _EVENT]
        yield pl.DataFrame(columns, _EVENT, orient="col")


def partitions(*tables: Events) -> list[range]:
    """Returns runs of buckets, each holding about `HELD_ROWS` of the longest table."""
    width = math.ceil(_BUCKETS / max(1, math.ceil(max(table.rows for table in tables) / HELD_ROWS)))
    return [range(start, start + width) for start in range(0, _BUCKETS, width)]


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yields the same rows in frames of at least `HELD_ROWS`, but for the last."""
    held, rows = [], 0
    for frame in frames:
        held.append(frame)
        if (rows := rows + len(frame)) >= HELD_ROWS:
            yield pl.concat(held, rechunk=True)
            held, rows = [], 0
    if held:
        yield pl.concat(held, rechunk=True)


def episodes(values: pl.DataFrame, predictions: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Numbers the episodes, and keeps each one's last value and each version's last prediction, in order.

    It takes the predictions piece by piece, so one id may be asked for without end.
    """
    begins = (pl.col("id") != pl.col("id").shift()) | (IS_ACTUAL.shift() & ~IS_ACTUAL)
    numbered = begins.fill_null(True).cum_sum().alias("episode")
    events = _EVENT.to_frame()
    for piece in predictions:  # Every value takes part each time, since a later piece may come between two.
        events = pl.concat([events.filter(~IS_ACTUAL).select(_EVENT.names()), piece, values])
        events = events.sort(_KEY, "time", maintain_order=True).with_columns(numbered)
        events = events.unique(["episode", "version"], keep="last", maintain_order=True)
    return events


def join(
    paths: ModelPaths,
    journal: Iterable[Entry],
    actuals: Iterable[Entry],
    remembered: Container[str],
    rivals: tuple[int, int] | None,
) -> Summary:
    """Scores the joined rows, but for `remembered` versions' training rows. `rivals` are live and candidate."""
    with tempfile.TemporaryFile() as spill:
        predicted, known = Events(journal, spill), Events(actuals, spill)
        summary = Summary(expectations=predicted.expectations, gaps=predicted.gaps)
        summary.shadowed = predicted.shadowed.get(rivals) if rivals else None
        days: defaultdict[tuple[int, int, bool], ScoreSums] = defaultdict(ScoreSums)
        ranked: defaultdict[int, Errors] = defaultdict(Errors)
        for partition in partitions(predicted, known):
            events = episodes(pl.concat(known.pieces(partition)), predicted.pieces(partition))
            values = events.filter(IS_ACTUAL).select("episode", actual="value").drop_nulls()
            rows = events.filter(~IS_ACTUAL).join(values, "episode", "left", maintain_order="left")
            # Another version's prediction from days before was for an earlier occasion, unless the row has a date.
            stale = (pl.col("time") < pl.col("time").max().over("episode") - MICROSECONDS_A_DAY) & pl.col(
                "expected"
            ).is_null()
            rows = rows.with_columns(actual=pl.when(~stale).then("actual"), day=pl.col("time") // MICROSECONDS_A_DAY)
            matched, scored = rows.drop_nulls("actual")["episode"].n_unique(), {}
            for (version,), own in rows.partition_by("version", as_dict=True).items():
                by = predicted.expectations[version]
                own = own.filter(_is_new(paths, own, str(version) in remembered))
                for (day, shadow), group in own.partition_by("day", "shadow", as_dict=True).items():
                    days[day, version, shadow] += _scores(by, group)
                scored[version] = own.drop_nulls("actual")
                if family := by.family:
                    ranked[version] += family.errors(*_per_unit(scored[version]))
            counted = pl.concat([rows.clear(), *scored.values()])
            summary.actuals += len(values)
            summary.unmatched += len(values) - matched
            summary.trained_on += matched - counted["episode"].n_unique()
            summary.worst = _worst(counted, summary.worst)
            if rivals and scored.keys() >= set(rivals):
                _compare(summary, scored[rivals[0]], scored[rivals[1]], predicted.expectations[rivals[0]])
    summary.days = [Day(*key, days[key]) for key in sorted(days)]
    summary.ranks = {version: Ranks(each.metrics, each.tenths) for version, each in ranked.items() if each.rows}
    return summary


def _is_new(paths: ModelPaths, rows: pl.DataFrame, remembered: bool) -> pl.Series:
    """Marks the rows of one version that it did not train on."""
    new = (rows["expected"].fill_null(0) >= 0).to_numpy().copy()
    if remembered and len(known := rows.with_row_index().drop_nulls("actual")):
        sent = known["id"].to_list(), known["value"].to_numpy(), known["actual"].to_numpy()
        new[known["index"].to_numpy()] = ~were_trained_on(paths, rows["version"][0], *sent)
    return pl.Series(new)


def _per_unit(rows: pl.DataFrame) -> tuple[Floats, Floats, Floats]:
    """Returns the true values and predictions for one unit of exposure, and the exposures, which weigh them."""
    exposures = rows["exposure"].to_numpy()
    with np.errstate(over="ignore"):  # The bound keeps every square finite.
        actual, predicted = (np.clip(rows[name].to_numpy() / exposures, -1e140, 1e140) for name in ("actual", "value"))
    return actual, predicted, exposures


def _scores(by: Expectation, rows: pl.DataFrame) -> ScoreSums:
    known = rows.drop_nulls("actual")
    actual, predicted, weights = _per_unit(known)
    errors, baseline = Errors.of(actual, predicted, weights), Errors.of(actual, by.constant, weights)
    if by.mae is None or not len(known):
        return ScoreSums(len(rows), errors, baseline)
    losses = Errors.of(np.zeros(len(known)), by.losses(actual, predicted), weights)
    constant = by.losses(actual, np.full(len(known), by.constant))
    expected = known["expected"].fill_null(by.mae if by.deviance is None else by.deviance).to_numpy()
    return ScoreSums(len(rows), errors, baseline, losses, float(weights @ constant), float(weights @ expected))


def _compare(summary: Summary, live: pl.DataFrame, candidate: pl.DataFrame, by: Expectation) -> None:
    """Adds the rows that both predicted. Both are measured as the live version is, with its exposures."""
    both = live.join(candidate.select("episode", other="value"), "episode")
    other = both.with_columns(value="other")
    summary.paired = summary.paired[0] + _scores(by, both), summary.paired[1] + _scores(by, other)
    old, new = (by.losses(*_per_unit(each)[:2]) for each in (both, other))
    summary.excess += paired_losses(new, old, _per_unit(both)[2])


def _worst(rows: pl.DataFrame, so_far: list[Miss]) -> list[Miss]:
    top = rows.filter(~pl.col("shadow")).top_k(LISTED_IDS, by=[(pl.col("value") - pl.col("actual")).abs(), "id"])
    found = [*so_far, *(Miss(*row) for row in top.select("id", "version", "value", "actual").iter_rows())]
    return sorted(found, key=lambda miss: (abs(miss.prediction - miss.actual), miss.id), reverse=True)[:LISTED_IDS]
