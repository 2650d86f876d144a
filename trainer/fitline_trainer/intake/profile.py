"""The second pass: read each segment as decided, and sum up its values, faults and dropped rows."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from fitline_models.arrays import Floats, Mask
from fitline_models.cells.parsing import complaint
from fitline_models.cells.places import Place, Places, Witness, note
from fitline_models.cells.totals import LastRow, Tally, finite_sum, tally_of
from fitline_models.terms.features import Column
from fitline_trainer.intake.segments import OpenSegment, Segment
from fitline_trainer.intake.spread import Distinctness, Span, Texts, distinctness_of, span_of, texts_of, written

Event = Literal["no target", "zero weight", "total row", "no weight", "negative weight", "target not positive"]
MOST_SHOWN = 5


@dataclass(frozen=True)
class BadCell:
    place: Place
    text: str
    problem: str


@dataclass(frozen=True)
class Plan:
    """How each column is read. Their names are their keys."""

    candidates: tuple[Column, ...]
    target: Column
    weight: Column | None
    maybe_identifiers: frozenset[str]

    @property
    def columns(self) -> tuple[Column, ...]:
        return (*self.candidates, self.target, *([self.weight] if self.weight else []))


@dataclass
class Profile:
    """Of some rows. Only `read`, `events`, `sums` and `tally` count those that are not usable."""

    read: int = 0
    used: int = 0
    events: dict[Event, Witness] = field(default_factory=dict)
    sums: dict[str, float] = field(default_factory=dict)  # Of number columns that have a value.
    tally: Tally = field(default_factory=Tally)
    spans: dict[str, Span] = field(default_factory=dict)
    distinctness: dict[str, Distinctness] = field(default_factory=dict)
    texts: dict[str, Texts] = field(default_factory=dict)
    bad_counts: dict[str, int] = field(default_factory=dict)
    bad_cells: dict[str, list[BadCell]] = field(default_factory=dict)  # The first few.

    def absorb(self, later: "Profile") -> None:
        self.read += later.read
        self.used += later.used
        self.tally.absorb(later.tally)
        for event, witness in later.events.items():
            note(self.events, event, witness)
        for key, total in later.sums.items():
            self.sums[key] = self.sums.get(key, 0.0) + total
        for key, span in later.spans.items():
            self.spans.setdefault(key, Span()).absorb(span)
        for key, distinctness in later.distinctness.items():
            self.distinctness.setdefault(key, Distinctness(np.empty(0, np.uint64))).absorb(distinctness)
        for key, texts in later.texts.items():
            self.texts.setdefault(key, Texts()).absorb(texts)
        for key, count in later.bad_counts.items():
            self.bad_counts[key] = self.bad_counts.get(key, 0) + count
            self.bad_cells[key] = (self.bad_cells.get(key, []) + later.bad_cells[key])[:MOST_SHOWN]


@dataclass(frozen=True)
class Tail:
    """A file's last row with a target may be a total, so it is profiled apart, with any notes below it."""

    profile: Profile
    place: Place
    row: LastRow

    @property
    def as_total(self) -> Profile:
        """These rows, all dropped."""
        events: dict[Event, Witness] = {"total row": Witness(1, self.place)}
        if notes := self.profile.events.get("no target"):
            events["no target"] = notes
        return Profile(read=self.profile.read, events=events)


def profile_segment(plan: Plan, segment: Segment) -> tuple[Profile, Tail | None]:
    cells, rows = segment.open(), segment.stop - segment.start
    if not segment.ends_file:
        return _profile(plan, cells, slice(0, rows)), None
    with_target = np.flatnonzero(~np.isnan(cells.quantities(plan.target)))
    row = int(with_target[-1]) if len(with_target) else rows - 1
    last = _profile(plan, cells, slice(row, rows))
    has_gap = any(cells.cells(key)[row] is None for key in cells.text_keys) or any(
        each.kind == "number" and each.name not in last.sums for each in plan.columns
    )
    tail = Tail(last, cells.places[row], LastRow(last.sums, last.tally.says_total, has_gap))
    return _profile(plan, cells, slice(0, row)), tail


def _profile(plan: Plan, cells: OpenSegment, rows: slice) -> Profile:
    usable = cells.usable(plan.target, plan.weight)[rows]
    every = Places(cells.places.piece, cells.places.lines[rows])
    profile = Profile(len(usable), int(usable.sum()))
    chosen = slice(None) if profile.used == profile.read else usable
    places = Places(every.piece, every.lines[chosen])

    def count(event: Event, where: Mask, values: Floats) -> None:
        if where.any():
            row = int(where.argmax())
            profile.events[event] = Witness(int(where.sum()), every[row], written(float(values[row])))

    target = cells.quantities(plan.target)[rows]
    labels = [cells.cells(key)[rows] for key in cells.text_keys]
    others = [cells.quantities(each)[rows] for each in plan.candidates if labels and each.kind == "number"]
    profile.tally = tally_of(labels, target, others, every, plan.target.spelling.keep)
    count("no target", np.isnan(target), target)
    count("target not positive", usable & (target <= 0), target)
    if plan.weight:
        weights = cells.quantities(plan.weight)[rows]
        count("zero weight", ~usable & ~np.isnan(target), weights)
        count("no weight", usable & np.isnan(weights), weights)
        count("negative weight", usable & (weights < 0), weights)

    outlines = cells.outlines(rows) if profile.used == profile.read else {}
    for column in plan.columns:
        key = column.name
        if column.kind == "category":
            profile.texts[key] = texts_of(cells.cells(key)[rows].filter(pl.Series(usable)))
            continue
        values = cells.quantities(column)[rows]
        ends = None
        if key in outlines and column.kind == "number" and not column.spelling.missing_numbers:
            ends, profile.sums[key] = outlines[key][:2], outlines[key][2]
        elif column.kind == "number" and (total := finite_sum(values)) is not None:
            profile.sums[key] = total
        profile.spans[key] = span = span_of(values[chosen], places, ends)
        if span.low == -np.inf or span.high == np.inf:
            bad = np.flatnonzero(np.isinf(values) & usable).tolist()
            texts = cells.cells(key)[rows]
            profile.bad_counts[key] = len(bad)
            profile.bad_cells[key] = [BadCell(every[row], *complaint(texts, row, column)) for row in bad[:MOST_SHOWN]]
        if key in plan.maybe_identifiers:
            profile.distinctness[key] = distinctness_of(values[chosen])
    return profile
