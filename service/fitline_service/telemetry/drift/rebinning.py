"""Counts that were made in one version's bins, estimated in another's, so that a retrain forgets no traffic."""

from collections.abc import Sequence

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_service.telemetry.drift.bins import MISSING, Axis, Tally, by_column

_TRACE = 1e-12  # So that every bin has somewhere to go.


def rebinned(tally: Tally, old: Sequence[Axis], new: Sequence[Axis]) -> Tally:
    """A column that the old version lacked gets no counts."""
    known = {(axis.name, axis.kind): (axis, each) for axis, each in zip(old, by_column(old, tally.counts), strict=True)}
    columns = []
    for axis in new:
        if (found := known.get((axis.name, axis.kind))) is None:
            columns.append(np.zeros(len(axis.shares)))
        else:
            columns.append((_categories if axis.kind == "category" else _numbers)(*found, axis))
    return Tally(tally.rows, tally.variance, np.concatenate(columns))


def _numbers(old: Axis, counts: Floats, new: Axis) -> Floats:
    """Both versions' knots cut the line into cells, and each old bin is dealt out among its cells.

    Either training may know that a cell is nearly empty, so a cell weighs the lesser of their two shares.
    """
    cuts = np.union1d(_knots(old), _knots(new))
    (source, old_share), (target, new_share) = _cells(old, cuts), _cells(new, cuts)
    weights = np.nan_to_num(np.minimum(old_share, new_share), posinf=0) + _TRACE
    dealt = counts[source] * weights / np.bincount(source, weights)[source]
    moved = np.bincount(target, dealt, len(new.shares)).astype(float)
    moved[MISSING] = counts[MISSING]
    return moved


def _knots(axis: Axis) -> Floats:
    """The last bin holds the highest value too."""
    return np.array([*axis.knots[:-1], np.nextafter(axis.knots[-1], np.inf)])


def _cells(axis: Axis, cuts: Floats) -> tuple[Ints, Floats]:
    """The bin of each cell, from -∞ to ∞, and its share of the training rows: infinite where they cannot say."""
    knots, size = _knots(axis), len(axis.shares)
    bins = np.searchsorted(knots, np.append(-np.inf, cuts), side="right") - 1
    below, above = bins < 0, bins >= len(knots) - 1
    cumulative = np.interp(cuts, knots, np.cumsum([0, *axis.shares[:MISSING]]))
    shares = np.where(below | above, np.inf, np.diff(cumulative, prepend=0, append=0))
    return np.where(below, size - 2, np.where(above, size - 1, bins)), shares


def _categories(old: Axis, counts: Floats, new: Axis) -> Floats:
    """Labels that the old version had no bin for are taken to be those that only the new one knows, if any."""
    unseen, moved = len(new.labels), np.zeros(len(new.shares))
    codes = {label: code for code, label in enumerate(new.labels)}
    targets = [codes.get(label, unseen) for label in old.labels]
    np.add.at(moved, targets, counts[: len(targets)])
    others = np.array(new.shares)
    others[[code for code in targets if code != unseen]] = 0
    others[unseen] += _TRACE
    moved += counts[len(targets) :].sum() * others / others.sum()
    return moved
