import io
import zipfile
from datetime import date, datetime, time, timedelta
from unittest.mock import patch

import pytest
import xlsxwriter
import xlwt

from fitline_models.core.errors import InputError, TooLargeError, UnreadableError
from fitline_models.io.tables import limits
from tests.support.opened import HOMES, opened
from tests.support.workbooks import book_of

ROWS = [list(HOMES), *map(list, zip(*HOMES.values(), strict=True))]


def saved(book):
    book.save(out := io.BytesIO())
    return out.getvalue()


def test_a_table_away_from_the_corner_keeps_its_row_numbers():
    header, first, second = ([None, None, *row] for row in ROWS)
    found = opened(saved(book_of(Homes=[[], [], [None, "Homes"], [], header, first, [], second])))
    assert (found.columns, found.lines) == (HOMES, [6, 8])


def with_formulas(*results):
    """Returns a workbook as XlsxWriter saves it. A formula that is given no result holds 0."""
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        book.add_worksheet("Notes").write("A1", "=TODAY()")
        sheet = book.add_worksheet("Homes")
        sheet.write_formula("A1", "=TODAY()")
        sheet.write_row("A2", ["area", "price"])
        for row, result in enumerate(results, 2):
            sheet.write(row, 0, 40 * row)
            sheet.write_formula(row, 1, f"=A{row + 1}*2", None, *([] if result is None else [result]))
    return out.getvalue()


def rewritten(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(old, new))
    return out.getvalue()


def test_a_formula_that_was_never_calculated_is_an_error():
    with pytest.raises(InputError, match="cell B3: the formula was never calculated"):
        opened(saved(book_of(Homes=[["area", "price"], [80, 1], [90, "=A3*2"]])))
    with pytest.raises(InputError, match='sheet "Homes", cell B3: the formula was never calculated'):
        opened(with_formulas(None, None), sheet="Homes", header_row=2)


def test_saved_results_are_read_whatever_formulas_lie_outside_the_table():
    def prices(content):
        return opened(content, sheet="Homes", header_row=2).columns["price"]

    assert prices(with_formulas(0, 240)) == [0, 240]
    assert prices(rewritten(with_formulas(0, 0), b' fullCalcOnLoad="1"', b"")) == [0, 0]  # As a spreadsheet saves it.
    assert prices(rewritten(with_formulas("gone", 240), b"gone", b"")) == [None, 240]


def test_xls():
    sheet = (book := xlwt.Workbook()).add_sheet("Homes")
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    assert opened(saved(book)).columns == HOMES


def ods_of(*rows):
    table = f'<table:table table:name="Homes">{"".join(rows)}</table:table>'
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")
    return out.getvalue()


def ods_row(*cells, repeated=1):
    def cell(value):
        if value is None:
            return "<table:covered-table-cell/>"
        if isinstance(value, str):
            spanned = f'table:number-rows-spanned="{1 + (value == "Oslo")}"'
            return f'<table:table-cell office:value-type="string" {spanned}><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    return f'<table:table-row table:number-rows-repeated="{repeated}">{"".join(map(cell, cells))}</table:table-row>'


def test_ods_with_merged_and_repeated_cells():
    rows = [ods_row(None, repeated=2), ods_row(None, "city", "price"), ods_row(None, "Oslo", 1), ods_row(None, None, 2)]
    found = opened(ods_of(*rows, ods_row(None, "Rome", 3, repeated=2), ods_row(*[None] * 99, repeated=10**6)))
    assert (found.columns, found.lines) == ({"city": ["Oslo"] * 2 + ["Rome"] * 2, "price": [1, 2, 3, 3]}, [4, 5, 6, 7])
    with pytest.raises(TooLargeError):
        opened(ods_of(*rows, ods_row(*range(30), repeated=10**6)))


def test_cells_give_their_stored_values():
    book = book_of(
        Homes=[
            ["share", "day", "moment", "mixed", 2026, "price"],
            [0.05, date(2026, 1, 2), date(2026, 1, 2), 1.23456789012e-7, True, "#DIV/0!"],
            [0.125, None, datetime(2026, 1, 3, 12), "n/a", False, 3],
        ]
    )
    book["Homes"]["A2"].number_format = "0%"
    assert opened(saved(book)).columns == {
        "share": [0.05, 0.125],
        "day": [date(2026, 1, 2), None],
        "moment": [datetime(2026, 1, 2), datetime(2026, 1, 3, 12)],
        "mixed": ["1.23456789012e-07", "n/a"],
        "2026": [True, False],
        "price": [None, 3],
    }


def test_the_visible_sheet_with_the_expected_columns_is_chosen():
    book = book_of(Notes=[["Read me"]], Empty=[], Old=ROWS[:2], Homes=ROWS)
    book["Old"].sheet_state = "hidden"
    found = opened(saved(book))
    assert (found.columns, found.table.name) == (HOMES, 'homes.csv, sheet "Homes"')


def test_two_fitting_sheets_need_the_option():
    content = saved(book_of(Old=ROWS[:2], New=ROWS))
    with pytest.raises(InputError, match=r'"Old" and "New" could each be the table. Choose one with --sheet'):
        opened(content)
    with pytest.raises(InputError, match='no sheet "Newer"'):
        opened(content, sheet="Newer")
    assert opened(content, sheet="new").columns == HOMES


def test_a_truncated_workbook_is_refused():
    with pytest.raises(UnreadableError, match="cannot be read as a workbook"):
        opened(saved(book_of(Homes=ROWS))[:-100])


def test_size_is_checked_before_loading():
    book = book_of(Homes=ROWS)
    with patch.object(limits, "MAX_WORKBOOK_BYTES", 1000), pytest.raises(TooLargeError, match="unpacks"):
        opened(saved(book))
    book["Homes"]["XFD1048576"] = "stray"
    with pytest.raises(TooLargeError, match="XFD1048576"):
        opened(saved(book))


def test_names_that_polars_takes_for_patterns():
    rows = [["^a$", "*", "price"], [1, 2.5, 3], [4, None, 6]]
    assert opened(saved(book_of(Homes=rows))).columns == {"^a$": [1, 4], "*": [2.5, None], "price": [3, 6]}


def test_a_merged_cell_fills_its_rows():
    rows = [["city", "size", None, "price"], [None, "area", "rooms", None], ["Oslo", 50, 2, 1], [None, 60, None, 2]]
    book = book_of(Homes=[[None, *row] for row in [[], *rows, [None, 70, 3, 3]]])
    for cells in ("B2:B3", "C2:D2", "E2:E3", "B4:B5"):
        book["Homes"].merge_cells(cells)
    expected = {"city": ["Oslo", "Oslo", None], "area": [50, 60, 70], "rooms": [2, None, 3], "price": [1, 2, 3]}
    assert opened(saved(book)).columns == expected


def test_durations_and_times_of_day_are_hours():
    rows = [["worked", "start", "price"], [timedelta(hours=29.5), time(10, 30), 1], [time(0, 45), time(6), 2]]
    content = saved(book_of(Homes=rows))
    assert opened(content).columns == {"worked": [29.5, 0.75], "start": [10.5, 6], "price": [1, 2]}
    assert opened(content, as_text=True).columns["start"] == ["10:30:00", "06:00:00"]
