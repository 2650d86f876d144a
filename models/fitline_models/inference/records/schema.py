"""Defines the marshmallow fields of a row. They decide what is accepted, and word every refusal."""

import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from datetime import date
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
from marshmallow import ValidationError, fields, missing

from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_models.core.rows import LONG_ID, LONGEST_ID, Id, Refusal
from fitline_models.core.text import Names, counted, quoted
from fitline_models.model.terms.features import Column

Value = float | str | None  # A number or date, with NaN for a missing one; or a label, with None.

_MISSING = "Missing data for required field."
_MOST_ABSENT_CELLS = 200_000  # Past this, half must be there: a short body of empty rows would fill a huge table.


class ValueField(fields.Field[Value]):
    """Reads one value as its column was read in training."""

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
        if (value := _native(value)) is None:
            return None
        try:
            if kind == "category" and isinstance(value, str | int | float | Decimal):
                return spelling.label(float(value) if isinstance(value, Decimal) else value)
            if kind == "date" and isinstance(value, str | date | int) and not isinstance(value, bool):
                return spelling.days(str(value))
            if kind == "number" and (isinstance(value, str) or spelling.classes):
                return spelling.number(str(value))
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


class IdField(fields.Field[Id]):
    """Reads one value of an id column."""

    def __init__(self) -> None:
        super().__init__(allow_none=True)

    def _deserialize(self, value: Any, attr: Any, data: Any, **kwargs: Any) -> Id:
        value = _native(value)
        value = str(value) if isinstance(value, Decimal | UUID | date) else value
        if value is not None and type(value) not in (str, int, float):
            raise ValidationError("Not a valid id. Send text or a number.")
        if (type(value) is str and len(value) > LONGEST_ID) or (type(value) is int and abs(value) >= 10**LONGEST_ID):
            raise ValidationError(LONG_ID)
        return value  # type: ignore[no-any-return]


def _native(value: Any) -> Any:
    """Converts NumPy's scalars to Python's, and NaN to None."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")  # Nanoseconds would become a bare integer.
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and math.isnan(value) else value


def load(field: fields.Field[Any], name: str, values: Sequence[Any]) -> tuple[list[Any], list[Refusal]]:
    """Reads one column's values, with None for each that is refused. Each distinct text is read once."""

    def outcome(value: Any) -> tuple[Any, str | None]:
        try:
            return field.deserialize(value), None
        except ValidationError as error:
            return None, str(error.messages[0])

    remembered = cache(outcome)
    outcomes = [remembered(each) if type(each) is str or each is missing else outcome(each) for each in values]
    messages = {row: message for row, (_, message) in enumerate(outcomes) if message}
    return [value for value, _ in outcomes], list(_refusals(name, messages))


def _refusals(field: str | None, messages: dict[int, str]) -> Iterator[Refusal]:
    if messages:
        yield Refusal(np.array(list(messages)), field, messages.__getitem__)


class RowSchema:
    """Finds the named values in each row. A row need not have those that are `optional`."""

    def __init__(self, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self.names = [*required, *optional]
        self._absent = [missing] * len(required) + [None] * len(optional)
        self._known = frozenset(self.names)

    def places(self, header: Sequence[object]) -> list[int | None]:
        """Returns where each name is in a header."""
        places, faults = self._match(header)
        faults += (
            Fault(None, name, _MISSING)
            for name, place, absent in zip(self.names, places, self._absent, strict=True)
            if place is None and absent is missing and name not in {each.field for each in faults}
        )
        if faults:
            raise InvalidValuesError(faults)
        return places

    def _match(self, header: Sequence[object]) -> tuple[list[int | None], list[Fault]]:
        exact = {name: at for at, name in enumerate(header)}
        if len(exact) == len(header) and all(map(exact.__contains__, self.names)):
            return [exact[name] for name in self.names], []
        given = Names(header)
        found = [given.places(name, self._known) for name in self.names]
        faults = [
            Fault(None, name, f"Given more than once, as {quoted(str(header[at]) for at in places)}. Keep one.")
            for name, places in zip(self.names, found, strict=True)
            if len(places) > 1
        ]
        return [places[0] if len(places) == 1 else None for places in found], faults

    def columns(self, rows: Sequence[Any], header: Sequence[str] | None) -> tuple[list[Sequence[Any]], list[Refusal]]:
        """Returns the values under each name, `missing` where a row lacks one, and the misshapen rows."""
        listed = None if header is None else self.places(header)
        match, nothing = cache(self._match), [None] * len(self.names)
        table: list[list[Any]] = []
        misshapen: dict[int, str] = {}
        twins: dict[str, dict[int, str]] = {}
        allowance = _MOST_ABSENT_CELLS
        for number, row in enumerate(rows):
            allowance += 2 * (len(row) if isinstance(row, Sized) and not isinstance(row, str) else 0) - len(nothing)
            if allowance < 0:
                raise InvalidValuesError([Fault(None, "rows", self._mostly_absent(header))])
            if listed is None and isinstance(row, Mapping):
                (places, faults), values = match(tuple(row)), list(row.values())
                for fault in faults:
                    twins.setdefault(fault.field, {})[number] = fault.message
            elif listed is not None and isinstance(row, list | tuple | np.ndarray) and len(row) == len(header or ()):
                places, values = listed, list(row)
            else:
                misshapen[number] = _shape(header)
                table.append(nothing)
                continue
            table.append(
                [absent if at is None else values[at] for at, absent in zip(places, self._absent, strict=True)]
            )
        refusals = [each for name, said in [(None, misshapen), *twins.items()] for each in _refusals(name, said)]
        return list(zip(*table, strict=True)) or [()] * len(self.names), refusals

    def _mostly_absent(self, header: Sequence[str] | None) -> str:
        wanted = f"Each needs {quoted(self.names[: self._absent.count(missing)])}."
        return f"Most of the values are missing from these rows. {wanted if header is None else _shape(header)}"


def _shape(header: Sequence[str] | None) -> str:
    if header is None:
        return 'Must be an object. For rows that are lists, name their "columns".'
    return f'Must be a list of {counted(len(header), "value")}, one for each of "columns".'
