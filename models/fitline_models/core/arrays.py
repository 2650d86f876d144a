"""Names the array types that cross module borders, and tests a mask quickly."""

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
