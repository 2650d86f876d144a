"""Predicts together the one-row requests that reach the event loop together (dynamic batching). None of them waits.

NumPy takes as long over one row as over dozens, and a row's prediction does not depend on the rows around it.
"""

from contextlib import suppress

import numpy as np

from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.rows import Labels, Rows
from fitline_models.inference.prediction import Prediction, Predictor


class DynamicBatch:
    """Gathers rows until the first of them is asked for. Only the event loop may use it.

    It holds no predictor: the cycle would keep a replaced version in memory until a full garbage collection.
    """

    def __init__(self) -> None:
        self.is_open = True
        self._rows: list[Rows] = []
        self._whole: Prediction | None = None

    def add(self, row: Rows) -> int:
        """Adds a row, and returns its place."""
        self._rows.append(row)
        return len(self._rows) - 1

    def predict(self, predictor: Predictor, at: int) -> Prediction:
        """Returns one row's prediction. If any row earns a warning or an error, each is predicted by itself."""
        if self.is_open:
            self.is_open = False
            with suppress(InvalidValuesError):
                self._whole = predictor.predict(_stacked(self._rows)) if self._rows[1:] else None
        if (whole := self._whole) is None or whole.notices:
            return predictor.predict(self._rows[at])
        own = slice(at, at + 1)
        codes, ids = [each[own] for each in whole.codes], whole.sent_ids and whole.sent_ids[own]
        return Prediction(whole.version, whole.predictions[own], [], codes, sent_ids=ids)


def _stacked(rows: list[Rows]) -> Rows:
    """Joins single rows. Their weights are left out, as only an interval needs those."""
    order, columns = np.arange(len(rows), dtype=np.int32), zip(*(row.labels for row in rows), strict=True)
    labels = tuple(Labels(order, tuple(each.values[each.codes[0]] for each in column)) for column in columns)
    ids = [each for row in rows for each in row.sent_ids or ()]
    return Rows(np.concatenate([row.numbers for row in rows]), labels, sent_ids=ids or None)
