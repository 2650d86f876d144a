"""Reads spreadsheet workbooks. A cell gives its stored value, so 5% is 0.05 and an error such as #N/A is empty."""

import io
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from typing import IO, Any
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fitline_models.core.errors import InputError, Remedy, TooLargeError, UnreadableError
from fitline_models.core.literals.numbers import EXACT_INTEGERS
from fitline_models.core.text import Names, quote, quoted
from fitline_models.io.formats.frames import batched, typed_piece
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob, read_whole
from fitline_models.io.tables.columns import column_of, to_text
from fitline_models.io.tables.table import Cells, FileHead, Table
from fitline_models.model.recipe import Recipe

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*+>')
# A cell with a formula: its column, its row, its other attributes, and its saved result if it has one.
_FORMULA_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"([^<>]*+)><f[^<]*+(?:</f>)?(?:<v>([^<]*+)</v>|<v ?/>)?</c>')
_READ_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, pl.exceptions.PanicException)

_Merges = list[tuple[tuple[int, int], tuple[int, int]]]  # The row and column of each range's first and last cell.


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    merges: _Merges
    top: dict[int, list[str]]  # The first rows that are not blank, by number.
    header_row: int

    @property
    def names(self) -> list[str]:
        return self.top.get(self.header_row, [])


def open_workbook(blob: Blob, recipe: Recipe, expected: Sequence[str]) -> Table:
    with _opened(blob) as (book, merges, content):
        best, most, tied = None, -1, list[str]()
        for sheet in _sheets(blob.name, book, merges, recipe, expected):
            if (count := header.count_expected(sheet.names, expected)) > most:
                best, most, tied = sheet, count, []
            tied += [sheet.cells.name] * (count == most)
        several = len(book.sheet_names) > 1
        uncalculated = best and _uncalculated(content, best)
    if best is None:
        raise header.empty(blob.name)
    if len(tied) > 1:
        problem = "could each be the table" if most or not expected else f"do not have {quoted(expected, 3)}"
        message = f"{blob.name}: the sheets {quoted(tied)} {problem}. Choose one with --sheet."
        raise InputError(message).offering(*(Remedy("sheet", each) for each in tied))
    file = f"{blob.name}, sheet {quote(best.cells.name)}" if several else blob.name
    if uncalculated:
        raise InputError(
            f"{file}, cell {uncalculated}: the formula was never calculated, so the file does not hold its result. "
            "Recalculate and save the workbook in a spreadsheet program, or write values in place of formulas."
        )
    if not best.names:
        raise header.no_such_row(file, "row", best.header_row)
    if recipe.header_row is None:
        header.check_header(f"{file}, row {best.header_row}", best.names, expected)
    return _table(file, best)


def head_of_workbook(blob: Blob, recipe: Recipe, expected: Sequence[str], count: int) -> FileHead:
    """Shows the sheet that was named, or else the one with the most expected names, and then the most cells."""

    def ranked(sheet: _Sheet) -> tuple[tuple[int, int], FileHead]:
        rows = tuple((number, tuple(cells)) for number, cells in islice(sheet.top.items(), count))
        rank = header.count_expected(sheet.names, expected), sheet.cells.height * sheet.cells.width
        return rank, FileHead(rows, sheet.header_row, sheet=sheet.cells.name)

    with _opened(blob) as (book, merges, _):
        visible = list(map(ranked, _sheets(blob.name, book, merges, replace(recipe, sheet=None), expected)))
        shown = list(map(ranked, _sheets(blob.name, book, merges, recipe, expected))) if recipe.sheet else visible
    if not shown:
        raise header.empty(blob.name)
    sheets = tuple(each.sheet for _, each in visible if each.sheet)
    return replace(max(shown, key=itemgetter(0))[1], sheets=sheets)


@contextmanager
def _opened(blob: Blob) -> Iterator[tuple[CalamineWorkbook, Mapping[str, _Merges], bytes]]:
    """Yields the workbook, each .ods sheet's merged cells (which calamine cannot find), and the file's bytes."""
    content = read_whole(blob)
    try:
        merges = _inspect_archive(blob.name, content) if content.startswith(b"PK") else {}
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            yield book, merges, content
    except _READ_ERRORS:
        raise UnreadableError(
            f"{blob.name} cannot be read as a workbook. If it is a zip archive, unpack it. "
            "If it has a password, remove that. Otherwise save it again."
        ) from None


def _inspect_archive(file: str, content: bytes) -> Mapping[str, _Merges]:
    """Checks the size of each sheet, which calamine lays out as a full grid. Returns an .ods file's merged cells."""
    merges: Mapping[str, _Merges] = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(each.file_size for each in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            most = limits.size_text(limits.MAX_WORKBOOK_BYTES)
            raise TooLargeError(f"{file} unpacks to more than the limit of {most}. Save the sheet as CSV.")
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as stream:
                merges = _OdsScanner(file).read(stream)
        for member in archive.infolist():
            rows, letters = 0, b""
            for chunk in xml_chunks(archive, member):
                if "worksheets/" in member.filename and (found := _FILLED_CELL.findall(chunk)):
                    rows = max(rows, *(int(row) for _, row in found))
                    letters = max({letters, *(each for each, _ in found)}, key=lambda each: (len(each), each))
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            limits.check_held_cells(f"{file}, up to cell {letters.decode()}{rows},", rows * columns)
    return merges


def xml_chunks(archive: zipfile.ZipFile, member: str | zipfile.ZipInfo) -> Iterator[bytes]:
    """Yields a part of a workbook in chunks. They overlap by more than a formula's length, so none is cut in two."""
    with archive.open(member) as stream:
        chunk = b""
        while more := stream.read(limits.MB):
            yield (chunk := chunk[-(2**15) :] + more)


def _uncalculated(content: bytes, sheet: _Sheet) -> str | None:
    """Names a cell of an xlsx table whose formula has no result, as libraries write them, since they calculate nothing.

    Some save no value. Others save 0 for every formula, and mark the workbook to be calculated when it is opened.
    """
    of_another_format = suppress(LookupError, ValueError, zipfile.BadZipFile, ElementTree.ParseError)
    with of_another_format, zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = (archive.open(f"xl/{name}") for name in ("workbook.xml", "_rels/workbook.xml.rels"))
        book, links = (ElementTree.fromstring(each.read(limits.PIECE_BYTES)) for each in parts)
        link = {each.get("name"): each.attrib.values() for each in book.iterfind(".//{*}sheet")}[sheet.cells.name]
        part = "".join(each.attrib["Target"] for each in links if each.get("Id") in link)
        zeros: dict[bytes, bytes] = {}  # Each column's first formula, until one has another result than 0.
        for chunk in xml_chunks(archive, posixpath.join("xl", part).lstrip("/")):
            for column, row, attributes, value in _FORMULA_CELL.findall(chunk):
                if int(row) >= sheet.header_row:
                    if not value and b't="str"' not in attributes:
                        return str((column + row).decode())
                    zeros[column] = zeros.get(column, column + row) if value == b"0" else b""
        if any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")):
            return next((cell.decode() for cell in zeros.values() if cell), None)
    return None


class _OdsScanner:
    """Walks the cells of an .ods file, in which one element may stand for many rows or columns."""

    def __init__(self, file: str) -> None:
        self._file, self._merges = file, dict[str, _Merges]()
        self._sheet, self._before = "", 0  # The cells of earlier sheets count too, as calamine loads them all.
        self._top = self._bottom = self._column = self._height = self._width = 0

    def read(self, stream: IO[bytes]) -> dict[str, _Merges]:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        try:
            parser.ParseFile(stream)
        except (expat.ExpatError, ValueError) as error:
            if isinstance(error, TooLargeError):
                raise
            raise EOFError from error
        return self._merges

    def _start(self, tag: str, given: dict[str, str]) -> None:
        def count(what: str) -> int:
            return max(1, int(given.get(f"table:number-{what}", 1)))

        if tag == "table:table":
            self._sheet, self._before = given.get("table:name", ""), self._before + self._height * self._width
            self._merges[self._sheet], self._bottom, self._height, self._width = [], 0, 0, 0
        elif tag == "table:table-row":
            self._top, self._bottom, self._column = self._bottom, self._bottom + count("rows-repeated"), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            left, self._column = self._column, self._column + count("columns-repeated")
            if any(name.startswith(("office:", "table:formula")) for name in given):
                self._height, self._width = self._bottom, max(self._width, self._column)
                limits.check_held_cells(self._file, self._before + self._height * self._width)
            if (rows := count("rows-spanned")) > 1:
                self._merges.setdefault(self._sheet, []).append(((self._top, left), (self._top + rows - 1, left)))


def _sheets(
    file: str, book: CalamineWorkbook, known: Mapping[str, _Merges], recipe: Recipe, expected: Sequence[str]
) -> Iterator[_Sheet]:
    """Returns the sheet that was named, or else the visible ones, unless they are empty."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if recipe.sheet is not None:
        if not (named := Names(each.name for each in sheets).matching(recipe.sheet)):
            message = f"{file} has no sheet {quote(recipe.sheet)}. Pass --sheet with one of {quoted(book.sheet_names)}."
            raise InputError(message).offering(*(Remedy("sheet", each) for each in names))
        names = named
    for name in names:
        cells = book.get_sheet_by_name(name, load_merged_cells=not known)
        merges = known.get(name, []) if known else cells.merged_cell_ranges or []
        first = islice(_rows(cells, merges), header.SAMPLE_ROWS + (recipe.header_row or 0))
        if top := {number: list(map(to_text, row)) for number, row in first}:
            yield _Sheet(
                cells, merges, top, recipe.header_row or list(top)[header.find_header(list(top.values()), expected)]
            )


def _rows(sheet: CalamineSheet, ranges: _Merges) -> Iterator[tuple[int, Sequence[object]]]:
    """Yields the rows that are not blank, with their numbers. A merged cell's value fills the rows below it."""
    if sheet.end is None:
        return
    merges = defaultdict(list)
    for (top, column), (bottom, _) in ranges:
        merges[top].append((column - sheet.end[1] - 1, bottom))  # Rows are whole at their right end only.
    filling: dict[int, tuple[int, Any]] = {}
    for index, row in enumerate(sheet.iter_rows()):
        if any(not isinstance(cell, str) or cell.strip() for cell in row):
            filling = {place: each for place, each in filling.items() if index <= each[0]}
            for place, (_, value) in filling.items():
                row[place] = value
            filling |= {place: (end, row[place]) for place, end in merges.get(index, ()) if -len(row) <= place < 0}
            yield index + 1, row


def _table(file: str, sheet: _Sheet) -> Table:
    headers, keys = header.name_columns(f"{file}, row {sheet.header_row}", sheet.names)
    body = (each for each in _rows(sheet.cells, sheet.merges) if each[0] > sheet.header_row)
    pieces, filled = [], set[str]()
    for batch in batched(body, len(keys)):
        values = {key: [None if row[at] == "" else row[at] for _, row in batch] for at, key in enumerate(keys)}
        frame = pl.DataFrame([_column(cells).alias(key) for key, cells in values.items()])
        mixed = {key: cells for key, cells in values.items() if len(set(map(type, cells)) - {type(None)}) > 1}
        lines = np.array([number for number, _ in batch], np.int64)
        pieces.append(typed_piece(file, "row", Cells(frame, lines, mixed=mixed)))
        filled.update(column.name for column in frame if column.count())
    used = {key: name for name, key in zip(headers, keys, strict=True) if name or key in filled}
    index = header.saved_index(headers, keys, [row for number, row in sheet.top.items() if number > sheet.header_row])
    headers, keys = tuple(used.values()), tuple(used)
    return Table(file, headers, keys, tuple(pieces), index=index, format="workbook", sheet=sheet.cells.name)


def _column(values: list[object]) -> pl.Series:
    column = column_of(values)
    # A workbook has no integers, but 3 should not come back as 3.0.
    if column.dtype == pl.Float64 and ((column == column.round()) & (column.abs() < EXACT_INTEGERS)).all():
        return column.cast(pl.Int64)
    return column
