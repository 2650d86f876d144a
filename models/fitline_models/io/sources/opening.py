"""Opens any source as a table. A file's format is told by its first bytes, never by its name."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from fitline_models.core.errors import InputError, TooLargeError, UnreadableError
from fitline_models.core.literals.dates import check_format
from fitline_models.core.literals.numbers import Mark
from fitline_models.io.formats.columnar import open_arrow, open_parquet
from fitline_models.io.formats.cutting import text_start
from fitline_models.io.formats.decoding import NotUtf8Error, as_utf8, detected_encoding, gunzipped
from fitline_models.io.formats.delimited import head_of_delimited, open_delimited
from fitline_models.io.formats.frames import open_frame
from fitline_models.io.formats.json_records import open_json_lines, open_json_list
from fitline_models.io.sources.databases import open_query
from fitline_models.io.sources.joining import Partition, joined, with_partitions
from fitline_models.io.sources.source import Query, Source, Upload, blobs_of
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob
from fitline_models.io.tables.columns import unreadable_column
from fitline_models.io.tables.table import FileHead, Format, Table
from fitline_models.model.recipe import Recipe

_Read = TypeVar("_Read")

_SELF_NAMING = {"parquet": open_parquet, "arrow": open_arrow, "json": open_json_list, "jsonl": open_json_lines}
_JSON_LIST = re.compile(rb"\s*\[\s*[\[{\]]")
_JSON_LINES = re.compile(rb'\s*\{\s*["}]')
_COMMENTED_JSON = re.compile(rb'\s*(?:```|//|/\*|#)[^\n]*\n[\s\[]*\{\s*"')
_MARKUP = re.compile(rb"\s*(<(\?xml|!doctype|html|table)|%PDF-)", re.IGNORECASE)


@contextmanager
def open_table(sources: Sequence[Source], recipe: Recipe, expected: Sequence[str] = ()) -> Iterator[Table]:
    """Yields the rows of all `sources` as one table, whose pieces can be read until the context ends.

    `expected` are column names that tell the header from titles above it, and the right sheet from others.
    """
    if not sources:
        raise InputError("There is no data. Name a file, a folder or a glob.")
    if recipe.date_format:
        check_format(recipe.date_format)
    with ExitStack() as cleanup:
        opened: list[tuple[Table, Partition]] = []
        for source in sources:
            if isinstance(source, str | os.PathLike | Upload):
                encoding = recipe.encoding or (source.charset if isinstance(source, Upload) else None)
                for blob in blobs_of(source, cleanup):
                    table = _decoded(blob, encoding, cleanup, partial(_open, recipe=recipe, expected=expected))
                    opened.append((table, Partition.of(blob.name, blob.name if isinstance(source, Upload) else source)))
            else:
                table = open_query(source, cleanup) if isinstance(source, Query) else open_frame(source)
                opened.append((table, Partition()))
        table = joined(list(with_partitions(opened, expected)))
        for key, kind in table.unreadable.items():
            if header.count_expected([key], expected):
                raise unreadable_column(table.name, key, kind)
        yield replace(table, decimal=cast(Mark | None, recipe.decimal), date_format=recipe.date_format)


def file_head(upload: Upload, recipe: Recipe, expected: Sequence[str] = (), rows: int = 12) -> FileHead:
    """Returns what a person needs to choose the sheet and the header row. Neither has to be clear yet."""

    def look(blob: Blob, form: Format, encoding: str) -> FileHead:
        if form == "workbook":
            from fitline_models.io.formats.workbook import head_of_workbook

            return head_of_workbook(blob, recipe, expected, rows)
        return head_of_delimited(blob, recipe, expected, rows) if form == "text" else FileHead()

    with ExitStack() as cleanup:
        return _decoded(blobs_of(upload, cleanup)[0], recipe.encoding or upload.charset, cleanup, look)


def _open(blob: Blob, form: Format, encoding: str, recipe: Recipe, expected: Sequence[str]) -> Table:
    if form == "workbook":
        from fitline_models.io.formats.workbook import open_workbook  # Slow to import.

        return open_workbook(blob, recipe, expected)
    if form == "text":
        return replace(open_delimited(blob, recipe, expected), encoding=encoding)
    return _SELF_NAMING[form](blob)


def _decoded(blob: Blob, encoding: str | None, cleanup: ExitStack, read: Callable[[Blob, Format, str], _Read]) -> _Read:
    """Calls `read` with the blob unpacked, and in UTF-8 if it is text; with its format; and with its own encoding."""
    if blob.size > limits.MAX_FILE_BYTES:
        raise TooLargeError(f"{blob.name} is over the limit of {limits.size_text(limits.MAX_FILE_BYTES)}. Split it.")
    if (head := blob.read(0, limits.SIGNATURE_BYTES)).startswith(b"\x1f\x8b"):
        blob = gunzipped(blob, cleanup)
        head = blob.read(0, limits.SIGNATURE_BYTES)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t|_ ":
        return read(blob, "parquet", "utf-8")
    if head.startswith((b"\xff\xff\xff\xff", b"ARROW1\0\0")):
        return read(blob, "arrow", "utf-8")
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read(blob, "workbook", "utf-8")
    if encoding is None:
        with suppress(NotUtf8Error):
            return read(blob, _text_form(blob.name, head), "utf-8-sig" if text_start(head) else "utf-8")
    if encoding := encoding or detected_encoding(blob):
        blob = as_utf8(blob, encoding, cleanup)
    return read(blob, _text_form(blob.name, blob.read(0, limits.SIGNATURE_BYTES)), encoding or "utf-8")


def _text_form(file: str, head: bytes) -> Format:
    start = text_start(head)
    if _JSON_LIST.match(head, start):
        return "json"
    if _JSON_LINES.match(head, start):
        return "jsonl"
    if _COMMENTED_JSON.match(head, start):
        raise UnreadableError(f"{file} starts with a comment or a code fence, which JSON does not allow. Remove it.")
    if _MARKUP.match(head, start):
        raise UnreadableError(f"{file} is a web page or a document, not a table. Save it as CSV or xlsx.")
    return "text"
