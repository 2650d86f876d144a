"""Asking a model what it predicts as some features move and the rest stay at their averages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.errors import InvalidValuesError
from fitline_models.model import LinearMap
from fitline_models.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.version.version import Fit
from fitline_service.console.pictures.figure import Axis

LEVEL = 0.95
MOST_LEVELS = 24


@dataclass(frozen=True, eq=False)
class Grid:
    """Values of one feature, spread along an axis."""

    feature: Feature
    axis: Axis
    values: Floats  # Numbers, or a category's codes.
    places: Floats  # Where they stand on the axis.

    @staticmethod
    def of(feature: Feature, steps: int = 61, most_levels: int | None = MOST_LEVELS, least_share: float = 0) -> "Grid":
        """A number's training range, or a category's commonest levels. Two of those are kept however rare."""
        if isinstance(feature, NumberFeature):
            values = np.linspace(feature.low, feature.high, steps)
            return Grid(feature, Axis(feature.name, feature.kind), values, values)
        shares = np.array(feature.shares)
        common = np.argsort(-shares, kind="stable")[: max(2, int((shares >= least_share).sum()))]
        codes = np.sort(common[:most_levels])
        axis = Axis(feature.name, "category", tuple(feature.code_names[code] for code in codes))
        return Grid(feature, axis, codes.astype(float), np.arange(len(codes), dtype=float))

    @property
    def omission(self) -> str:
        """A sentence for the caption, if some levels are not drawn."""
        feature, shown = self.feature, len(self.values)
        if isinstance(feature, CategoryFeature) and shown < feature.average:
            return f" The {shown} commonest of {feature.average:,} values of {feature.name} are shown."
        return ""

    def place(self, sampled: Sequence[float | str | None]) -> Floats:
        """Where sampled values stand. NaN for one that is missing, or whose level is not drawn."""
        if isinstance(self.feature, NumberFeature):
            return np.array(sampled, dtype=float)
        places: dict[int | None, float] = dict(zip(self.values.astype(int), self.places, strict=True))
        codes = [self.feature.code_of(None if each is None else str(each)) for each in sampled]
        return np.array([places.get(code, np.nan) for code in codes])


class Probe:
    """Rows in which the named features take the given values."""

    def __init__(self, fit: Fit, values: Mapping[str, Floats]) -> None:
        self._fit, self._encoder = fit, fit.model.encoder
        count = len(next(iter(values.values())))
        self._numbers = np.tile(self._encoder.means, (count, 1))
        for index, feature in enumerate(self._encoder.numbers):
            self._numbers[:, index] = values.get(feature.name, feature.mean)
        self._scaled = self._encoder.scaled(self._numbers)
        self._codes: list[Ints] = [
            np.full(count, values.get(each.name, each.average)).astype(int) for each in self._encoder.categories
        ]
        self._linear = fit.model.linear(self._scaled, self._codes)

    @property
    def predictions(self) -> Floats:
        return self._fit.model.in_target_units(self._linear)

    def bounds(self) -> tuple[Floats, Floats] | None:
        """The interval for a new row, if the version can give one."""
        try:
            below, above = self._fit.uncertainty.offsets(LEVEL, self._encoder, self._scaled, self._codes)
        except InvalidValuesError:
            return None
        units = self._fit.model.in_target_units
        return units(self._linear + below), units(self._linear + above)

    def raw_terms(self) -> Floats:
        """[rows, terms] in the data's own units, which is what the descent's recorded weights multiply."""
        features = tuple(
            replace(each, centre=0.0, scale=1.0) if isinstance(each, NumberFeature) else each
            for each in self._encoder.features
        )
        raw = replace(self._encoder, features=features)
        return LinearMap(raw, 0.0, np.eye(raw.size))(raw.scaled(self._numbers), self._codes)
