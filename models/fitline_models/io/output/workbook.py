"""Writes an xlsx workbook. Text is stored as text, so no cell is a formula and none needs an apostrophe."""

import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from fitline_models.core.errors import InputError, TooLargeError
from fitline_models.core.literals.numbers import EXACT_DIGITS, plain_pattern
from fitline_models.core.text import listing, quote
from fitline_models.io.formats.workbook import xml_chunks
from fitline_models.io.output.form import Form
from fitline_models.io.tables.header import SAMPLE_ROWS, find_header

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767  # Of a sheet, and of a cell.
_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
_FIRST_YEAR = 1901  # Spreadsheets disagree about the days of 1900, and have none before.
_MIN_WIDTH, _MAX_WIDTH = 12, 40  # Of a column, in characters.
_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\]{1,31}(?<!')")  # What xlsx allows.
# The signs in a workbook's XML of what a table of values cannot hold.
_BEYOND_A_TABLE = {
    "formulas": rb'<(\w+:)?f[ >/]| t="e"',
    "charts, pictures or comments": rb"<(\w+:)?(drawing|legacyDrawing) ",
    "links, names or rules": rb"<(\w+:)?(hyperlink|definedName|dataValidation|tablePart|pivotCache|autoFilter) ",
    "formatting": rb'<(\w+:)?(mergeCell|conditionalFormatting) |patternType="solid"| hidden="(1|true)"'
    rb'|<(\w+:)?xf [^>]*numFmtId="([1-9]|1[0-3]|3[7-9]|4[0-4])"|formatCode="[^"]*[#0]',
}


def within_a_sheet(frames: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
    """Passes the frames on, and raises as soon as they exceed what a sheet or a cell holds."""
    rows = 1
    for frame in frames:
        rows += len(frame)
        if rows > MAX_ROWS or frame.width > MAX_COLUMNS:
            raise _too_large(f"A sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} cells")
        for column in frame.get_columns():
            if column.dtype == pl.String and (_utf16_lengths(column.alias("")) > MAX_CHARACTERS).any():
                raise _too_large(
                    f"{quote(column.name)} is too long: a sheet's cell holds {MAX_CHARACTERS:,} characters"
                )
        yield frame


def _utf16_lengths(text: pl.Series) -> pl.Series:
    """Measures text as a sheet does, in UTF-16 units, so that an emoji counts twice."""
    return text.str.len_chars() + text.str.count_matches("[\U00010000-\U0010ffff]")


def refuse_to_replace(path: Path) -> None:
    """Raises if `path` is a workbook that holds more than one plain table, which is all that Fitline writes."""
    losses: list[str] = []
    with suppress(OSError, zipfile.BadZipFile, zlib.error, CalamineError), zipfile.ZipFile(path) as archive:
        for name in filter(re.compile(r"xl/(worksheets/[^/]+|styles|workbook)\.xml").fullmatch, archive.namelist()):
            for chunk in xml_chunks(archive, name):
                losses += [what for what, sign in _BEYOND_A_TABLE.items() if re.search(sign, chunk)]
        with CalamineWorkbook.from_path(path) as book:
            if len(book.sheet_names) > 1:
                losses.insert(0, "other sheets")
            elif not losses:
                top = book.get_sheet_by_index(0, load_merged_cells=False).to_python(nrows=SAMPLE_ROWS)
                rows = [list(map(str, row)) for row in top if any(row)]
                losses += ["titles"] if rows and find_header(rows, ()) else []
    if losses:
        lost = listing(list(dict.fromkeys(losses)))
        raise InputError(f"Replacing {path} would lose its {lost}. Choose another --output.")


def _too_large(limit: str) -> TooLargeError:
    return TooLargeError(f"{limit}. Write .csv or .parquet instead.")


def write_workbook(
    frames: Iterable[pl.DataFrame], path: Path, form: Form, unnamed: Collection[str], numbers: Collection[str]
) -> None:
    """Writes one sheet. In the columns `numbers`, one cell of text does not make text of the others."""
    import xlsxwriter  # type: ignore[import-untyped]

    mark = form.decimal or "."
    is_numeral = re.compile(plain_pattern(mark)).fullmatch
    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
        sheet, line = book.add_worksheet(form.sheet if _SHEET_NAME.fullmatch(form.sheet or "") else None), 0
        formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _FORMATS.items()}
        for frame in frames:
            if line == 0:
                _write_header(sheet, frame, unnamed, book.add_format({"bold": True}))
            mixed = [name in numbers and kind == pl.String for name, kind in frame.schema.items()]
            for line, row in enumerate(frame.iter_rows(), line + 1):  # noqa: B020
                for place, value in enumerate(row):
                    is_number = mixed[place] and value and is_numeral(value)
                    _write_cell(sheet, line, place, Decimal(value.replace(mark, ".")) if is_number else value, formats)


def _write_header(sheet: Any, frame: pl.DataFrame, unnamed: Collection[str], style: Any) -> None:
    sheet.freeze_panes(1, 0)
    for place, (name, kind) in enumerate(frame.schema.items()):
        least = len(_FORMATS[datetime]) if kind == pl.Datetime else _MIN_WIDTH  # A date that does not fit shows as ###.
        sheet.set_column(place, place, min(max(len(name), least) + 2, _MAX_WIDTH))
        if name not in unnamed:
            _write_text(sheet, 0, place, name, style)


def _write_cell(sheet: Any, line: int, place: int, value: Any, formats: dict[type, Any]) -> None:
    kind = type(value)
    if value is None:
        return
    if kind is bool:
        sheet.write_boolean(line, place, value)
    elif (kind is float and math.isfinite(value)) or (kind in (int, Decimal) and _fits_a_double(value)):
        sheet.write_number(line, place, value)
    elif kind in formats and getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR and not getattr(value, "tzinfo", None):
        sheet.write_datetime(line, place, value, formats[kind])
    else:
        _write_text(sheet, line, place, str(value))


def _fits_a_double(number: int | Decimal) -> bool:
    return abs(number) < 10**EXACT_DIGITS and Decimal(f"{float(number):.{EXACT_DIGITS}g}") == number


def _write_text(sheet: Any, line: int, place: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this into the sheet as markup.
        sheet.write_rich_string(line, place, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(line, place, text, *style)
