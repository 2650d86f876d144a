"""Finds what a holdout must remember when its rows cannot be told from a version's features alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.model.holdout import Holdout, SeenRows, digests, row_keys
from fitline_models.model.terms.features import Column
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.subset import Subset

MOST_REMEMBERED = 50_000  # Four bytes each.


def with_seen_rows(holdout: Holdout, dataset: Dataset, everything: Subset) -> Holdout:
    """Returns the holdout as a version stores it, for `Holdout.unseen`."""
    if holdout.by != "hash" or dataset.keyed_by_features:
        return holdout
    share = min(1.0, MOST_REMEMBERED / everything.rows)
    fitted, held_out = map(np.concatenate, everything.total(partial(_sides, holdout, dataset.features, share)))
    # With few features, rows repeat by chance. Calling all their twins seen would leave only the unusual ones.
    return replace(holdout, seen=SeenRows(share, np.setdiff1d(fitted, held_out)))


def _sides(holdout: Holdout, features: Sequence[Column], share: float, block: Block) -> tuple[list[Ints], list[Ints]]:
    found = digests(row_keys(features, block.rows), share)
    held = holdout.holds(block.rows, block.units, block.positions)
    return [np.unique(found[~held & (found >= 0)])], [np.unique(found[held & (found >= 0)])]
