"""Finds which cells of a pair hold training rows, so that no effect is shown for a combination that none had."""

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.model.terms.expression import evaluate
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.version import Fit
from fitline_models.reporting.probing import Grid

_TAIL = 0.02  # Of the rows at one value. So few on one side of a point do not put it among them.


def over_rows(fit: Fit, grid: Grid, moving: str | None = None) -> Grid:
    """Keeps the values whose rows lie on both sides of the average of every number that they are paired with.

    An effect is shown with the other features at their averages, and elsewhere that would be a guess. The part
    that is `moving` too is not held there.
    """
    kept = np.ones(len(grid.values), bool)
    for own, other, rows in _pairs_of(fit, grid):
        if other.use == "interpolate" and fit.model.encoder.part_of(other) != moving:
            at, shares = (
                round(other.usual(fit.model.encoder.feature_of(other))),
                rows / rows.sum(axis=1)[:, None].clip(1),
            )
            around = np.minimum(shares[:, : at + 1].sum(axis=1), shares[:, at:].sum(axis=1)) > _TAIL
            kept &= around[_slots(own, grid, grid.values)]
    chosen = np.flatnonzero(kept)
    if len(chosen) < 2:
        return grid
    return grid.only(chosen if grid.labels else np.arange(chosen[0], chosen[-1] + 1))


def have_rows(fit: Fit, first: Grid, second: Grid) -> Mask:
    """Marks the pairings of `Probe.across` whose cell held a training row, or all of them if that was not counted."""
    x, y = (each.ravel() for each in np.meshgrid(first.values, second.values))
    marks = np.ones(len(x), bool)
    for own, other, rows in _pairs_of(fit, first):
        if fit.model.encoder.part_of(other) == second.name:
            marks &= rows[_slots(own, first, x), _slots(other, second, y)] > 0
    return marks if marks.any() else ~marks


def _pairs_of(fit: Fit, grid: Grid) -> list[tuple[Factor, Factor, Ints]]:
    """Returns each fixed pair's own factor, its other one, and its rows by their slots."""
    encoder, pairs = fit.model.encoder, []
    fixed = {frozenset(term.features) for term in encoder.fixed.terms}
    for term, rows in fit.cell_rows.items():
        factors: tuple[Factor, ...] = term.factors
        if len(factors) == 2 and frozenset(term.features) in fixed and all(each.use != "multiply" for each in factors):
            first = encoder.feature_of(factors[0])
            table = rows.reshape(len(factors[0].table(first, np.zeros(factors[0].width(first)))), -1)
            sides = (factors[0], factors[1], table), (factors[1], factors[0], table.T)
            pairs += [each for each in sides if encoder.part_of(each[0]) == grid.name]
    return pairs


def _slots(factor: Factor, grid: Grid, values: Floats) -> Ints:
    expression = factor.expression(grid.feature)
    return np.rint(values if expression is None else evaluate(expression, values, values)).astype(int)
