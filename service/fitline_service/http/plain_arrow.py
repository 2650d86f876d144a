"""An Arrow stream of plain numbers is already a matrix, so it is read in place, without Polars.

Field numbers are those of Arrow's Message.fbs and Schema.fbs.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fitline_models.rows import Rows
from fitline_models.tables.typed.flatbuffers import FlatTable, number_at

_MARK = b"\xff\xff\xff\xff"
_END = _MARK + bytes(4)
_SCHEMA, _RECORD_BATCH = 1, 3
_INTEGER, _FLOAT = 2, 3
_LONGEST_HEAD = 128 * 1024
_MOST_COLUMNS = 1000

Kind = np.dtype[np.generic]


@dataclass(frozen=True)
class _Layout:
    rows: int
    columns: tuple[tuple[Kind, int], ...]  # Each wanted column's type, and where its values start.
    end: int


def values_start(stream: bytes) -> int:
    """Where the schema and the first batch's header end."""
    schema_end = 8 + number_at(stream, "<I", 4)
    return schema_end + 8 + number_at(stream, "<I", schema_end + 4)


def read_numbers(body: bytes, names: tuple[str, ...] | None) -> Rows | None:
    """None unless the stream is one uncompressed batch of numbers, and these columns are all finite."""
    try:
        if not names or (start := values_start(body)) > _LONGEST_HEAD:
            return None
        layout = _layout(body[:start], names)
    except (EOFError, ValueError):
        return None
    if layout.end > len(body) or body[layout.end :] not in (_END, b"") or layout.rows * len(names) > len(body):
        return None
    numbers = np.array([np.frombuffer(body, kind, layout.rows, at) for kind, at in layout.columns], np.float64)
    return Rows(numbers.T) if np.isfinite(numbers).all() else None


@lru_cache(maxsize=64)
def _layout(head: bytes, names: tuple[str, ...]) -> _Layout:
    """A client's batches mostly start with the same bytes. Raises `ValueError` if this one is not plain."""
    schema_end = 8 + number_at(head, "<I", 4)
    width, wanted = _columns(head[:schema_end], names)
    message = _message(head, schema_end, _RECORD_BATCH)
    size, batch = message.number(3, "<Q"), message.table(2)
    _require(not batch.has(3) and (batch.length(1), batch.length(2)) == (width, 2 * width))
    rows, nodes, values = batch.number(0, "<Q"), batch.pairs(1), batch.pairs(2)[1::2]
    for place, kind in wanted:
        offset, length = values[place]
        _require(nodes[place] == (rows, 0) and rows * kind.itemsize <= length <= size - offset)
    return _Layout(rows, tuple((kind, len(head) + values[place][0]) for place, kind in wanted), len(head) + size)


@lru_cache(maxsize=32)
def _columns(head: bytes, names: tuple[str, ...]) -> tuple[int, list[tuple[int, Kind]]]:
    """How many columns there are, and the place and type of each wanted one."""
    schema = _message(head, 0, _SCHEMA).table(2)
    _require(not schema.number(0, "<h") and schema.length(1) <= _MOST_COLUMNS)  # Little-endian.
    columns = {field.text(0): (place, _kind(field)) for place, field in enumerate(schema.tables(1))}
    _require(len(columns) == schema.length(1) and columns.keys() >= set(names))
    return len(columns), [columns[name] for name in names]


def _message(content: bytes, start: int, kind: int) -> FlatTable:
    message = FlatTable(content, start + 8 + number_at(content, "<I", start + 8))
    _require(content[start : start + 4] == _MARK and message.number(1, "<B") == kind)
    return message


def _kind(field: FlatTable) -> Kind:
    family, details = field.number(2, "<B"), field.table(3)
    _require(family in (_FLOAT, _INTEGER) and not field.has(4))  # Not a dictionary's codes.
    if family == _FLOAT:
        _require((precision := details.number(0, "<h")) in (1, 2))
        return np.dtype(f"<f{4 * precision}")
    _require((bits := details.number(0, "<i")) in (8, 16, 32, 64))
    return np.dtype(f"<{'i' if details.number(1, '<B') else 'u'}{bits // 8}")


def _require(plain: bool) -> None:
    if not plain:
        raise ValueError("Left to the reader of tables.")
