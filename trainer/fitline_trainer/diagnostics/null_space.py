"""Finds the design matrix's null space: combinations of terms that the training rows do not determine."""

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.features import Column, NumberFeature
from fitline_models.model.version import PROBES, NullSpace, Support
from fitline_trainer.evaluation.inference import rank
from fitline_trainer.solvers.problem import Problem

_MOST_GAPS = 12  # Each costs every prediction a little. The last one takes all the others.
_CROWDED = 0.9  # With this many parameters for each row, every new row is in a gap, and its interval allows for that.
_LINKED = 1e-6


def support_of(problem: Problem, target: NumberFeature, weight: Column | None) -> Support:
    """Returns the target's range, the mean weight and the null space of a problem that has all the rows."""
    crowded = rank(problem) >= _CROWDED * problem.rows
    return Support(
        target.low, target.high, weight, problem.gram.weight / problem.rows, None if crowded else _gaps(problem)
    )


def _gaps(problem: Problem) -> NullSpace | None:
    """Groups the null directions by their features, and keeps a few random combinations of each group."""
    encoder, flat, used = problem.basis.encoder, problem.whitening.flat, problem.standard.used
    owners = [term.features for term, columns in encoder.columns.items() for _ in range(columns.start, columns.stop)]
    gaps: dict[tuple[int, ...], list[int]] = {}
    for columns in [*(np.flatnonzero(used)[each] for each in _linked(flat)), *np.flatnonzero(~used)[:, None]]:
        gaps.setdefault(tuple(sorted({at for column in columns for at in owners[column]})), []).extend(columns)
    if not gaps:
        return None
    if len(rest := list(gaps)[_MOST_GAPS - 1 :]) > 1:
        columns_left = [column for features in rest for column in gaps.pop(features)]
        gaps.setdefault(tuple(sorted(set().union(*rest))), []).extend(columns_left)

    random, draws = np.random.default_rng(0), np.zeros((encoder.size, len(gaps), PROBES))
    for at, chosen in enumerate(gaps.values()):
        draws[chosen, at] = random.normal(size=(len(chosen), PROBES))
    moves = draws.reshape(encoder.size, -1)
    mixes = problem.hessian.lift(flat @ (flat.T @ moves[used]))
    mixes[1:][~used] = moves[~used]
    mixes[0] -= problem.gram.moments[1, 2:][~used] @ moves[~used]
    return NullSpace(encoder.terms, mixes, tuple(tuple(encoder.features[at].name for at in each) for each in gaps))


def _linked(flat: Floats) -> list[Ints]:
    """Returns the sets of columns that null directions tie together: the connected components of their projector."""
    if not flat.size:
        return []
    from scipy.sparse.csgraph import connected_components

    involved = np.flatnonzero(np.square(flat).sum(axis=1) > _LINKED)
    links = np.abs(flat[involved] @ flat[involved].T) > _LINKED
    count, components = connected_components(links, directed=False)
    return [involved[components == each] for each in range(count)]
