"""Finds the entity that a table's rows repeat, such as a firm or a worker, from the features that describe it.

Those features have one observation for each entity, however many rows repeat it. A fit can memorise entities through
them, and then scores well on random held-out rows and badly on new entities.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Keys
from fitline_models.model.terms.features import Column
from fitline_models.model.terms.term import Term
from fitline_trainer.design.dataset import Block, columns_of
from fitline_trainer.design.profile import POOL_ABOVE_LEVELS

_PAIRS = 64  # Of rows of one entity. A feature describes the entities if it is the same within every pair.


@dataclass(frozen=True)
class Entity:
    features: tuple[Column, ...]
    key: int | None  # The feature that tells the entities apart, or None where the blocks' own keys do.
    described: frozenset[int] = frozenset()  # The features that are constant within each, but for its own label.
    count: int = 0  # Of entities in the sample,
    repeats: float = 1.0  # and of its rows for each.

    @property
    def label(self) -> Column | None:
        """Returns the category feature that names each entity, if there is one."""
        return self.features[self.key] if self.key is not None and self.features[self.key].kind == "category" else None

    def grouped(self, block: Block) -> Block:
        """Returns the rows with each entity as a cluster."""
        if self.key is None:
            return block if block.clusters is not None else replace(block, clusters=block.entities)
        return replace(block, clusters=(_values(_columns(self.features, block)[self.key]) + 0.0).view(np.uint64))

    def design_effect(self, terms: Iterable[Term]) -> float:
        """Returns how many rows make one independent observation of these terms."""
        return self.repeats if all(self.described.issuperset(term.features) for term in terms) else 1.0


def find_entity(features: Sequence[Column], sample: Block) -> Entity | None:
    """Returns the `--cluster`, or else the column that the most features depend on, if any do."""
    distinct = np.unique(sample.keys, return_index=True)[1]  # Copies of a row stay together anyway.
    values = np.empty((len(features), len(distinct)))
    for into, column in zip(values, _columns(features, sample), strict=True):
        into[:] = _values(column[distinct])
    keys: dict[int | None, Floats | Keys] = {}
    if sample.clusters is None:  # Labels come first, to win a tie. The latest rows already test new dates.
        keys |= {at: values[at] for at, each in enumerate(features) if each.kind == "category"}
    if (own := sample.entities if sample.clusters is None else sample.clusters) is not None:
        keys[None] = own[distinct]
    if sample.clusters is None:
        keys |= {at: values[at] for at, each in enumerate(features) if each.kind == "number"}
    found = (_entity(tuple(features), at, each, values) for at, each in keys.items())
    return max(
        filter(None, found), key=lambda each: len(each.described) + bool(each.key is None or each.label), default=None
    )


def _entity(features: tuple[Column, ...], key: int | None, keys: Floats | Keys, values: Floats) -> Entity | None:
    """Tests for functional dependence on `keys`, in one pair of rows from each of some entities."""
    counts = np.unique(keys, return_counts=True)[1]
    if len(starts := (np.cumsum(counts) - counts)[counts > 1]) <= POOL_ABOVE_LEVELS:
        return None
    order, starts = np.argsort(keys, kind="stable"), starts[:: -(-len(starts) // _PAIRS)]
    one, other = values[:, order[starts]], values[:, order[starts + 1]]
    varied = (one != np.roll(one, len(starts) // 2, axis=1)).mean(axis=1) > 0.25  # So they do not agree by chance.
    described = np.flatnonzero((one == other).all(axis=1) & varied).tolist()
    labels = [at for at in described if features[at].kind == "category" and len(np.unique(values[at])) == len(counts)]
    if key is not None and features[key].kind == "number":
        # A function of a number, such as its square, follows it smoothly. Two traits of one entity do not.
        others = one[[at for at in described if at != key]]
        if not (np.square(np.diff(others)).mean(axis=1) > others.var(axis=1)).any():
            return None
    traits = frozenset(described) - set(labels)
    return Entity(features, key, traits, len(counts), len(keys) / len(counts)) if traits else None


def _columns(features: Sequence[Column], block: Block) -> list[Floats | Ints]:
    return columns_of([each.kind for each in features], block.rows)


def _values(column: Floats | Ints) -> Floats:
    """Returns a feature's values as numbers, in which a blank equals a blank."""
    return np.nan_to_num(column).astype(float, copy=False)
