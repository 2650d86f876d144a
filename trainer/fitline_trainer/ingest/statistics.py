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
from fitline_models.io.cells.totals import RunningTotals, running_totals
from fitline_models.io.tables.table import Occurrences, Place, Places, note
from fitline_models.model.terms.features import Column
from fitline_trainer.design.parallel import Pool
from fitline_trainer.ingest.column_types import Schema
from fitline_trainer.ingest.segments import OpenSegment, Segment

RowProblem = Literal[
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
    """Sums up some rows. Only `read`, `problems` and `totals` count those that are not usable."""

    read: int = 0
    used: int = 0
    problems: dict[RowProblem, Occurrences] = field(default_factory=dict)
    totals: RunningTotals = field(default_factory=RunningTotals)
    ranges: dict[str, ValueRange] = field(default_factory=dict)
    bad_counts: Counter[str] = field(default_factory=Counter)
    bad_cells: list[BadCell] = field(default_factory=list)  # The first, row by row.

    def absorb(self, later: "Statistics") -> None:
        self.read += later.read
        self.used += later.used
        self.totals.absorb(later.totals)
        for kind, found in later.problems.items():
            note(self.problems, kind, found)
        for key, extent in later.ranges.items():
            self.ranges.setdefault(key, ValueRange()).absorb(extent)
        self.bad_counts += later.bad_counts
        self.bad_cells = (self.bad_cells + later.bad_cells)[:MAX_FAULTS]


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
            last, place = tail
            if last.used and file.totals.are_totalled_by(last.totals, target):
                notes: dict[RowProblem, Occurrences] = {
                    kind: found for kind, found in last.problems.items() if kind == "no target"
                }
                last = Statistics(last.read, 0, {**notes, "total row": Occurrences(1, place)})
                segment = replace(segment, stop=segment.stop - last.read)
            file.absorb(last)
            used += last.used
            file.totals.refuse_summaries(schema.target)
            whole.absorb(file)
            file = Statistics()
        if used:
            kept.append((segment, used))
        advance(done / len(tasks))
    return whole, kept


def _of_segment(schema: Schema, segment: Segment) -> tuple[Statistics, tuple[Statistics, Place] | None]:
    """Sums up a segment. A file's last row with a target may be a total, so it comes apart, with any notes below it."""
    cells, rows = segment.open(), segment.stop - segment.start
    if not segment.ends_file:
        return _of_rows(schema, cells, slice(0, rows)), None
    with_target = np.flatnonzero(~np.isnan(cells.quantities(schema.target)))
    row = int(with_target[-1]) if len(with_target) else rows - 1
    return _of_rows(schema, cells, slice(0, row)), (_of_rows(schema, cells, slice(row, rows)), cells.places[row])


def _of_rows(schema: Schema, cells: OpenSegment, rows: slice) -> Statistics:
    usable = cells.usable(schema.target, schema.weight)[rows]
    every = Places(cells.places.piece, cells.places.lines[rows])
    statistics = Statistics(len(usable), int(np.count_nonzero(usable)))
    chosen = slice(None) if statistics.used == statistics.read else usable
    places = Places(every.piece, every.lines[chosen])

    columns = [each for each in (*schema.columns, *schema.key_only) if each.kind != "category"]
    in_recipe = {each: cells.quantities(each)[rows] for each in schema.columns if each.kind != "category"}
    weights, exposure = (in_recipe[each] if each else None for each in (schema.weight, schema.exposure))
    statistics.problems = _problems(schema, in_recipe[schema.target], weights, exposure, usable, every)
    numbers = {column.name: values for column, values in in_recipe.items() if column.kind == "number"}
    labels = [cells.cells(key).take(rows) for key in cells.text_keys]
    statistics.totals = running_totals(numbers, labels, schema.target, every)
    bad: list[tuple[int, Column]] = []
    for column in columns:
        key, values = column.name, in_recipe[column] if column in in_recipe else cells.quantities(column)[rows]
        statistics.ranges[key] = extent = range_of(values[chosen], column.kind, places)
        if column in in_recipe and (extent.low == -np.inf or extent.high == np.inf):
            unread = np.flatnonzero(np.isinf(values) & usable)
            statistics.bad_counts[key] = len(unread)
            bad += [(row, column) for row in unread[:MAX_FAULTS].tolist()]
    for row, column in sorted(bad, key=lambda each: each[0])[:MAX_FAULTS]:
        text, problem = complaint(cells.cells(column.name).cell(rows.start + row), 0, column)
        statistics.bad_cells.append(BadCell(every[row], column, text, problem))
    return statistics


def _problems(
    schema: Schema, target: Floats, weights: Floats | None, exposure: Floats | None, usable: Mask, places: Places
) -> dict[RowProblem, Occurrences]:
    masks: dict[RowProblem, tuple[Mask, Floats]] = {
        "no target": (np.isnan(target), target),
        "target not positive": (usable & (target <= 0), target),
    }
    if schema.family:
        masks["outside the domain"] = usable & schema.family.outside(target), target
    if exposure is not None:
        masks["no exposure"] = usable & ~(exposure > 0), exposure
    if weights is not None:
        masks["zero weight"] = ~usable & ~np.isnan(target), weights
        masks["no weight"] = usable & np.isnan(weights), weights
        masks["negative weight"] = usable & (weights < 0), weights
    return {
        kind: Occurrences(int(where.sum()), places[int(where.argmax())], written(float(values[where.argmax()])))
        for kind, (where, values) in masks.items()
        if where.any()
    }
