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
    for some in np.partition(keys, 2 * count)[: 2 * count] if len(keys) > 2 * count else keys, keys:
        ordered = np.sort(some)
        if len(distinct := ordered[np.append(True, ordered[1:] != ordered[:-1])]) >= count:
            break
    return np.asarray(distinct[:count])
