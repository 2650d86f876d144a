"""Sizing an Arrow stream before it is loaded.

Polars allocates whatever a stream declares, and a failed allocation ends the process. So the declared sizes
are read first, from the FlatBuffers tables of Arrow's Message.fbs and Schema.fbs.
"""

import struct
from dataclasses import dataclass

from fitline_models.tables import limits

_CONTINUATION = -1
_SCHEMA, _DICTIONARY_BATCH, _RECORD_BATCH = 1, 2, 3


@dataclass(frozen=True)
class _Table:
    """A FlatBuffers table, whose fields are known by their numbers."""

    content: bytes
    start: int

    def _place(self, field: int) -> int:
        index = self.start - _number(self.content, "<i", self.start)
        if 4 + 2 * field >= _number(self.content, "<H", index):
            return 0
        offset = _number(self.content, "<H", index + 4 + 2 * field)
        return offset and self.start + offset

    def has(self, field: int) -> bool:
        return bool(self._place(field))

    def number(self, field: int, form: str) -> int:
        place = self._place(field)
        return place and _number(self.content, form, place)

    def table(self, field: int) -> "_Table":
        return _Table(self.content, self._place(field) + self.number(field, "<I"))

    def length(self, field: int) -> int:
        return _number(self.content, "<I", self.table(field).start) if self.has(field) else 0

    def pairs(self, field: int) -> list[tuple[int, int]]:
        start, size = self.table(field).start + 4, 16 * self.length(field)
        if start + size > len(self.content):
            raise EOFError
        return list(struct.iter_unpack("<QQ", self.content[start : start + size]))


def _number(content: bytes, form: str, place: int) -> int:
    if not 0 <= place <= len(content) - struct.calcsize(form):
        raise EOFError
    return int(struct.unpack_from(form, content, place)[0])


def check_stream(file: str, content: bytes, start: int) -> None:
    """Raises `EOFError` if the stream points past its own end, and `TooLargeError` past a limit."""
    cells = unpacked = 0
    while start < len(content):
        start += 4 * (_number(content, "<i", start) == _CONTINUATION)
        if not (size := _number(content, "<I", start)):
            return
        message = _Table(content, start + 4 + _number(content, "<I", start + 4))
        body = start + 4 + size
        if (start := body + message.number(3, "<Q")) > len(content):
            raise EOFError
        kind, batch = message.number(1, "<B"), message.table(2)
        if kind == _SCHEMA:
            limits.check_columns(file, batch.length(1))
        elif kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
            batch = batch.table(1) if kind == _DICTIONARY_BATCH else batch
            cells += max(batch.number(0, "<Q"), sum(rows for rows, _ in batch.pairs(1)))
            buffers = batch.pairs(2)
            if any(body + offset + length > start for offset, length in buffers):
                raise EOFError
            if batch.has(3):  # Compressed: each buffer starts with its full size.
                unpacked += sum(max(0, _number(content, "<q", body + at)) for at, length in buffers if length)
            limits.check_held_cells(file, cells)
            limits.check_held_bytes(file, unpacked)
