"""Defines the object in a joblib export. This file, and those that it imports, travel inside it as source.

So they may import nothing but each other, NumPy and the standard library.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import Fault, InputError, InvalidValuesError
from fitline_models.core.rows import Labels, Refusal, Refusals, Rows
from fitline_models.core.text import Names, quoted
from fitline_models.inference.screening import Screen
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.features import CategoryFeature, NumberFeature

_UNPACK = "exec(unpacking) or unpack(parcel)"


def plain(value: Any) -> Any:
    """Converts a model to Python's own types, whose pickles every release reads. A dataclass becomes a dictionary."""
    if is_dataclass(value):
        parts = {each.name: plain(getattr(value, each.name)) for each in fields(value)}
        return {"module": type(value).__module__.partition(".")[2], "class": type(value).__name__, "fields": parts}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        kind = getattr(import_module(f"{__name__.partition('.')[0]}.{value['module']}"), value["class"])
        return kind(**{name: _built(each) for name, each in value["fields"].items()})
    if isinstance(value, list):
        return np.array(value)
    return tuple(map(_built, value)) if isinstance(value, tuple) else value


class ExportedModel:
    """Predicts as a Fitline model does. Call `predict`."""

    def __init__(self, parcel: dict[str, Any]) -> None:
        self._parcel = parcel
        self.name: str = parcel["name"]
        self.version: int = parcel["version"]
        self._model: Model = _built(parcel["model"])
        self._screen, features = Screen(self._model), self._model.features
        self.feature_names_in_ = np.array([each.name for each in features], object)
        self.n_features_in_ = len(features)

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (_UNPACK, {"unpacking": self._parcel["unpacking"], "parcel": self._parcel})

    def __repr__(self) -> str:
        return f"<Fitline model {self.name}:{self.version}>"

    def predict(self, X: Any, unknown: str = "error") -> Floats:
        """Predicts a list of dictionaries, a dictionary of columns, a pandas or Polars frame, or an array.

        An array's columns are in the order of `feature_names_in_`. What `/predict` refuses raises ValueError.
        """
        if unknown not in ("error", "average"):
            raise InputError('`unknown` is "error" or "average".')
        model, encoder = self._model, self._model.encoder
        columns = self._columns(X)
        count = len(next(iter(columns.values())))
        if any(len(each) != count for each in columns.values()):
            raise InputError("The columns must be of one length.")
        numbers = np.array([_numbers(each, columns[each.name]) for each in encoder.numbers], np.float64)
        labels = tuple(_labels(each, columns[each.name]) for each in encoder.categories)
        rows = Rows(numbers.reshape(len(encoder.numbers), count).T, labels)
        with np.errstate(over="ignore", invalid="ignore"):
            codes, found = self._screen.check(rows, any_label=unknown == "average", any_blank=False)
            if refusals := [each for each in found if isinstance(each, Refusal)]:
                raise Refusals(refusals, count).error()
            predictions = model.link.prediction(model.linear(encoder.scaled(rows.numbers), codes))
        if not np.isfinite(predictions).all():
            row = np.isfinite(predictions).argmin()
            raise InputError(f"row {row}: A value is so large that the prediction overflows.")
        return predictions

    def _columns(self, table: Any) -> dict[str, Sequence[Any]]:
        names = self.feature_names_in_.tolist()
        if isinstance(table, Mapping) or hasattr(table, "columns"):
            given = list(table if isinstance(table, Mapping) else table.columns)
            return {name: _column(table[_key(name, given, None)], name) for name in names}
        if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
            return {name: [row[_key(name, row, at)] for at, row in enumerate(table)] for name in names}
        array = table if isinstance(table, np.ndarray) else np.array(table, object)
        if array.ndim != 2 or array.shape[1] != len(names):
            raise InputError(f"An array needs a row for each prediction, and the columns {quoted(names)}.")
        return dict(zip(names, array.T, strict=True))


def _key(name: str, given: Any, row: int | None) -> Any:
    """Finds a feature's key. An exact name wins; failing that, letter case and outer spaces are ignored."""
    alike = [name] if name in given else [list(given)[at] for at in Names(given).places(name)]
    if len(alike) != 1:
        raise InvalidValuesError([Fault(row, name, "Give this feature exactly once.")])
    return alike[0]


def _column(values: Any, name: str) -> Any:
    if getattr(getattr(values, "dtype", None), "time_zone", None):  # NumPy would lose a Polars column's zone.
        values = values.to_list()
    array = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim != 1:
        raise InvalidValuesError([Fault(None, name, "Must be one column of values.")])
    return array


def _numbers(feature: NumberFeature, values: Sequence[Any]) -> Floats:
    if feature.kind == "number" and isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        numbers = values.astype(np.float64)
    else:
        numbers = np.empty(len(values))
        for row, value in enumerate(values):
            try:
                numbers[row] = _number(feature, value)
            except (ValueError, OverflowError) as error:
                raise InvalidValuesError([Fault(row, feature.name, str(error))]) from None
    if feature.kind == "number":
        numbers[np.isin(numbers, feature.spelling.missing_numbers)] = np.nan
    return numbers


def _number(feature: NumberFeature, value: Any) -> float:
    if feature.kind == "date":
        return feature.spelling.days(_text(value))
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "h"))
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return float(value)
    return feature.spelling.number(_text(value))


def _labels(feature: CategoryFeature, values: Sequence[Any]) -> Labels:
    places: dict[str, int] = {}
    codes = [places.setdefault(_text(value), len(places)) for value in values]
    return Labels(np.array(codes, np.int32), tuple(map(feature.spelling.label, places)))


def _text(value: Any) -> str:
    missing = value is None or (isinstance(value, float | np.floating) and math.isnan(value))
    return "" if missing else str(value)
