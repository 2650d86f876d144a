"""The marshmallow schema of one row. It decides what is accepted, and words every refusal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from marshmallow import EXCLUDE, Schema, ValidationError, fields

from fitline_models.errors import MAX_FAULTS, Fault, InvalidValuesError
from fitline_models.terms.features import Column
from fitline_models.text import counted, fold, quoted

Value = float | str | None  # A number or date, with NaN for a missing one; or a label, with None.

_MISSING = "Missing data for required field."


class Cell(fields.Field[Value]):
    """One value, read as its column was in training."""

    default_error_messages = {  # noqa: RUF012 - marshmallow's convention.
        "required": _MISSING,
        "number": "Not a valid number.",
        "date": 'Not a valid date. Send it as text, such as "2027-01-31".',
        "category": "Not a valid category. Send text, a number, true or false.",
        "infinite": "The number must be finite.",
    }

    def __init__(self, column: Column) -> None:
        super().__init__(required=True, allow_none=True)
        self._column = column

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Value:
        kind, spelling = self._column.kind, self._column.spelling
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]")  # Nanoseconds would become a bare integer.
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return None
        try:
            if kind == "category" and isinstance(value, str | int | float):
                return spelling.label(value)
            if kind == "date" and isinstance(value, str | date | int) and not isinstance(value, bool):
                return spelling.days(str(value))
            if kind == "number" and isinstance(value, str):
                return spelling.number(value)
            if kind == "number" and isinstance(value, Real | Decimal) and not isinstance(value, bool):
                return self._finite(float(value))
        except OverflowError:
            raise self.make_error("infinite") from None
        except ValueError as error:
            raise ValidationError(str(error)) from None
        raise self.make_error(kind)

    def _finite(self, number: float) -> float:
        if math.isinf(number):
            raise self.make_error("infinite")
        return number


class RowSchema:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._names = [column.name for column in columns]
        self._known = frozenset(self._names)
        # Fields are numbered, because marshmallow gives a meaning to names such as "a.b" and "Meta".
        cells: dict[str, fields.Field[Any]] = {str(at): Cell(each) for at, each in enumerate(columns)}
        self._schema = Schema.from_dict(cells, name="Row")(unknown=EXCLUDE)

    def places(self, header: Sequence[object]) -> list[int]:
        """Where each column is in a header. An exact name wins; failing that, case and spaces are ignored."""
        exact = {name: at for at, name in enumerate(header)}
        if len(exact) == len(header) and all(map(exact.__contains__, self._names)):
            return [exact[name] for name in self._names]
        alike: dict[str, list[int]] = {}
        for at, given in enumerate(header):
            alike.setdefault(fold(str(given)), []).append(at)
        places, faults = [], []
        for name in self._names:
            # A name that is exactly another column's belongs to that one.
            found = [at for at in alike.get(fold(name), ()) if header[at] == name] or [
                at for at in alike.get(fold(name), ()) if header[at] not in self._known
            ]
            if len(found) == 1:
                places += found
            elif found:
                twins = quoted(str(header[at]) for at in found)
                faults.append(Fault(None, name, f"Given more than once, as {twins}. Keep one."))
            else:
                faults.append(Fault(None, name, _MISSING))
        if faults:
            raise InvalidValuesError(faults)
        return places

    def load(self, rows: Sequence[Any], header: Sequence[str] | None) -> list[list[Value]]:
        """Each row's values in the columns' order. Stops at the first `MAX_FAULTS` faults."""
        places = None if header is None else self.places(header)
        loaded: list[list[Value]] = []
        faults: list[Fault] = []
        for number, row in enumerate(rows):
            try:
                cells = self._named(row) if places is None else _listed(row, places, len(header or ()))
                loaded.append(list(self._schema.load(cells).values()))
            except ValidationError as error:
                faults += self._faults(number, error)
                if len(faults) >= MAX_FAULTS:
                    break
        if faults:
            raise InvalidValuesError(faults)
        return loaded

    def _named(self, row: object) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            raise ValidationError('Must be an object. For rows that are lists, name their "columns".')
        cells = {str(at): row[name] for at, name in enumerate(self._names) if name in row}
        if len(cells) == len(self._names):
            return cells
        alike: dict[str, list[object]] = {}
        for key in row.keys() - self._known:
            alike.setdefault(fold(str(key)), []).append(key)
        for at, name in enumerate(self._names):
            keys = [] if name in row else alike.get(fold(name), [])
            if len(keys) > 1:
                twins = quoted(sorted(map(str, keys)))
                raise ValidationError({str(at): [f"Given more than once, as {twins}. Keep one."]})
            cells |= {str(at): row[key] for key in keys}
        return cells

    def _faults(self, row: int, error: ValidationError) -> Iterator[Fault]:
        if isinstance(error.messages, list):
            yield Fault(row, "rows", error.messages[0])
        else:
            yield from (Fault(row, self._names[int(at)], said[0]) for at, said in error.messages.items())


def _listed(row: object, places: Sequence[int], width: int) -> dict[str, Any]:
    if not isinstance(row, list | tuple | np.ndarray) or len(row) != width:
        raise ValidationError(f'Must be a list of {counted(width, "value")}, one for each of "columns".')
    return {str(at): row[place] for at, place in enumerate(places)}
