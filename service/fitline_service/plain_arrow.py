"""An Arrow stream of plain numbers is already a matrix, so it is read in place, without Polars.

Field numbers are those of Arrow's Message.fbs and Schema.fbs.
"""

from functools import lru_cache

import numpy as np

from fitline_models.rows import Rows
from fitline_models.tables.flatbuffers import FlatTable, number_at

_MARK = b"\xff\xff\xff\xff"
_END = _MARK + bytes(4)
_SCHEMA, _RECORD_BATCH = 1, 3
_INTEGER, _FLOAT = 2, 3
_LONGEST_SCHEMA = 128 * 1024

Layout = tuple[int, tuple[tuple[int, np.dtype[np.generic]], ...]]  # How many columns; each wanted one.


def read_numbers(body: bytes, names: tuple[str, ...] | None) -> Rows | None:
    """None unless the stream is one uncompressed batch of numbers, and these columns are all finite."""
    try:
        return _read(body, names) if names else None
    except (EOFError, ValueError):
        return None


def _read(body: bytes, names: tuple[str, ...]) -> Rows | None:
    start = 8 + number_at(body, "<I", 4)
    if start > _LONGEST_SCHEMA or not (layout := _layout(body[:start], names)):
        return None
    width, wanted = layout
    message = _message(body, start, _RECORD_BATCH)
    data = start + 8 + number_at(body, "<I", start + 4)
    end, batch = data + message.number(3, "<Q"), message.table(2)
    if end > len(body) or body[end:] not in (_END, b"") or batch.has(3):
        return None
    if batch.length(1) != width or batch.length(2) != 2 * width:
        return None
    count, nodes, buffers = batch.number(0, "<Q"), batch.pairs(1), batch.pairs(2)
    if count * len(wanted) > len(body):  # Columns that share their bytes.
        return None
    numbers = np.empty((len(wanted), count))
    for column, (place, kind) in enumerate(wanted):
        offset, size = buffers[2 * place + 1]
        if nodes[place] != (count, 0) or size < count * kind.itemsize or data + offset + size > end:
            return None
        numbers[column] = np.frombuffer(body, kind, count, data + offset)
    return Rows(numbers.T) if np.isfinite(numbers).all() else None


@lru_cache(maxsize=32)
def _layout(head: bytes, names: tuple[str, ...]) -> Layout | None:
    schema = _message(head, 0, _SCHEMA).table(2)
    if schema.number(0, "<h") or schema.length(1) > 1000:  # Big-endian, or very wide.
        return None
    columns = {field.text(0): (place, _kind(field)) for place, field in enumerate(schema.tables(1))}
    if len(columns) != schema.length(1) or not all(name in columns for name in names):
        return None
    return len(columns), tuple(columns[name] for name in names)


def _message(content: bytes, start: int, kind: int) -> FlatTable:
    message = FlatTable(content, start + 8 + number_at(content, "<I", start + 8))
    if content[start : start + 4] != _MARK or message.number(1, "<B") != kind:
        raise ValueError("Another kind of message.")
    return message


def _kind(field: FlatTable) -> np.dtype[np.generic]:
    family, details = field.number(2, "<B"), field.table(3)
    if not field.has(4):  # Not a dictionary's codes.
        if family == _FLOAT and (precision := details.number(0, "<h")) in (1, 2):
            return np.dtype(f"<f{4 * precision}")
        if family == _INTEGER and (bits := details.number(0, "<i")) in (8, 16, 32, 64):
            return np.dtype(f"<{'i' if details.number(1, '<B') else 'u'}{bits // 8}")
    raise ValueError("Not a plain number.")
