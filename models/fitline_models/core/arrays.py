"""Names the array types that cross module borders, and holds two operations that NumPy does slowly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]

CELLS_IN_CACHE = 400_000  # An array this large stays in the processor's cache from one step to the next.


def all_true(mask: Mask) -> bool:
    """Returns `mask.all()` without its set-up, which is a hundredth of a one-row request."""
    return 0 not in mask.tobytes("A")


def bottom_k(keys: Keys, count: int) -> Keys:
    """Returns the `count` least distinct keys, in rising order. Of hashes, they are a sample of the distinct values."""
    if len(keys) > 2 * count:  # Unless keys repeat much, the least few are enough, and the rest need no sorting.
        least = _distinct(np.partition(keys, 2 * count)[: 2 * count])
        if len(least) >= count:
            return least[:count]
    return _distinct(keys)[:count]


def _distinct(keys: Keys) -> Keys:
    """Returns `np.unique(keys)` by sorting, which is quicker than the hash table that NumPy uses for integers."""
    ordered = np.sort(keys)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])
