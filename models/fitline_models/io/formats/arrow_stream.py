"""Reads Arrow's metadata, from the FlatBuffers tables of its Message.fbs and Schema.fbs.

Polars allocates whatever a stream declares, and a failed allocation ends the process, so sizes are checked first.
The schema also says things of columns that Polars does not pass on. Pointing outside the content raises `EOFError`.
"""

import base64
import json
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from fitline_models.io.tables import limits
from fitline_models.io.tables.table import Table

FILE_MAGIC = b"ARROW1"  # A stream has none.
_CONTINUATION = -1
_SCHEMA, _DICTIONARY_BATCH, _RECORD_BATCH = 1, 2, 3
_UNNAMED_INDEX = "__index_level_"
# The members of `Type` in Arrow's Schema.fbs that Polars cannot load.
_FOREIGN_TYPES = {11: "interval", 14: "union", 22: "run-end encoded", 25: "list view", 26: "list view"}
_DECIMAL = 7


@dataclass(slots=True)
class FlatTable:
    """Holds a FlatBuffers table, whose fields are known by their numbers."""

    content: bytes
    start: int

    def _place(self, field: int) -> int:
        index = self.start - number_at(self.content, "<i", self.start)
        if 4 + 2 * field >= number_at(self.content, "<H", index):
            return 0
        offset = number_at(self.content, "<H", index + 4 + 2 * field)
        return offset and self.start + offset

    def has(self, field: int) -> bool:
        return bool(self._place(field))

    def number(self, field: int, form: str) -> int:
        place = self._place(field)
        return place and number_at(self.content, form, place)

    def table(self, field: int) -> "FlatTable":
        return FlatTable(self.content, self._target(field))

    def _target(self, field: int) -> int:
        """Returns where the field points, or 0 if it is absent."""
        place = self._place(field)
        return place and place + number_at(self.content, "<I", place)

    def length(self, field: int) -> int:
        start = self._target(field)
        return start and number_at(self.content, "<I", start)

    def tables(self, field: int) -> list["FlatTable"]:
        start = self.table(field).start + 4
        places = range(start, start + 4 * self.length(field), 4)
        return [FlatTable(self.content, at + number_at(self.content, "<I", at)) for at in places]

    def text(self, field: int) -> str:
        start = self.table(field).start + 4
        return self.content[start : start + self.length(field)].decode(errors="replace")

    def pairs(self, field: int) -> list[tuple[int, int]]:
        vector = self._target(field)
        start, size = vector + 4, vector and 16 * number_at(self.content, "<I", vector)
        if start + size > len(self.content):
            raise EOFError
        return list(struct.iter_unpack("<QQ", self.content[start : start + size]))


def number_at(content: bytes, form: str, place: int) -> int:
    try:
        number: int = struct.unpack_from(form, content, place)[0]
    except (struct.error, OverflowError):
        raise EOFError from None
    if place < 0:
        raise EOFError
    return number


def _footer_of(content: bytes) -> FlatTable:
    start = len(content) - 10 - number_at(content, "<I", len(content) - 10)
    return FlatTable(content, start + number_at(content, "<I", start))


def first_batch(content: bytes) -> int:
    """Returns where the batches of an Arrow file's stream begin, as its footer says."""
    footer = _footer_of(content)
    lists = [footer.table(field).start + 4 for field in (2, 3) if footer.length(field)]
    return min((number_at(content, "<Q", at) for at in lists), default=len(content))


def check_stream(file: str, content: bytes, start: int) -> int:
    """Counts the declared cells. Raises `EOFError` if the stream points past its end, `TooLargeError` past a limit."""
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


@dataclass
class Declarations:
    """Holds what a typed source says of its columns, by their names there."""

    categories: set[str] = field(default_factory=set)
    index: set[str] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)  # With each one's type.

    def add_pandas(self, notes: str) -> None:
        with suppress(ValueError, LookupError, TypeError, RecursionError):  # The columns can be read without them.
            found = json.loads(notes)
            self.index |= {name for name in found["index_columns"] if isinstance(name, str)}
            self.categories |= {each["field_name"] for each in found["columns"] if each["pandas_type"] == "categorical"}

    def applied(self, table: Table, names: list[str]) -> Table:
        key_of = dict(zip(names, table.keys, strict=True))
        return replace(
            table,
            categories=frozenset(key_of[name] for name in self.categories if name in key_of),
            index=frozenset(key_of[name] for name in self.index if name in key_of),
            unreadable={key_of[name]: kind for name, kind in self.unreadable.items() if name in key_of},
        )


def arrow_declarations(schema: FlatTable) -> Declarations:
    found = Declarations()
    for column in schema.tables(1):
        if column.has(4):
            found.categories.add(column.text(0))
        if kind := _foreign_type(column):
            found.unreadable[column.text(0)] = kind
    for pair in schema.tables(2):
        if pair.text(0) == "pandas":
            found.add_pandas(pair.text(1))
    return found


def parquet_declarations(metadata: Mapping[str, str]) -> Declarations:
    found = Declarations()
    if "ARROW:schema" in metadata:
        with suppress(ValueError, EOFError):
            found = arrow_declarations(schema_of(base64.b64decode(metadata["ARROW:schema"])))
    found.add_pandas(metadata.get("pandas", ""))
    return found


def schema_of(content: bytes) -> FlatTable:
    """Returns the schema: in a file's footer, or a stream's first message, which follows a marker and its length."""
    if content.startswith(FILE_MAGIC):
        return _footer_of(content).table(1)
    return FlatTable(content, 8 + number_at(content, "<I", 8)).table(2)


def shown_names(names: list[str]) -> list[str]:
    """Blanks the names that pandas makes up for an index."""
    return ["" if name.startswith(_UNNAMED_INDEX) else name for name in names]


def _foreign_type(column: FlatTable) -> str | None:
    kind = column.number(2, "<B")
    if kind == _DECIMAL and column.table(3).number(2, "<i") > 128:
        return "256-bit decimal"
    return _FOREIGN_TYPES.get(kind)
