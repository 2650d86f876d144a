"""Names rows by a version's id columns, which may be features: a series' date and keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline_models.core.rows import ID_SEPARATOR, Id, Rows, canonical_id, zipped_ids
from fitline_models.model.series import iso_dates
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.version import Fit


class IdColumns:
    """Reads a version's id columns. Either all are `features`, and are read as such, or all are `extra`, as sent."""

    def __init__(self, fit: Fit) -> None:
        self.names, known = fit.record.id_columns, {each.name: each for each in fit.model.features}
        self.features = [known[name] for name in self.names] if known.keys() >= set(self.names) else []
        self.extra = () if self.features else self.names
        self._all, self._repeats_features = fit.model.features, bool(self.features and fit.record.recipe.id)

    def sent(self, rows: Rows) -> list[Id] | None:
        """Returns the ids that an answer repeats, which it does only if --id was given."""
        return zipped_ids(self._columns(rows, self._all)) if self._repeats_features else rows.sent_ids

    def joined_by(self, rows: Rows, read_as: Sequence[Feature] | None = None) -> list[str | None]:
        """Returns each row's `canonical_id`. The rows hold the features `read_as`, or else all the version's."""
        if not self.features:
            return list(map(canonical_id, rows.sent_ids or [None] * len(rows)))
        parts = zip(*self._columns(rows, self._all if read_as is None else read_as), strict=True)
        return [ID_SEPARATOR.join(each) if each[0] else None for each in parts]

    def _columns(self, rows: Rows, read_as: Sequence[Feature]) -> list[list[str]]:
        numbers, labels = iter(rows.numbers.T), iter(rows.labels)
        cells = {each.name: next(labels if each.kind == "category" else numbers) for each in read_as}
        return [_canonical(feature, cells[feature.name]) for feature in self.features]


def _canonical(feature: Feature, cells: Any) -> list[str]:
    """Spells each value in one way, however it was sent. A category's `cells` are `Labels`, and others numbers."""
    if isinstance(feature, CategoryFeature):
        codes, texts = cells.codes, [_level(feature, label) for label in cells.values]
    else:
        distinct, codes = np.unique(cells, return_inverse=True)
        present = distinct[np.isfinite(distinct)]
        spelt = iter(iso_dates(present) if feature.kind == "date" else map(canonical_id, present.tolist()))
        texts = [str(next(spelt)).removesuffix("T00:00:00") if np.isfinite(each) else "" for each in distinct]
    return list(np.array(texts, object)[codes].tolist())


def _level(feature: CategoryFeature, label: str | None) -> str:
    code = feature.code_of(label)
    return feature.levels[code] if code is not None and code < len(feature.levels) else label or ""
