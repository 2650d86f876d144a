"""Spreadsheet workbooks. A cell gives its stored value, so 5% is 0.05 and an error such as #N/A is empty."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fitline_models.errors import InputError, TooLargeError, UnreadableError
from fitline_models.tables import header, limits
from fitline_models.tables.blobs import Blob
from fitline_models.tables.columns import column_of, spelt
from fitline_models.tables.table import Table
from fitline_models.tables.typed.frames import FramePiece
from fitline_models.text import fold, quote, quoted

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*+>')
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    names: list[str]
    header_row: int


def open_workbook(blob: Blob, sheet: str | None, expected: Sequence[str]) -> Table:
    limits.check_held_bytes(blob.name, blob.size)
    content = blob.read(0, blob.size)
    try:
        if content.startswith(b"PK"):
            _check_size(blob.name, content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            chosen = _choose(blob.name, book, sheet, expected)
            several = len(book.sheet_names) > 1
    except _DAMAGE:
        raise UnreadableError(
            f"{blob.name} cannot be read as a workbook. If it is a zip archive, unpack it. "
            "If it has a password, remove that. Otherwise save it again."
        ) from None
    return _table(f"{blob.name}, sheet {quote(chosen.cells.name)}" if several else blob.name, chosen, expected)


def _check_size(file: str, content: bytes) -> None:
    """Calamine lays a sheet out as a full grid, so one far cell can ask for more memory than there is."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(each.file_size for each in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            most = limits.size_text(limits.MAX_WORKBOOK_BYTES)
            raise TooLargeError(f"{file} unpacks to more than the limit of {most}. Save the sheet as CSV.")
        for member in archive.infolist():
            rows, letters, tail = 0, b"", b""
            with archive.open(member) as stream:
                while chunk := stream.read(limits.MB):
                    if "worksheets/" in member.filename and (found := _FILLED_CELL.findall(tail + chunk)):
                        rows = max(rows, *(int(row) for _, row in found))
                        letters = max({letters, *(each for each, _ in found)}, key=lambda each: (len(each), each))
                    tail = chunk[-200:]
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            limits.check_held_cells(f"{file}, up to cell {letters.decode()}{rows},", rows * columns)


def _choose(file: str, book: CalamineWorkbook, name: str | None, expected: Sequence[str]) -> _Sheet:
    """The sheet that was named, or the only visible one with the expected columns."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is None:
        names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    elif not (names := [each.name for each in sheets if fold(each.name) == fold(name)]):
        raise InputError(f"{file} has no sheet {quote(name)}. Pass --sheet with one of {quoted(book.sheet_names)}.")
    best, most, tied = None, -1, list[str]()
    for each in names:
        if sheet := _with_header(book.get_sheet_by_name(each, load_merged_cells=False), expected):
            count = header.matches(sheet.names, expected)
            if count > most:
                best, most, tied = sheet, count, []
            tied += [each] * (count == most)
    if best is None:
        raise header.empty(file)
    if len(tied) > 1:
        problem = "could each be the table" if most or not expected else f"do not have {quoted(expected, 3)}"
        raise InputError(f"{file}: the sheets {quoted(tied)} {problem}. Choose one with --sheet.")
    return best


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, Sequence[object]]]:
    """The rows that are not blank, with their numbers."""
    for number, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        if any(not isinstance(cell, str) or cell.strip() for cell in row):
            yield number, row


def _with_header(sheet: CalamineSheet, expected: Sequence[str]) -> _Sheet | None:
    if not (first := list(islice(_rows(sheet), header.SAMPLE_ROWS))):
        return None
    texts = [list(map(spelt, row)) for _, row in first]
    index = header.find_header(texts, expected)
    return _Sheet(sheet, texts[index], first[index][0])


def _table(file: str, sheet: _Sheet, expected: Sequence[str]) -> Table:
    place = f"{file}, row {sheet.header_row}"
    header.check_header(place, sheet.names, expected)
    headers, keys = header.name_columns(place, sheet.names)
    body = (each for each in _rows(sheet.cells) if each[0] > sheet.header_row)
    batches = iter(lambda: list(islice(body, max(1, limits.PIECE_CELLS // len(keys)))), [])
    pieces = []
    for batch in chain([next(batches, [])], batches):
        columns = [_column([row[index] for _, row in batch]).alias(key) for index, key in enumerate(keys)]
        pieces.append(FramePiece(file, pl.DataFrame(columns), np.array([number for number, _ in batch], np.int64)))
    used = [
        (name, key)
        for name, key in zip(headers, keys, strict=True)
        if name or any(piece.frame[key].count() for piece in pieces)
    ]
    return Table(file, tuple(name for name, _ in used), tuple(key for _, key in used), tuple(pieces))


def _column(values: list[object]) -> pl.Series:
    column = column_of([None if each == "" else each for each in values])
    # A workbook has no integers, but 3 should not come back as 3.0.
    if column.dtype == pl.Float64 and ((column == column.round()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return column
