"""Just enough FlatBuffers to read Arrow's metadata. Pointing outside the content raises `EOFError`."""

import struct
from dataclasses import dataclass


@dataclass(slots=True)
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
        return FlatTable(self.content, self._target(field))

    def _target(self, field: int) -> int:
        """Where the field points, or 0 if it is absent."""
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
