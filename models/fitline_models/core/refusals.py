"""Records why rows cannot be predicted. Rows are kept as arrays, so only the faults that are shown get worded."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Ints, Mask
from fitline_models.core.errors import MAX_FAULTS, Fault, InvalidValuesError, Remedy, fault_list

_FAULTS_A_ROW = 3
_SKIP = Remedy("on_error", "skip")
_SKIP_ADVICE = 'To go on with the other rows, set "on_error" to "skip" (--on-error skip).'


@dataclass(frozen=True, eq=False)
class Refusal:
    """Holds the rows in which one field is wrong."""

    rows: Ints  # Ascending.
    field: str | None  # None if it is the row's own shape.
    message: str | Callable[[int], str]  # For all the rows, or by row.
    remedy: Remedy | None = None

    def fault(self, row: int) -> Fault:
        message = self.message if isinstance(self.message, str) else self.message(row)
        return Fault(row, "rows" if self.field is None else self.field, message)


class Refusals:
    """Holds all that is wrong with some rows. A cell counts once, for the first reason given."""

    def __init__(self, refusals: Iterable[Refusal], rows: int) -> None:
        self.refused: Mask = np.zeros(rows, np.bool_)
        self._refusals: list[Refusal] = []
        taken: defaultdict[str | None, list[Ints]] = defaultdict(list)
        for each in refusals:
            earlier = taken[each.field] + taken[None]
            fresh = each.rows[~np.isin(each.rows, np.concatenate(earlier))] if earlier else each.rows
            if len(fresh):
                self._refusals.append(replace(each, rows=fresh))
                self.refused[fresh] = True
                taken[each.field].append(fresh)

    def error(self, can_skip: bool = False) -> InvalidValuesError:
        """Lists the first faults, and counts them all."""
        faults = self._faults([each.rows[:MAX_FAULTS] for each in self._refusals])[:MAX_FAULTS]
        remedies = [each.remedy for each in self._refusals if each.remedy] + [_SKIP] * can_skip
        return refusing(faults, list(map(str, faults)), sum(len(each.rows) for each in self._refusals), remedies)

    def by_row(self) -> list[Fault]:
        """Returns the first few faults of every refused row."""
        listed, chosen = np.zeros(len(self.refused), np.intp), []
        for each in self._refusals:
            chosen.append(each.rows[listed[each.rows] < _FAULTS_A_ROW])
            listed[each.rows] += 1
        return self._faults(chosen)

    def _faults(self, chosen: Sequence[Ints]) -> list[Fault]:
        cells = sorted((row, at) for at, rows in enumerate(chosen) for row in rows.tolist())
        return [self._refusals[at].fault(row) for row, at in cells]


def refusing(
    faults: Sequence[Fault], lines: Sequence[str], count: int, remedies: Sequence[Remedy]
) -> InvalidValuesError:
    """Returns the error for `count` faults, of which these are the first. `lines` word them."""
    message = "\n".join([fault_list(lines, count), *[_SKIP_ADVICE] * (_SKIP in remedies)])
    return InvalidValuesError(faults, message, count).offering(*dict.fromkeys(remedies))
