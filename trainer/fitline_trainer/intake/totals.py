"""Telling a last row that totals the others from one that happens to be large."""

import math

from fitline_trainer.intake.profile import LastRow, Profile

_ROUNDING = 1e-3  # A spreadsheet adds up the unrounded values of the cells that it shows.
_FEWEST_ROWS = 4  # Without a label: in x = 1, 2, 3 the last is the sum of the others.


def is_total(last: LastRow, others: Profile, target: str) -> bool:
    """`others` are the rest of the same file."""
    values = last.profile.sums
    matches = [key for key, value in values.items() if _adds_up(value, key, others)]
    if last.says_total:
        return others.read >= 2 and bool(matches) and last.profile.used > 0
    # A column with one value that is not zero would match any row that repeats it.
    if target not in matches or values[target] in others.spans[target].ends:
        return False
    clues = len(matches) + last.has_gap
    return others.read >= _FEWEST_ROWS and clues >= 2 and 2 * len(matches) >= len(values)


def _adds_up(value: float, key: str, others: Profile) -> bool:
    return value != 0 and math.isclose(value, others.sums.get(key, 0.0), rel_tol=_ROUNDING)
