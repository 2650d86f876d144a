"""Reads each segment as decided, in the second pass, and sums up its values, faults and dropped rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.core.errors import MAX_FAULTS
from fitline_models.io.cells.parsing import complaint
from fitline_models.io.cells.placeholders import ValueRange, range_of, written
from fitline_models.io.cells.totals import LastRow, RunningTotals, finite_sum, running_totals
from fitline_models.io.tables.table import Occurrences, Place, Places, note
from fitline_models.model.terms.features import Column
from fitline_trainer.design.parallel import Pool
from fitline_trainer.ingest.column_types import Schema
from fitline_trainer.ingest.segments import OpenSegment, Segment

Event = Literal[
    "no target", "zero weight", "total row", "no weight", "negative weight", "target not positive",
    "outside the domain", "no exposure",
]  # fmt: skip


@dataclass(frozen=True)
class BadCell:
    place: Place
    column: Column
    text: str
    problem: str


@dataclass
class Statistics:
    """Sums up some rows. Only `read`, `events`, `sums` and `totals` count those that are not usable."""

    read: int = 0
    used: int = 0
    events: dict[Event, Occurrences] = field(default_factory=dict)
    sums: dict[str, float] = field(default_factory=dict)  # Of number columns that have a value.
    totals: RunningTotals = field(default_factory=RunningTotals)
    ranges: dict[str, ValueRange] = field(default_factory=dict)
    bad_counts: Counter[str] = field(default_factory=Counter)
    bad_cells: list[BadCell] = field(default_factory=list)  # The first, row by row.

    def absorb(self, later: "Statistics") -> None:
        self.read += later.read
        self.used += later.used
        self.totals.absorb(later.totals)
        for event, found in later.events.items():
            note(self.events, event, found)
        for key, total in later.sums.items():
            self.sums[key] = self.sums.get(key, 0.0) + total
        for key, extent in later.ranges.items():
            self.ranges.setdefault(key, ValueRange()).absorb(extent)
        self.bad_counts += later.bad_counts
        self.bad_cells = (self.bad_cells + later.bad_cells)[:MAX_FAULTS]


@dataclass(frozen=True)
class _Tail:
    """Holds a file's last row with a target, which may be a total, and any notes below it."""

    statistics: Statistics
    place: Place
    row: LastRow

    @property
    def as_total(self) -> Statistics:
        """Returns the statistics of these rows if all are dropped."""
        events: dict[Event, Occurrences] = {"total row": Occurrences(1, self.place)}
        if notes := self.statistics.events.get("no target"):
            events["no target"] = notes
        return Statistics(read=self.statistics.read, events=events)


def table_statistics(
    schema: Schema, segments: Sequence[Segment], pool: Pool, advance: Callable[[float], None]
) -> tuple[Statistics, list[tuple[Segment, int]]]:
    """Sums up the table without its total rows. Also returns the segments with usable rows, and their counts."""
    tasks = [
        replace(segment, ends_file=following is None or following.piece.file != segment.piece.file)
        for segment, following in zip_longest(segments, segments[1:])
    ]
    whole, file, kept, target = Statistics(), Statistics(), [], schema.target.name
    results = pool.map(partial(_of_segment, schema), tasks)
    for done, (segment, (statistics, tail)) in enumerate(zip(segments, results, strict=True), 1):
        file.absorb(statistics)
        used = statistics.used
        if tail is not None:
            if tail.statistics.used and tail.row.totals(file.sums, file.read, target, file.ranges[target].ends):
                file.absorb(tail.as_total)
                segment = replace(segment, stop=segment.stop - tail.statistics.read)
            else:
                file.absorb(tail.statistics)
                used += tail.statistics.used
            file.totals.refuse_summaries(schema.target)
            whole.absorb(file)
            file = Statistics()
        if used:
            kept.append((segment, used))
        advance(done / len(tasks))
    return whole, kept


def _of_segment(schema: Schema, segment: Segment) -> tuple[Statistics, _Tail | None]:
    cells, rows = segment.open(), segment.stop - segment.start
    if not segment.ends_file:
        return _of_rows(schema, cells, slice(0, rows)), None
    with_target = np.flatnonzero(~np.isnan(cells.quantities(schema.target)))
    row = int(with_target[-1]) if len(with_target) else rows - 1
    last = _of_rows(schema, cells, slice(row, rows))
    has_gap = any(cells.cells(key).cell(row).item() in (None, "") for key in cells.text_keys) or any(
        each.kind == "number" and each.name not in last.sums for each in schema.columns
    )
    tail = _Tail(last, cells.places[row], LastRow(last.sums, last.totals.says_total, has_gap))
    return _of_rows(schema, cells, slice(0, row)), tail


def _of_rows(schema: Schema, cells: OpenSegment, rows: slice) -> Statistics:
    usable = cells.usable(schema.target, schema.weight)[rows]
    every = Places(cells.places.piece, cells.places.lines[rows])
    statistics = Statistics(len(usable), int(np.count_nonzero(usable)))
    chosen = slice(None) if statistics.used == statistics.read else usable
    places = Places(every.piece, every.lines[chosen])

    target = cells.quantities(schema.target)[rows]
    weights = cells.quantities(schema.weight)[rows] if schema.weight else None
    exposure = cells.quantities(schema.exposure)[rows] if schema.exposure else None
    statistics.events = _events(schema, target, weights, exposure, usable, every)
    labels = [cells.cells(key).take(rows) for key in cells.text_keys]
    others = [cells.quantities(each)[rows] for each in schema.candidates if labels and each.kind == "number"]
    statistics.totals = running_totals(labels, target, others, every, schema.target.spelling.keep)

    outlines = cells.outlines(rows) if statistics.used == statistics.read else {}
    bad: list[tuple[int, Column]] = []
    for at, column in enumerate((*schema.columns, *schema.key_only)):
        key, in_recipe = column.name, at < len(schema.columns)
        if column.kind == "category":
            continue
        values, ends, total = cells.quantities(column)[rows], None, None
        if (
            key in outlines
            and column.kind == "number"
            and not (column.spelling.missing_numbers or column.spelling.classes)
        ):
            ends, total = outlines[key][:2], outlines[key][2]
        elif column.kind == "number":
            total = finite_sum(values)
        statistics.ranges[key] = extent = range_of(values[chosen], column.kind, places, ends)
        if in_recipe and total is not None:
            statistics.sums[key] = total
        if in_recipe and (extent.low == -np.inf or extent.high == np.inf):
            unread = np.flatnonzero(np.isinf(values) & usable)
            statistics.bad_counts[key] = len(unread)
            bad += [(row, column) for row in unread[:MAX_FAULTS].tolist()]
    for row, column in sorted(bad, key=lambda each: each[0])[:MAX_FAULTS]:
        text, problem = complaint(cells.cells(column.name).cell(rows.start + row), 0, column)
        statistics.bad_cells.append(BadCell(every[row], column, text, problem))
    return statistics


def _events(
    schema: Schema, target: Floats, weights: Floats | None, exposure: Floats | None, usable: Mask, places: Places
) -> dict[Event, Occurrences]:
    sorts: dict[Event, tuple[Mask, Floats]] = {
        "no target": (np.isnan(target), target),
        "target not positive": (usable & (target <= 0), target),
    }
    if schema.family:
        sorts["outside the domain"] = usable & schema.family.outside(target), target
    if exposure is not None:
        sorts["no exposure"] = usable & ~(exposure > 0), exposure
    if weights is not None:
        sorts["zero weight"] = ~usable & ~np.isnan(target), weights
        sorts["no weight"] = usable & np.isnan(weights), weights
        sorts["negative weight"] = usable & (weights < 0), weights
    return {
        event: Occurrences(int(where.sum()), places[int(where.argmax())], written(float(values[where.argmax()])))
        for event, (where, values) in sorts.items()
        if where.any()
    }
