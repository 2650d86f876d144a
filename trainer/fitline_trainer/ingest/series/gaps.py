"""Decides what a series' absent rows mean, and gives them a target of 0 where nothing happened."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Ints, Keys
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.text import counted, quote
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Finding
from fitline_models.model.series import Series
from fitline_models.model.terms.formula import is_auto
from fitline_trainer.design.dataset import Block, Dataset, Part, TimeIndex
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.subset import Subset
from fitline_trainer.ingest.parts import DerivedPart
from fitline_trainer.ingest.segments import MOST_ROWS
from fitline_trainer.ingest.series.detection import DetectedSeries, NotSeriesError

Meaning = Literal["zero", "missing", "either"]
CHOICES = Remedy("gaps", "zero"), Remedy("gaps", "missing")
_MOST_CELLS = 250_000_000  # Series times steps. They take a gigabyte.
CLOSED_EVENTS = 7  # Where so many events are expected, none means closed: it is chance once in a thousand.


def indexed(
    dataset: Dataset,
    found: DetectedSeries,
    recipe: Recipe,
    pool: Pool,
    events: Floats | None,
    was: Series | None,
    ask: bool,
) -> Dataset:
    """Returns the dataset with its time index, and with zeros for the absent rows if that is what they mean.

    `events` are those of `--sum-by`. A retraining cannot `ask`, and keeps to what its live version `was`.
    """
    index, meaning = found.index(recipe), recipe.gaps or ("zero" if recipe.sum_by else None)
    gaps, why = None, ""
    if meaning != "missing" and not recipe.weight:
        gaps = _Gaps.of(Subset(dataset.parts, pool, dataset.rows_used), index, unless_zeros=meaning is None)
    if meaning is None:
        kept = "zero" if was and was.absent_is_zero else None
        inferred = (kept or gaps.meaning()) if gaps else "missing"
        question = (
            f"Many dates have no row{' for some of the series' * bool(found.keys)}. Pass --gaps zero if "
            f"{quote(dataset.target.name)} was 0 then, or --gaps missing if it is unknown."
        )
        only_a_series = is_auto(recipe) and found.keys and len(dataset.features) == len(found.keys) + 1
        if inferred != "zero" and found.sparse and not (ask and only_a_series):
            raise NotSeriesError(question).offering(CHOICES[0])
        if ask and inferred != "zero" and (found.sparse or inferred == "either"):
            raise InputError(question).offering(*CHOICES)
        if gaps and inferred == "zero":
            meaning, events, why = "zero", gaps.counts, ", as no row has 0. If they are unknown, pass --gaps missing"
    if gaps and meaning == "zero":
        rows, (dataset, dates) = dataset.rows_used, gaps.filled(dataset, events, why)
        if dataset.rows_used > rows and (recipe.log_target or recipe.loss == "gamma"):
            problem = "Absent rows count as 0, which has no logarithm. Use --loss poisson, or pass --gaps missing."
            raise InputError(problem).offering(CHOICES[1])
        index = found.index(recipe, dates)
    series = replace(index.series, absent_is_zero=meaning == "zero")
    return replace(dataset, time_index=replace(index, series=series))


class _Gaps:
    """Lays the targets out by series and step. NaN is an absent row."""

    def __init__(self, rows: Subset, index: TimeIndex, members: Keys, steps: int) -> None:
        self._index, self._frequency, self._parts = index, index.series.frequency, rows.parts
        if len(members) * steps > _MOST_CELLS:
            problem = f"{len(members):,} series of {steps:,} steps are too many to fill with zeros."
            advice = "Use fewer dates or longer steps, or pass --gaps missing."
            raise NotSeriesError(f"{problem} {advice}").offering(CHOICES[1])
        self._dates = np.append(index.first, self._frequency.after(index.first, steps - 1))
        self._slots = self._frequency.slots(self._dates, index.series.season)
        targets, self._cells = np.full(len(members) * steps + 1, np.nan, np.float32), []
        for cells, target in rows.pool.map(partial(_cells, index, members, steps), rows.parts):
            targets[cells] = target
            self._cells.append(cells)
        self._targets = targets[:-1].reshape(len(members), steps)  # The last cell took the rows without a date.
        self._present = ~np.isnan(self._targets)

    @staticmethod
    def of(rows: Subset, index: TimeIndex, unless_zeros: bool) -> "_Gaps | None":
        """Returns None if no row is absent, or if `unless_zeros` and the table has rows for 0 or less."""
        found, zeros, negatives = rows.total(partial(_survey, index))
        members, steps = (
            np.unique(np.concatenate(found)),
            _steps_from_first(index, np.array([index.series.last]))[0] + 1,
        )
        has_zeros = unless_zeros and (zeros > 0.01 * rows.rows or negatives > 0.1 * rows.rows)
        return None if has_zeros or rows.rows == len(members) * steps else _Gaps(rows, index, members, steps)

    def meaning(self) -> Meaning:
        """Returns what the absent rows seem to mean.

        They are zeros if they lie among counts that are often 1: gaps by chance would have left some zeros. They are
        missing if they are few, or lie among values too steady to reach 0.
        """
        is_open = ~np.isin(self._slots, self._index.series.closed)
        present = self._present[:, is_open]
        rows, runs = present.sum(axis=1), (present[:, 1:] > present[:, :-1]).sum(axis=1) - ~present[:, 0]
        if not (gappy := runs > 0.1 * rows).any():
            return "missing"
        targets, rows, runs = self._targets[gappy][:, is_open], rows[gappy], runs[gappy]
        if np.average((targets == 1).sum(axis=1) / rows, weights=runs) >= 0.25:
            return "zero"
        noise = np.nansum(np.abs(np.diff(targets)), axis=1) / np.maximum(rows - runs - 1, 1)
        doubtful = (4 * noise > np.nanmean(np.abs(targets), axis=1)) | (2 * runs > rows)
        return "either" if doubtful.sum() >= 0.1 * len(gappy) else "missing"

    def filled(self, dataset: Dataset, events: Floats | None, why: str) -> tuple[Dataset, Floats]:
        """Returns the dataset with zeros from each series' first row on, and the dates that then have rows.

        A date without any row is a closed one if its slot of the season never has a row, or is usually busy.
        `events` has a count for each row; None stands for 1.
        """
        slots, steps = self._slots, len(self._dates)
        cells = np.concatenate(self._cells)
        by_slot = np.bincount(slots[cells % steps], events, slots.max() + 1) / np.maximum(np.bincount(slots), 1)
        closed = np.isin(slots, self._index.series.closed) | (by_slot[slots] >= CLOSED_EVENTS)
        is_open = self._present.any(axis=0) | ~closed
        dates, places = self._dates[is_open], np.cumsum(is_open, dtype=np.int32)  # The open dates up to each step.
        taken = np.append(np.flatnonzero(self._present), [self._present.size + steps] * 2)
        parts, start = list(dataset.parts), dataset.rows_used
        for part, cells in zip(self._parts, self._cells, strict=True):
            following = np.minimum(taken[np.searchsorted(taken, cells, "right")], (cells // steps + 1) * steps)
            firsts = places[cells % steps]
            runs: Ints = np.where(cells < self._present.size, places[(following - 1) % steps] - firsts, 0)
            for rows in _chunks(runs):
                zeros = partial(_zeros, rows, firsts.take(rows), runs[rows], dates, self._index.number, start)
                parts.append(DerivedPart(part, zeros))
                start += int(runs[rows].sum())
        if start == dataset.rows_used:
            return dataset, dates
        added, shut = start - dataset.rows_used, int((~is_open).sum())
        noun = "date" if self._frequency.days >= 1 else "period"
        aside = f" The {counted(shut, noun)} with no row at all count{'s' * (shut == 1)} as closed." if shut else ""
        finding = Finding("absent_rows", f"Counted {counted(added, 'absent row')} as 0{why}.{aside}")
        return replace(
            dataset,
            parts=tuple(parts),
            rows_read=dataset.rows_read + added,  # Those that were dropped are the difference.
            rows_used=start,
            findings=(*dataset.findings, finding),
            locate=lambda position: dataset.locate(position) if position < dataset.rows_used else "an absent row",
        ), dates

    @property
    def counts(self) -> Floats:
        """Returns each row's target, as a number of events."""
        return np.nan_to_num(self._targets.take(np.concatenate(self._cells), mode="clip")).astype(float)


def _zeros(rows: Ints, firsts: Ints, runs: Ints, dates: Floats, number: int, start: int, block: Block) -> Block:
    """Repeats each of these rows with a target of 0, on its run of absent `dates`, which begins at `firsts`."""
    block = block.take(np.repeat(rows, runs))
    counter = np.arange(len(block.rows))
    later = counter - np.repeat(np.cumsum(runs) - runs, runs)
    block.rows.numbers[:, number], block.target[:] = dates[np.repeat(firsts, runs) + later], 0
    keys = block.keys + (later + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return replace(block, keys=keys, positions=start + counter)


def _chunks(runs: Ints) -> Iterator[Ints]:
    """Yields the rows that have absent ones after them, so many at a time as make a part of the usual length."""
    rows: Ints = np.flatnonzero(runs)
    edges = np.flatnonzero(np.diff(np.cumsum(runs[rows]) // MOST_ROWS, prepend=-1))
    return (rows[start:stop] for start, stop in pairwise([*edges, len(rows)]))


def _steps_from_first(index: TimeIndex, dates: Floats) -> Ints:
    steps = index.series.frequency.steps(np.append(dates, index.first))
    return np.asarray(np.round(steps[:-1] - steps[-1]).astype(np.int64))


def _member_keys(index: TimeIndex, block: Block) -> Keys:
    return pl.DataFrame([np.zeros(len(block.rows)), *index.members(block.rows).T], orient="col").hash_rows().to_numpy()


def _survey(index: TimeIndex, block: Block) -> tuple[list[Keys], int, int]:
    members = pl.Series(_member_keys(index, block)).unique().to_numpy()
    return [members], int((block.target == 0).sum()), int((block.target < 0).sum())


def _cells(index: TimeIndex, members: Keys, steps: int, part: Part) -> tuple[Ints, Floats]:
    blank = np.isnan(dates := (block := part.load()).rows.numbers[:, index.number])
    cells = members.searchsorted(_member_keys(index, block)) * steps
    cells += _steps_from_first(index, np.where(blank, index.first, dates))
    return np.where(blank, len(members) * steps, cells).astype(np.int32), block.target
