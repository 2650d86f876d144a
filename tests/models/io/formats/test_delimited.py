import csv
import io
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline_models.core.errors import InputError, TooLargeError, UnreadableError
from fitline_models.io.tables import limits
from tests.support.opened import HOMES, HOMES_CSV, opened

FORMS = {
    "plain": (HOMES_CSV, [2, 3]),
    "semicolons": (HOMES_CSV.replace(",", ";"), [2, 3]),
    "tabs": (HOMES_CSV.replace(",", "\t"), [2, 3]),
    "bars": (HOMES_CSV.replace(",", "|"), [2, 3]),
    "crlf": (HOMES_CSV.replace("\n", "\r\n"), [2, 3]),
    "cr": (HOMES_CSV.replace("\n", "\r"), [2, 3]),
    "mixed line ends": ("area,city,price\r\n50,Oslo,100\r80.5,Rome,200\n", [2, 3]),
    "no last line end": (HOMES_CSV.strip(), [2, 3]),
    "byte-order mark": ("\ufeff" + HOMES_CSV, [2, 3]),
    "titles": ("Homes, by city; 2026\nprice\n\n" + HOMES_CSV, [5, 6]),
    "padded titles": ("price,,\nExported,today,\n,,\n" + HOMES_CSV, [5, 6]),
    "title with an open quote": ('"Homes\n' + HOMES_CSV, [3, 4]),
    "sep line": ("sep=:\n" + HOMES_CSV.replace(",", ":"), [3, 4]),
    "blank rows": ("\narea,city,price\n\n50,Oslo,100\n,,\n  \n,,,,,\n80.5,Rome,200\n\n", [4, 8]),
    "empty last columns": (HOMES_CSV.replace("\n", ",,\n"), [2, 3]),
    "delimiter after rows": ("area,city,price\n50,Oslo,100,\n80.5,Rome,200,\n", [2, 3]),
    "delimiter after header": (HOMES_CSV.replace("price", "price,"), [2, 3]),
    "all quoted": ('"area","city","price"\n"50","Oslo","100"\n"80.5","Rome","200"\n"","",""\n', [2, 3]),
    "spaces outside quotes": (' area , "city" ,price\n50, "Oslo",100\n80.5,"Rome" ,200\n', [2, 3]),
}


@pytest.mark.parametrize(("text", "lines"), FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_cells_and_its_true_lines(text, lines):
    found = opened(text)
    assert (found.columns, found.lines, found.short_lines) == (HOMES, lines, [])


def test_the_header_is_found_without_expected_names():
    assert opened("Homes\n\n" + HOMES_CSV, expected=()).columns == HOMES


def test_decimal_commas_do_not_pass_for_delimiters():
    found = opened("area, m2;price\n1,5;2,5\n3,5;4,5\n")
    assert found.columns == {"area, m2": ["1,5", "3,5"], "price": ["2,5", "4,5"]}
    assert found.table.delimiter == ";"


@pytest.mark.parametrize(("option", "mark"), [("tab", "\t"), ("\\t", "\t"), (" ", " "), ("^", "^")])
def test_the_delimiter_can_be_named(option, mark):
    assert opened(HOMES_CSV.replace(",", mark), delimiter=option).columns == HOMES


def test_quoted_line_breaks_count_as_lines():
    found = opened('"a\nnote",price\n"x,\r\n""y""",1\nz,2\n')
    assert (found.columns, found.lines) == ({"a\nnote": ['x,\r\n"y"', "z"], "price": [1, 2]}, [3, 5])


def test_stray_quotes_are_text():
    found = opened('name,price\n15" screen,1\n"a, b",2\n17",3\n"Best" buy,4\n')
    assert found.columns == {"name": ['15" screen', "a, b", '17"', '"Best" buy'], "price": [1, 2, 3, 4]}


def test_text_that_starts_like_a_compressed_stream_is_text():
    assert opened("term,price\nx^2,1\n").columns["term"] == ["x^2"]


@pytest.mark.parametrize("odd", ["NA", "inf", "nan", "1e999", "8GB"])
def test_only_the_column_that_needs_it_becomes_text(odd):
    found = opened("area,price\n" + "1.50,2\n" * 200 + f"{odd},3\n")
    assert found.columns == {"area": ["1.50"] * 200 + [odd], "price": [2] * 200 + [3]}


def test_cells_can_keep_their_spelling():
    assert opened("zip,price\n007,1.50\n", as_text=True).columns == {"zip": ["007"], "price": ["1.50"]}


def test_numbers_are_correctly_rounded():
    random = np.random.default_rng(0)
    texts = [f"{x:.22e}" for x in random.normal(size=2000) * 10.0 ** random.integers(-300, 300, 2000)]
    assert opened("price\n" + "\n".join(texts)).columns["price"] == list(map(float, texts))


def test_a_short_row_is_padded_and_reported():
    found = opened("area,price,note\n1,2,\n3,4\n5,6,x\n")
    assert (found.columns["note"], found.short_lines) == ([None, None, "x"], [3])


def test_an_unnamed_column_gets_a_key_of_its_own():
    table = opened(",column 1,price\n0,1,2\n").table
    assert (table.headers, table.keys) == (("", "column 1", "price"), ("column 1_2", "column 1", "price"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HOMES_CSV + "1,Rome, Italy,3\n", "homes.csv, line 4: this row has 4 cells, but the header names 3"),
        (HOMES_CSV + "1,2,3,\n", "line 4: this row has 4 cells"),
        ("area,price\n1,2,3\n4,5,6\n", "line 2: this row has 3 cells"),
        (HOMES_CSV + '1,"Rome,3\n4,Oslo,5\n', "line 4: a quote opens a cell and is never closed"),
        (HOMES_CSV + '1,"Rome,3\n4,"Oslo",5\n', "line 4: a quote opens a cell and is never closed"),
        (HOMES_CSV + "1,Ro", "line 4: the file ends after 2 of this row's 3 cells"),
        ("Title\narea,price, area\n1,2,3\n", 'line 2: columns 1 and 3 are both "area"'),
        ("1,1\n3,4\n", "line 1: there are numbers where the column names should be"),
        ("\n,,\n", "homes.csv is empty"),
        (b"", "homes.csv is empty"),
        (HOMES_CSV + "1,Ro\0me,3\n", "line 4 holds bytes that are not text"),
        ("<!DOCTYPE html>\n<p>Sign in", "is a web page"),
    ],
)
def test_a_broken_file_is_refused_at_its_line(text, message):
    with pytest.raises(InputError, match=message):
        opened(text)


def test_a_binary_file_is_refused():
    with pytest.raises(UnreadableError, match="is not a table"):
        opened(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + np.random.default_rng(0).bytes(5000))


def test_a_bad_delimiter_is_refused():
    with pytest.raises(InputError, match="--delimiter"):
        opened(HOMES_CSV, delimiter="::")


def test_limits_on_columns_cells_and_rows():
    with pytest.raises(TooLargeError, match="the limit of 10,000 columns"):
        opened(",".join(f"c{n}" for n in range(limits.MAX_COLUMNS + 1)) + "\n")
    with pytest.raises(TooLargeError, match='line 4, column "city": the cell is longer'):
        opened(HOMES_CSV + f"1,{'x' * (limits.MAX_CELL_BYTES + 1)},2\n")
    with patch.object(limits, "PIECE_BYTES", 100), pytest.raises(TooLargeError, match="line 4: this row is over"):
        opened(HOMES_CSV + '1,"Rome,3\n' + "4,Oslo,5\n" * 50)


def test_clean_numbers_are_parsed_once():
    with patch.object(pl, "read_csv", wraps=pl.read_csv) as parse:
        opened("area,price\n" + "1.5,2\n" * 500)
    assert [set(call.kwargs["schema"].values()) for call in parse.call_args_list] == [{pl.Float64}]


_CELL = st.text('ab ,;"\n\ré', max_size=5)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(_CELL, st.sampled_from(['15"', 'a"b"c', "x"])), max_size=12),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    piece_bytes=st.integers(32, 90),
)
def test_pieces_of_any_size_give_what_the_csv_module_reads(rows, ending, piece_bytes):
    spelt = ['"{}",{},1'.format(cell.replace('"', '""'), stray) for cell, stray in rows]
    text = ending.join(["note,size,price", *spelt, ""])
    reader = csv.reader(io.StringIO(text, newline=""))
    ends, cells = zip(*((reader.line_num, row) for row in reader), strict=True)
    with patch.object(limits, "PIECE_BYTES", piece_bytes):
        found = opened(text, as_text=True)
    assert [[cell or "" for cell in row] for row in zip(*found.columns.values(), strict=True)] == list(cells[1:])
    assert found.lines == [end + 1 for end in ends[:-1]]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text('1a ,;"\n\r\ufeff', max_size=25), st.sampled_from(["", "a,price\n", "price\n"]))
def test_any_text_is_read_or_refused_clearly(text, start):
    try:
        found = opened((start + text).encode())
    except InputError as error:
        assert str(error).startswith("homes.csv")  # noqa: PT017 - Either outcome is right.
    else:
        assert {len(column) for column in found.columns.values()} == {len(found.lines)}


def test_a_line_break_inside_quotes_never_ends_a_piece(tmp_path):
    notes = ["x\n" * (row % 40) + "é" for row in range(200)]
    (path := tmp_path / "notes.csv").write_bytes(("note,price\n" + "".join(f'"{n}",1\n' for n in notes)).encode())
    with patch.object(limits, "PIECE_BYTES", 1000), patch("fitline_models.io.formats.cutting._PEEK_BYTES", 50):
        found = opened(path)
    assert len(found.table.pieces) > 1
    assert found.columns["note"] == notes
    assert np.diff(found.lines).tolist() == [1 + note.count("\n") for note in notes[:-1]]


def test_blank_lines_under_a_wide_header_cannot_fill_the_memory():
    names = ",".join(f"c{each}" for each in range(2000))
    with pytest.raises(TooLargeError, match="lines 2 to 20002 are blank or have fewer cells"):
        opened(f"{names},price\n" + "1," * 2000 + "1\n" + "\n" * 20_000)
