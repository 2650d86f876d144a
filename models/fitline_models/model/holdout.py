"""Decides which rows are held out, by their values alone, so that a row's side survives shuffles and appends."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Literal

import numpy as np

from fitline_models.core.arrays import CELLS_IN_CACHE, Floats, Ints, Keys, Mask
from fitline_models.core.rows import Labels, Rows
from fitline_models.core.tags import stored_as
from fitline_models.core.text import fold
from fitline_models.model.terms.features import Column

_TALL_TILE_COLUMNS = 10
_DIGESTS = 2**24  # Few rows share one by chance, yet it is too short to give a row away.


def _mix(keys: Keys) -> Keys:
    """Applies SplitMix64's finaliser in place. Stored versions depend on every bit of it."""
    keys ^= keys >> np.uint64(30)
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(27)
    keys *= np.uint64(0x94D049BB133111EB)
    keys ^= keys >> np.uint64(31)
    return keys


@lru_cache(maxsize=4096)
def _digest(text: str) -> bytes:
    return hashlib.blake2b(fold(text).encode(errors="replace"), digest_size=8).digest()


def _text_key(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(_digest(text), "little"))


@lru_cache(maxsize=16)  # Every part of a table has the same labels, which may be a million.
def _text_keys(texts: tuple[str | None, ...]) -> Keys:
    return np.fromiter((_digest(text or "") for text in texts), "S8", len(texts)).view("<u8")


def _bits(values: Floats) -> Keys:
    canonical = values + 0.0  # Turns -0.0 into 0.0.
    if np.isnan(canonical.min(initial=0.0)):
        canonical[np.isnan(canonical)] = np.inf  # NaN has many bit patterns.
    return canonical.view(np.uint64)


def row_keys(features: Sequence[Column], rows: Rows) -> Keys:
    """Returns a hash of each row's features and target, whatever the order of the columns."""
    assert rows.target is not None
    keys = _mix(_bits(rows.target))
    salts = np.array([_text_key(each.name) for each in features if each.kind != "category"], np.uint64)
    # In tiles that fit the processor's cache and run the way that the numbers lie in memory.
    width = _TALL_TILE_COLUMNS if rows.by_column else max(1, len(salts))
    height = max(1, CELLS_IN_CACHE // width)
    for top, left in product(range(0, len(rows), height), range(0, len(salts), width)):
        cells = _bits(rows.numbers[top : top + height, left : left + width])
        cells ^= salts[left : left + width]
        keys[top : top + height] += _mix(cells).sum(axis=1)
    categories = (each for each in features if each.kind == "category")
    for feature, labels in zip(categories, rows.labels, strict=True):
        keys += label_keys(feature.name, labels)
    return keys


def label_keys(name: str, labels: Labels) -> Keys:
    """Returns a hash of each row's label in the column called `name`."""
    return _mix(_text_keys(labels.values)[labels.codes] ^ _text_key(name))


def draws(keys: Keys, seed: int, purpose: str) -> Floats:
    """Returns a number in [0, 1) for each row, independent of those drawn for another seed or purpose."""
    return (_mix(keys ^ _text_key(f"{purpose} {seed}")) >> np.uint64(11)) * 2.0**-53


def digests(keys: Keys, share: float) -> Ints:
    """Returns a short form of each key, for this share of all keys. The others get -1."""
    drawn = draws(keys, 0, "digest") / share
    return np.where(drawn < 1, drawn * _DIGESTS, -1).astype(np.int32)


@stored_as("SeenRows")
@dataclass(frozen=True)
class SeenRows:
    """Remembers the rows that a fit saw by their digests. Of a large table, it keeps only a share."""

    share: float
    digests: Ints = field(compare=False, repr=False)

    def lack(self, keys: Keys) -> Mask:
        found = digests(keys, self.share)
        return (found >= 0) & ~np.isin(found, self.digests)


@stored_as("Holdout")
@dataclass(frozen=True)
class Holdout:
    """Holds out the rows or clusters whose hash is below `cut`, or rows whose date or position is at least `cut`."""

    by: Literal["hash", "cluster", "date", "position"]
    cut: float
    seed: int = 0
    date_index: int = 0  # The date's column in `Rows.numbers`.
    seen: SeenRows | None = None  # Where the hash took in more than the features, which a later table may lack.

    def holds(self, rows: Rows, keys: Keys, positions: Ints) -> Mask:
        """Marks the held-out rows of the table that was split. `positions` count its usable rows from 0."""
        if self.by in ("hash", "cluster"):
            return draws(keys, self.seed, "split") < self.cut
        order = rows.numbers[:, self.date_index] if self.by == "date" else positions
        return np.asarray(order >= self.cut)

    def unseen(self, features: Sequence[Column], rows: Rows, positions: Ints) -> Mask:
        """Marks the rows of any later table that the evaluation did not fit. They hold the version's own features."""
        keys = row_keys(features, rows)
        return self.seen.lack(keys) if self.seen else self.holds(rows, keys, positions)
