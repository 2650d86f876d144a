"""Decodes clean records with msgspec decoders that are compiled for a request's columns."""

import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from fitline_models.core.arrays import Floats, all_true
from fitline_models.core.rows import Labels
from fitline_models.model.terms.features import Column

NOT_CLEAN = (msgspec.MsgspecError, ValueError, OverflowError, RecursionError)
Decoder = msgspec.json.Decoder[Any]

_FIRST_OBJECT = re.compile(rb'\s*+\[\s*+(\{(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+\})')
_BLANK = {"": None}
_ONE_ROW = np.frombuffer(bytes(4), np.int32)  # Read-only, so that requests may share it.


def first_keys(document: bytes | msgspec.Raw) -> tuple[str, ...]:
    """Returns the keys of the first object in a JSON list, if it holds no other object."""
    found = _FIRST_OBJECT.match(document)
    return tuple(msgspec.json.decode(found[1])) if found else ()


def object_decoder(types: Sequence[tuple[str, Any]], closed: bool) -> Decoder:
    """Compiles a decoder of objects that have all these keys, and if `closed` no others. A float may come as text."""
    names = {f"f{at}": key for at, (key, _) in enumerate(types)}
    typed = [(field, kind) for field, (_, kind) in zip(names, types, strict=True)]
    row: Any = msgspec.defstruct("Row", typed, rename=names, gc=False, forbid_unknown_fields=closed)
    return msgspec.json.Decoder(list[row], strict=False)


def list_decoder(types: Sequence[Any]) -> Decoder:
    return msgspec.json.Decoder(list[tuple[*types]], strict=False)  # type: ignore[valid-type]


def reads_numerals(column: Column) -> bool:
    """Tells whether a JSON number in quotes means to this column what it means without them."""
    return column.spelling.decimal == "." and not column.spelling.keep


def packed(rows: Sequence[Sequence[Any]], places: list[int]) -> Floats | None:
    """Converts some columns twice as fast as NumPy does. Returns None unless every value is a float."""
    pack, choose = _packing(tuple(places), len(rows[0]))
    try:
        content = bytearray().join(starmap(pack, map(choose, rows) if choose else rows))
    except struct.error:
        return None
    return np.ndarray((len(rows), len(places)), np.float64, content)


@lru_cache(maxsize=64)
def _packing(places: tuple[int, ...], width: int) -> tuple[Callable[..., bytes], Callable[[Any], Any] | None]:
    choose = itemgetter(*places) if places[1:] else itemgetter(slice(places[0], places[0] + 1))
    return struct.Struct(f"{len(places)}d").pack, None if places == tuple(range(width)) else choose


def quantities(column: Column, values: Sequence[Any]) -> list[float | None]:
    """Returns the numbers or days of a column of floats, texts and nulls."""
    if column.kind == "date":
        days = {text: column.spelling.days(text) for text in set(values) - {None}}
        return list(map(days.get, values))
    lax = reads_numerals(column)
    with suppress(msgspec.ValidationError):
        return msgspec.convert(list(map(_BLANK.get, values, values)), list[float | None], strict=not lax)

    def number(text: str) -> float:
        try:
            return msgspec.convert(text, float, strict=not lax)
        except msgspec.ValidationError:
            return column.spelling.number(text)

    return [number(each) if type(each) is str else each for each in values]


def are_sound(numbers: Floats) -> bool:
    """Tells whether there is no "inf" or "-nan", which the decoders read but the schema refuses."""
    if all_true(finite := np.isfinite(numbers)):
        return True
    return not (np.isinf(odd := numbers[~finite]) | np.signbit(odd)).any()


def labels(values: Sequence[Any], label: Callable[[Any], str | None] | None = None) -> Labels:
    """Labels each distinct value once. Without `label`, the values are labels already."""
    if label and len(values) == 1:
        return Labels(_ONE_ROW, (label(values[0]),))
    distinct = dict.fromkeys(values)
    if label and not all(each is None or type(each) is str for each in distinct):
        # 1, 1.0 and true are one key to a dictionary, but not one label.
        return labels(list(map(lru_cache(maxsize=None, typed=True)(label), values)))
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    return Labels(
        np.fromiter(map(codes.__getitem__, values), np.int32, len(values)),
        tuple(map(label, distinct) if label else distinct),
    )
