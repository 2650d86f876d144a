"""Reads records into `Rows`: clean ones by a compiled decoder, and any others by the marshmallow fields."""

from __future__ import annotations  # Or an inner function's would be worked out for every request.

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import Fault, InvalidValuesError
from fitline_models.core.literals import date_parts
from fitline_models.core.rows import LONGEST_ID, Labels, Refusal, Refusals, Rows, zipped_ids
from fitline_models.core.text import Names
from fitline_models.inference.records import compiled
from fitline_models.inference.records.compiled import NOT_CLEAN, Decoder
from fitline_models.inference.records.schema import IdField, RowSchema, ValueField, load
from fitline_models.model.terms.features import Column

_NUMBER_OR_TEXT: Any = float | str | None
_TYPES: dict[str, Any] = {"number": float | None, "date": str | None, "category": str | int | float | bool | None}
_ID: Any = (
    Annotated[str, msgspec.Meta(max_length=LONGEST_ID)]
    | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    | float
    | None
)
_MOST_KEYS = 5_000  # A wider object is not worth compiling for.

Positions = Sequence[int | None]  # Where each column is in a decoded row.


class RecordReader:
    """Reads rows for one set of columns. It caches its decoders, and threads may share it.

    A row may leave out its `id` and its `weight`. If `lenient`, wrong rows end in `Rows.refusals`, not in an error.
    """

    def __init__(
        self,
        features: Sequence[Column],
        target: Column | None = None,
        *,
        id: Sequence[str] = (),
        weight: Column | None = None,
        lenient: bool = False,
    ) -> None:
        required = [*features, target] if target else list(features)
        self._columns = [*required, weight] if weight else required
        self._has_target, self._has_weight, self._id, self._lenient = bool(target), bool(weight), id, lenient
        optional = [weight.name, *id] if weight else id
        self._schema = RowSchema([each.name for each in required], optional)
        self._numbers = [at for at, each in enumerate(self._columns) if each.kind != "category"]
        self._categories = [at for at, each in enumerate(self._columns) if each.kind == "category"]
        self._id_places = range(-len(id), 0)
        self._has_dates = any(each.kind == "date" for each in required)
        self._has_classes = bool(target and target.spelling.classes)  # Only the schema reads those.
        self._markers = [
            (to, markers)
            for to, at in enumerate(self._numbers)
            if self._columns[at].kind == "number" and (markers := self._columns[at].spelling.missing_numbers)
        ]
        self._decoder = lru_cache(maxsize=16)(self._compile)

    def read(self, rows: Sequence[Any], header: Sequence[str] | None = None) -> Rows:
        """Reads Python's objects. Raises `InvalidValuesError`, naming rows and fields."""
        if not isinstance(rows, list | tuple | np.ndarray):
            raise InvalidValuesError([Fault(None, "rows", "Not a valid list.")])
        clean = self._clean(
            lambda decoder: msgspec.convert(rows, decoder.type, strict=False),
            header,
            lambda: tuple(map(str, rows[0])) if len(rows) and isinstance(rows[0], Mapping) else (),
        )
        return self.read_by_schema(rows, header, only_doubtful=True) if clean is None else clean

    def read_clean(self, document: bytes | msgspec.Raw, header: Sequence[str] | None = None) -> Rows | None:
        """Reads a JSON list of rows straight from its bytes. Returns None if it needs the schema."""
        return self._clean(lambda decoder: decoder.decode(document), header, lambda: compiled.first_keys(document))

    def read_by_schema(self, rows: Sequence[Any], header: Sequence[str] | None, only_doubtful: bool = False) -> Rows:
        """Reads cell by cell. With `only_doubtful`, columns of numbers that pass the compiled check are spared."""
        for column in self._columns:
            rows, header = _with_joined_date(column, rows, header) if column.spelling.parts else (rows, header)
        values, refusals = self._schema.columns(rows, header)
        loaded = []
        for column, cells in zip(self._columns, values, strict=False):
            clean = _clean_numbers(column, cells) if only_doubtful else None
            read, wrong = load(ValueField(column), column.name, cells) if clean is None else (clean, [])
            if self._has_weight and column is self._columns[-1]:  # Only an interval needs it, so it refuses no row.
                for row in wrong.pop().rows if wrong else ():
                    read[row] = np.inf
            loaded.append(read)
            refusals += wrong
        ids = []
        for name, cells in zip(self._id, values[len(self._columns) :], strict=True):
            read, wrong = load(IdField(), name, cells)
            ids.append(read)
            refusals += wrong
        if refusals and not self._lenient:
            raise Refusals(refusals, len(rows)).error()
        numbers = np.array([loaded[at] for at in self._numbers], np.float64).reshape(len(self._numbers), len(rows)).T
        return self._rows(numbers, [compiled.labels(loaded[at]) for at in self._categories], ids, refusals)

    def _clean(
        self, decode: Callable[[Decoder], list[Any]], header: Sequence[str] | None, keys: Callable[[], tuple[str, ...]]
    ) -> Rows | None:
        for attempt in () if self._has_classes else self._attempts(header, keys):
            try:
                decoder, places = self._decoder(*attempt)
                rows = decode(decoder)
            except NOT_CLEAN:
                continue
            try:
                return self._from_tuples(list(map(msgspec.structs.astuple, rows)) if header is None else rows, places)
            except NOT_CLEAN:  # The schema will say what is wrong, if anything is.
                break
        return None

    def _attempts(
        self, header: Sequence[str] | None, keys: Callable[[], tuple[str, ...]]
    ) -> Iterator[tuple[tuple[str, ...] | None, bool, bool]]:
        """Yields arguments for `_compile`, likeliest first. Objects are expected to be keyed as the first one is."""
        names: tuple[str, ...] = ()
        if header is None:
            yield None, False, False
            with suppress(*NOT_CLEAN):
                names = keys()
        else:
            names = tuple(header)
        if 0 < len(names) <= _MOST_KEYS:
            if header is not None or not set(names).issuperset(self._schema.names):
                yield names, header is not None, False
            yield names, header is not None, True

    def _compile(self, names: tuple[str, ...] | None, lists: bool, any_text: bool) -> tuple[Decoder, Positions]:
        """Compiles a decoder. With `any_text`, it leaves a number that comes as text for its column to read."""
        given = self._schema.names if names is None else names
        places = self._schema.places(given)
        types: list[Any] = [Any] * len(given)
        for place, column in zip(places, self._columns, strict=False):
            if place is not None:
                as_text = column.kind == "number" and (any_text or not compiled.reads_numerals(column))
                types[place] = _NUMBER_OR_TEXT if as_text else _TYPES[column.kind]
        for place in places[len(self._columns) :]:
            if place is not None:
                types[place] = _ID
        if lists:
            return compiled.list_decoder(types), places
        # Only an exact name is sure to win over whatever other key a later row may have.
        exact = set(given).issuperset(self._schema.names)
        return compiled.object_decoder(list(zip(given, types, strict=True)), closed=not exact), places

    def _from_tuples(self, rows: list[tuple[Any, ...]], places: Positions) -> Rows | None:
        def column(at: int) -> list[Any]:
            place = places[at]
            return [None] * len(rows) if place is None else list(map(itemgetter(place), rows))

        present = [place for at in self._numbers if (place := places[at]) is not None]
        numbers = compiled.packed(rows, present) if rows and present and not self._has_dates else None
        if numbers is None:
            values = [compiled.quantities(self._columns[at], column(at)) for at in self._numbers]
            numbers = np.array(values, np.float64).reshape(len(values), len(rows)).T
        elif len(present) < len(self._numbers):
            numbers = np.column_stack([numbers, np.full(len(rows), np.nan)])  # No weight was sent.
        if not compiled.are_sound(numbers):
            return None
        labels = [compiled.labels(column(at), self._columns[at].spelling.label) for at in self._categories]
        return self._rows(numbers, labels, list(map(column, self._id_places)))

    def _rows(self, numbers: Floats, labels: list[Labels], ids: list[list[Any]], wrong: Sequence[Refusal] = ()) -> Rows:
        for to, markers in self._markers:
            numbers[np.isin(numbers[:, to], markers), to] = np.nan
        target = weights = None
        if self._has_weight:
            numbers, weights = numbers[:, :-1], numbers[:, -1]
        if self._has_target:
            numbers, target = numbers[:, :-1], numbers[:, -1]
        return Rows(numbers, tuple(labels), target, zipped_ids(ids) if ids else None, weights, tuple(wrong))


def _with_joined_date(
    date: Column, rows: Sequence[Any], header: Sequence[str] | None
) -> tuple[Sequence[Any], Sequence[str] | None]:
    """Gives the date to the rows that have only its parts."""

    def joined(names: Sequence[object], values: Sequence[Any]) -> list[str | None]:
        given = Names(names)
        places = [given.places(name) for name in date.spelling.parts]
        if given.places(date.name) or not all(places) or len(names) != len(values):
            return []
        return [date_parts.joined(date.spelling.parts, [values[each[0]] for each in places])]

    def completed(row: Any) -> Any:
        if header is None and isinstance(row, Mapping):
            return {**row, date.name: found[0]} if (found := joined([*row], [*row.values()])) else row
        return [*row, *joined(header, list(row))] if header and isinstance(row, list | tuple | np.ndarray) else row

    return list(map(completed, rows)), [*header, date.name] if header and joined(header, header) else header


def _clean_numbers(column: Column, values: Sequence[Any]) -> list[float | None] | None:
    if column.kind == "number" and not column.spelling.classes:
        with suppress(*NOT_CLEAN):
            numbers = compiled.quantities(column, msgspec.convert(values, list[_NUMBER_OR_TEXT]))
            return numbers if compiled.are_sound(np.array(numbers, np.float64)) else None
    return None
