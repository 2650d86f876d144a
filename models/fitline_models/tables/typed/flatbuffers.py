"""Just enough FlatBuffers to read Arrow's metadata. Pointing outside the content raises `EOFError`."""

import struct
from dataclasses import dataclass


@dataclass(frozen=True)
class FlatTable:
    """A FlatBuffers table, whose fields are known by their numbers."""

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
        return FlatTable(self.content, self._place(field) + self.number(field, "<I"))

    def length(self, field: int) -> int:
        return number_at(self.content, "<I", self.table(field).start) if self.has(field) else 0

    def tables(self, field: int) -> list["FlatTable"]:
        start = self.table(field).start + 4
        places = range(start, start + 4 * self.length(field), 4)
        return [FlatTable(self.content, at + number_at(self.content, "<I", at)) for at in places]

    def text(self, field: int) -> str:
        start = self.table(field).start + 4
        return self.content[start : start + self.length(field)].decode(errors="replace")

    def pairs(self, field: int) -> list[tuple[int, int]]:
        start, size = self.table(field).start + 4, 16 * self.length(field)
        if start + size > len(self.content):
            raise EOFError
        return list(struct.iter_unpack("<QQ", self.content[start : start + size]))


def number_at(content: bytes, form: str, place: int) -> int:
    if not 0 <= place <= len(content) - struct.calcsize(form):
        raise EOFError
    return int(struct.unpack_from(form, content, place)[0])
