"""Clean rows take a check compiled for their columns. Anything else goes to the row schema."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from fitline_models.arrays import Floats
from fitline_models.errors import Fault, InvalidValuesError
from fitline_models.predict.records.schema import RowSchema
from fitline_models.rows import Labels, Rows
from fitline_models.terms.features import Column

_CLEAN: dict[str, Any] = {"number": float | None, "date": str | None, "category": str | int | float | bool | None}
_NOT_CLEAN = (msgspec.MsgspecError, ValueError, OverflowError, RecursionError)


class RecordReader:
    """Reads rows for one set of columns. Worth keeping, and threads may share it."""

    def __init__(self, features: Sequence[Column], target: Column | None = None) -> None:
        self._columns = (*features, target) if target else tuple(features)
        self._has_target = target is not None
        self._numbers = [at for at, each in enumerate(self._columns) if each.kind != "category"]
        self._categories = [at for at, each in enumerate(self._columns) if each.kind == "category"]
        self._dates = [(to, at) for to, at in enumerate(self._numbers) if self._columns[at].kind == "date"]
        self._markers = [
            (to, markers)
            for to, at in enumerate(self._numbers)
            if self._columns[at].kind == "number" and (markers := self._columns[at].spelling.missing_numbers)
        ]
        self._pack = struct.Struct(f"{len(self._numbers)}d").pack
        self._lists = lru_cache(maxsize=8)(self._list_decoder)

    def read(self, rows: Sequence[Any], header: Sequence[str] | None = None) -> Rows:
        """Python's objects. Raises `InvalidValuesError`, naming rows and fields."""
        clean = self._clean(lambda decoder: msgspec.convert(rows, decoder.type), header)
        if clean is None or any(np.isinf(each).any() for each in (clean.numbers, clean.target) if each is not None):
            return self.read_by_schema(rows, header)
        return clean

    def read_clean(self, document: bytes | msgspec.Raw, header: Sequence[str] | None = None) -> Rows | None:
        """A JSON list of rows, straight from its bytes; None if it needs the schema."""
        return self._clean(lambda decoder: decoder.decode(document), header)

    def read_numbers(self, rows: list[tuple[float, ...]], header: Sequence[str]) -> Rows | None:
        """Rows that are known to hold only finite floats; None if that is not all that they need."""
        if self._categories or self._dates or set(map(len, rows)) != {len(header)}:
            return None
        return self._clean(lambda _: rows, header)

    def read_by_schema(self, rows: Sequence[Any], header: Sequence[str] | None = None) -> Rows:
        loaded = self._schema.load(rows, header)
        numbers = np.array([[row[at] for at in self._numbers] for row in loaded], np.float64)
        labels = [_labels([row[at] for row in loaded], lambda label: label) for at in self._categories]
        return self._rows(numbers.reshape(len(loaded), len(self._numbers)), labels)

    @cached_property
    def _schema(self) -> RowSchema:
        return RowSchema(self._columns)

    @cached_property
    def _objects(self) -> msgspec.json.Decoder[Any]:
        names = {f"f{at}": each.name for at, each in enumerate(self._columns)}
        types = [(field, _CLEAN[each.kind]) for field, each in zip(names, self._columns, strict=True)]
        row: Any = msgspec.defstruct("Row", types, rename=names, gc=False)
        return msgspec.json.Decoder(list[row])

    def _list_decoder(self, places: tuple[int, ...], width: int) -> msgspec.json.Decoder[Any]:
        types: list[Any] = [Any] * width
        for place, column in zip(places, self._columns, strict=True):
            types[place] = _CLEAN[column.kind]
        return msgspec.json.Decoder(list[tuple[*types]])  # type: ignore[valid-type]

    def _clean(
        self, decode: Callable[[msgspec.json.Decoder[Any]], list[Any]], header: Sequence[str] | None
    ) -> Rows | None:
        try:
            if header is None:
                places: Sequence[int] = range(len(self._columns))
                rows = list(map(msgspec.structs.astuple, decode(self._objects)))
            else:
                places = tuple(self._schema.places(header))
                rows = decode(self._lists(places, len(header)))
            labels = [
                _labels(list(map(itemgetter(places[at]), rows)), self._columns[at].spelling.label)
                for at in self._categories
            ]
            return self._rows(self._matrix(rows, places), labels)
        except _NOT_CLEAN:  # The schema will say what is wrong, if anything is.
            return None

    def _matrix(self, rows: list[tuple[Any, ...]], places: Sequence[int]) -> Floats:
        wanted = [places[at] for at in self._numbers]
        if rows and wanted and not self._dates:
            whole = wanted == list(range(len(rows[0])))
            try:  # Packing rows is twice as fast as NumPy's own conversion, but takes no null.
                packed = bytearray().join(starmap(self._pack, rows if whole else _picked(rows, wanted)))
                return np.ndarray((len(rows), len(wanted)), np.float64, packed)
            except struct.error:
                pass
        columns = [list(map(itemgetter(place), rows)) for place in wanted]
        for to, at in self._dates:
            days = {text: self._columns[at].spelling.days(text) for text in set(columns[to]) - {None}}
            columns[to] = list(map(days.get, columns[to]))
        return np.array(columns, np.float64).reshape(len(wanted), len(rows)).T

    def _rows(self, numbers: Floats, labels: list[Labels]) -> Rows:
        for to, markers in self._markers:
            numbers[np.isin(numbers[:, to], markers), to] = np.nan
        if self._has_target:
            return Rows(numbers[:, :-1], tuple(labels), numbers[:, -1])
        return Rows(numbers, tuple(labels))


def _picked(rows: list[tuple[Any, ...]], places: list[int]) -> Iterable[tuple[Any, ...]]:
    picked = map(itemgetter(*places), rows)
    return zip(picked) if len(places) == 1 else picked


def _labels(values: list[Any], label: Callable[[Any], str | None]) -> Labels:
    """Labels each distinct value once."""
    distinct = dict.fromkeys(values)
    if not all(each is None or type(each) is str for each in distinct):
        # 1, 1.0 and true are one key to a dictionary, but not one label.
        return _labels(list(map(lru_cache(maxsize=None, typed=True)(label), values)), lambda text: text)
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    return Labels(
        np.fromiter(map(codes.__getitem__, values), np.int32, len(values)),
        tuple(None if each is None else label(each) for each in distinct),
    )


def read_records(
    features: Sequence[Column], rows: Sequence[Any], columns: Sequence[str] | None = None, target: Column | None = None
) -> Rows:
    """Rows that are mappings, or lists beside `columns`. Values are matched to features by name."""
    if not isinstance(rows, list | tuple | np.ndarray):
        raise InvalidValuesError([Fault(None, "rows", "Not a valid list.")])
    return RecordReader(features, target).read(rows, columns)
