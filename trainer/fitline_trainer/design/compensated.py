"""Computes with pairs of doubles, for about 32 digits on every platform (Knuth's sum, Dekker's product)."""

import numpy as np

from fitline_models.core.arrays import Floats

Pair = tuple[Floats, Floats]  # The value is high + low.


def two_sum(a: Floats, b: Floats) -> Pair:
    """Returns a + b, and what rounding it lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: Floats) -> Pair:
    """Splits each number into two numbers of 26 bits, whose products are exact."""
    stretched = a * (2.0**27 + 1)
    high = stretched - (stretched - a)
    return high, a - high


def multiply(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    lost = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return product, lost + (a[0] * b[1] + a[1] * b[0])


def add(a: Pair, b: Pair) -> Pair:
    total, lost = two_sum(a[0], b[0])
    return two_sum(total, lost + (a[1] + b[1]))


def sum_rows(values: Pair) -> Pair:
    """Adds up the first axis, half onto half."""
    high, low = values[0], values[1].sum(axis=0)
    while len(high) > 1:
        half = len(high) // 2
        total, lost = two_sum(high[:half], high[half : 2 * half])
        high, low = np.concatenate([total, high[2 * half :]]), low + lost.sum(axis=0)
    return two_sum(high[0], low)
