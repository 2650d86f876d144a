"""Sizing an Arrow stream before it is loaded.

Polars allocates whatever a stream declares, and a failed allocation ends the process. So the declared sizes
are read first, from the FlatBuffers tables of Arrow's Message.fbs and Schema.fbs.
"""

from fitline_models.io.formats.typed.flatbuffers import FlatTable, number_at
from fitline_models.io.tables import limits

_CONTINUATION = -1
_SCHEMA, _DICTIONARY_BATCH, _RECORD_BATCH = 1, 2, 3


def footer_of(content: bytes) -> FlatTable:
    start = len(content) - 10 - number_at(content, "<I", len(content) - 10)
    return FlatTable(content, start + number_at(content, "<I", start))


def first_batch(content: bytes) -> int:
    """An Arrow file holds a stream, and its footer says where that stream's batches begin."""
    footer = footer_of(content)
    lists = [footer.table(field).start + 4 for field in (2, 3) if footer.length(field)]
    return min((number_at(content, "<Q", at) for at in lists), default=len(content))


def check_stream(file: str, content: bytes, start: int) -> int:
    """How many cells the stream declares. Raises `EOFError` if it points past its end, `TooLargeError` past a limit."""
    cells = unpacked = 0
    while start < len(content):
        start += 4 * (number_at(content, "<i", start) == _CONTINUATION)
        if not (size := number_at(content, "<I", start)):
            break
        message = FlatTable(content, start + 4 + number_at(content, "<I", start + 4))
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
                unpacked += sum(max(0, number_at(content, "<q", body + at)) for at, length in buffers if length)
            limits.check_held_cells(file, cells)
            limits.check_held_bytes(file, unpacked)
    return cells
