"""Finds the design matrix's null space: combinations of terms that the training rows do not determine."""

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.terms.features import Column, NumberFeature
from fitline_models.model.version import PROBES, NullSpace, Support
from fitline_trainer.evaluation.inference import rank
from fitline_trainer.solvers.problem import Problem

_MOST_GROUPS = 12  # Of null directions. Each costs every prediction a little. The last one takes all the others.
_MOST_RANK_PER_ROW = 0.9  # With more, every new row leaves the rows' span, and its interval allows for that.
_LEAST_LINK = 1e-6  # A smaller entry of the null space's projector is rounding.


def support_of(problem: Problem, target: NumberFeature, weight: Column | None) -> Support:
    """Returns the target's range, the mean weight and the null space of a problem that has all the rows."""
    saturated = rank(problem) >= _MOST_RANK_PER_ROW * problem.rows
    null_space = None if saturated else _null_space(problem)
    return Support(target.low, target.high, weight, problem.gram.weight / problem.rows, null_space)


def _null_space(problem: Problem) -> NullSpace | None:
    """Groups the null directions by their features, and keeps a few random combinations of each group."""
    encoder, flat, used = problem.basis.encoder, problem.whitening.flat, problem.standard.used
    owners = [term.features for term, columns in encoder.columns.items() for _ in range(columns.start, columns.stop)]
    groups: dict[tuple[int, ...], list[int]] = {}
    for columns in [*(np.flatnonzero(used)[each] for each in _linked(flat)), *np.flatnonzero(~used)[:, None]]:
        groups.setdefault(tuple(sorted({at for column in columns for at in owners[column]})), []).extend(columns)
    if not groups:
        return None
    if len(rest := list(groups)[_MOST_GROUPS - 1 :]) > 1:
        columns_left = [column for features in rest for column in groups.pop(features)]
        groups.setdefault(tuple(sorted(set().union(*rest))), []).extend(columns_left)

    random, draws = np.random.default_rng(0), np.zeros((encoder.size, len(groups), PROBES))
    for at, chosen in enumerate(groups.values()):
        draws[chosen, at] = random.normal(size=(len(chosen), PROBES))
    moves = draws.reshape(encoder.size, -1)
    mixes = problem.hessian.lift(flat @ (flat.T @ moves[used]))
    mixes[1:][~used] = moves[~used]
    mixes[0] -= problem.gram.moments[1, 2:][~used] @ moves[~used]
    return NullSpace(encoder.terms, mixes, tuple(tuple(encoder.features[at].name for at in each) for each in groups))


def _linked(flat: Floats) -> list[Ints]:
    """Returns the sets of columns that null directions tie together: the connected components of their projector."""
    if not flat.size:
        return []
    from scipy.sparse.csgraph import connected_components

    involved = np.flatnonzero(np.square(flat).sum(axis=1) > _LEAST_LINK)
    links = np.abs(flat[involved] @ flat[involved].T) > _LEAST_LINK
    count, components = connected_components(links, directed=False)
    return [involved[components == each] for each in range(count)]
