"""Converts packed or legacy-encoded bytes to UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from fitline_models.core.errors import InputError, Remedy, UnreadableError
from fitline_models.core.text import quote
from fitline_models.io.tables import limits
from fitline_models.io.tables.blobs import Blob, MemoryBlob, blocks, spool

# What spreadsheets write: Unicode, and the Windows code pages. The Baltic one is left to --encoding,
# because Danish and Norwegian text is mistaken for it.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
_COMMON = tuple(Remedy("encoding", each) for each in ("utf-8", "utf-16", "cp1252"))
_SAMPLE_BYTES = 100_000
_CELLS_TO_LINES = bytes.maketrans(b"\r\t,;", b"\n" * 4)
_WORD = re.compile(rb"[\x80-\xff][A-Za-z\x80-\xff]|[A-Za-z][\x80-\xff]")


class NotUtf8Error(UnreadableError):
    """The text needs `as_utf8` first."""


def check_utf8(name: str, text: bytes, line: int = 1) -> None:
    """Raises unless the text is UTF-8 without zero bytes, which in a table mean UTF-16 or no text at all."""
    try:
        if not text.isascii():
            text.decode()
        wrong = text.find(0)
    except UnicodeDecodeError as error:
        wrong = error.start
    if wrong >= 0:
        line += text.count(b"\n", 0, wrong)
        raise NotUtf8Error(
            f"{name} is not a table that Fitline can read: line {line} holds bytes that are not text. "
            "Save it as CSV, Parquet, xlsx or JSON, or name its encoding with --encoding."
        ).offering(*_COMMON[1:])


def as_utf8(blob: Blob, encoding: str, cleanup: ExitStack) -> Blob:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        problem = f"--encoding {quote(encoding)} is not a text encoding. Try utf-8, utf-16 or cp1252."
        raise InputError(problem).offering(*_COMMON) from None
    return spool(blob.name, _transcoded(blob, encoding), cleanup)


def detected_encoding(blob: Blob) -> str | None:
    import chardet

    found = chardet.detect(
        _sample(blob), include_encodings=_ENCODINGS, empty_input_encoding="cp1252", compat_names=False
    )
    return found["encoding"]


def _sample(blob: Blob) -> bytes:
    """Returns the first line and the words that are not ASCII, however late they come.

    Digits, repeats and lone signs such as £ say nothing about a language, and mislead the detector.
    """
    head = blob.read(0, _SAMPLE_BYTES)
    if b"\0" in head or head.startswith(codecs.BOM_UTF8):
        return head
    words: dict[bytes, None] = {}
    for block in blocks(blob):
        if not block.isascii():
            cells = dict.fromkeys(block.translate(_CELLS_TO_LINES).split(b"\n"))
            words |= {cell: None for cell in cells if not cell.isascii() and _WORD.search(cell)}
        if sum(map(len, words)) > _SAMPLE_BYTES:
            break
    return b" ".join([*head.splitlines()[:1], *words, b""]) if words else b""


def _transcoded(blob: Blob, encoding: str) -> Iterator[bytes]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for block in blocks(blob):
            text = decoder.decode(block).encode()
            line += text.count(b"\n")
            yield text
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise UnreadableError(
            f"{blob.name}, line {line}: this is not {encoding} text. Name the encoding with --encoding, "
            "or save the file as UTF-8."
        ).offering(*_COMMON) from None


def gunzipped(blob: Blob, cleanup: ExitStack) -> Blob:
    most = limits.MAX_HELD_BYTES
    if not isinstance(blob, MemoryBlob):
        most = min(max(most, limits.MAX_EXPANSION * blob.size), limits.MAX_FILE_BYTES)
    try:
        with gzip.open(io.BufferedReader(_Stream(blob), limits.MB)) as file:
            return spool(blob.name, iter(partial(file.read, limits.MB), b""), cleanup, most)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise UnreadableError(
            f"{blob.name} is a gzip file that is cut short or damaged. Copy or compress it again."
        ) from None


class _Stream(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob, self._position = blob, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        found = self._blob.read(self._position, self._position + len(buffer))
        buffer[: len(found)] = found
        self._position += len(found)
        return len(found)
