"""Tells rows that were entered twice from rows that are equal by chance.

A split keeps the first kind together, or a fit would be scored on rows that it saw. Doing so with the second, as in a
table of segments and yes or no, would hold out all of a segment's yeses and fit all of its noes.
"""

from functools import partial

import numpy as np

from fitline_models.core.arrays import Keys
from fitline_models.core.rows import Rows
from fitline_models.model.holdout import row_keys
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import Subset, sampled

_SAMPLE_ROWS = 50_000
_FEW = 0.05  # With a smaller share of copies, it matters little where they go.
_MORE_EQUAL = 10  # Equal features may make equal targets this many times as likely,
_LESS_UNEQUAL = 50  # and unequal ones this many times less so.


def equal_by_chance(rows: Subset) -> bool:
    """Tells whether many rows are copies, while rows with equal features share a target only as such rows might."""
    whole, targets = map(np.concatenate, rows.total(partial(_keys, _SAMPLE_ROWS / rows.rows)))
    if len(np.unique(whole)) > (1 - _FEW) * len(whole):
        return False
    among_twins = _equal_pairs(whole) / _equal_pairs(whole - targets)
    among_all = _equal_pairs(targets) / (len(targets) * (len(targets) - 1))
    return among_twins < _MORE_EQUAL * among_all and 1 - among_twins > (1 - among_all) / _LESS_UNEQUAL


def _keys(share: float, block: Block) -> tuple[list[Keys], list[Keys]]:
    """Returns some rows' keys, and what their targets add to those."""
    chosen = sampled(share, block)
    return [block.keys[chosen]], [row_keys((), Rows(np.empty((chosen.sum(), 0)), (), block.target[chosen]))]


def _equal_pairs(keys: Keys) -> float:
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ (counts - 1.0))
