"""A column is read as its cells would be, one at a time."""

import random
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from fitline_models.core.literals.spelling import Spelling
from fitline_models.io.cells.dictionary import encode
from fitline_models.io.cells.evidence import gather
from fitline_models.io.cells.parsing import read_labels, read_quantities
from fitline_models.io.formats.frames import typed_piece
from fitline_models.io.tables.table import Cells, Places
from fitline_models.model.terms.features import Column

NUMBER_PARTS = [
    ["", "", "", " ", "-", "+", "−", "(", "$", "-$", "$(", "€ ", "%", "x", "□", "\t", "Rs"],
    ["0", "1", "12", "007", "999", "1234", "", "inf", "NA", "nan", "9007199254740993", "0x1", "١"],
    ["", "", "", ",234", ".234", " 234", "'234", ",234,567", ".234.567", ",23", "_0"],
    ["", "", ".", ".5", ",5", ".1", ",000", ".30000000000000004"],
    ["", "", "", "", "e3", "E-2", "e−2", "e999", "e", "d2", "f"],
    ["", "", "", " ", ")", "%", " %", "kg", " KG", "-", " €", "\n"],
]
DATE_PARTS = [
    ["", "", "", "", " ", "Mon, "],
    [
        "2024-02-29", "2023-02-29", "1969-12-31", "0001-01-01", "9999-12-31", "01/02/2024", "13/02/24",
        "2.13.2024", "5 Jan 2024", "May 5, 24", "2024-Feb-03", "5 MAYIS 2024", "2024-05", "5/2024", "NA",
        "2024년 1월 5일", "2024. 1. 5.", "1. 5. 2024", "Dec 2024", "Dec-24", "2024 Dec", "2024M12", "2024-Q4",
        "Q4 2024", "4Q24", "12-2024",
    ],
    ["", "", "T10:20:30", " 23:59:59.999999", "T10:20:30.1234567", " 24:00:00", " 25:00:00", " 1:05 PM"],
    ["", "", "", "Z", "+00:00", "-0530"],
]  # fmt: skip


def cells_from(parts, count):
    draw = random.Random(0)
    return [None, *("".join(map(draw.choice, parts)) for _ in range(count))]


def alone(read, text):
    try:
        return read(text or "")
    except ValueError:
        return np.inf


@pytest.mark.parametrize(
    "spelling",
    [
        Spelling(),
        Spelling(decimal=",", unit="€", dash_is_zero=True),
        Spelling(unit="kg", na=("999", "12kg", "x1")),
        Spelling(decimal=",", unit="%", na=("1%",)),
        Spelling(unit="$"),
    ],
)
def test_numbers_agree(spelling):
    cells = cells_from(NUMBER_PARTS, 15_000)
    expected = np.array([alone(spelling.number, text) for text in cells])
    assert np.isfinite(expected).sum() > 500
    np.testing.assert_array_equal(read_quantities(pl.Series(cells), Column("x", "number", spelling)), expected)


def test_a_column_of_bare_numbers_agrees():
    spelling = Spelling(decimal=",")
    cells = cells_from([["", "-"], ["0", "12", "1234"], *NUMBER_PARTS[2:3], ["", ",5", ".5"]], 300)
    cells = [text for text in cells if text is None or "_" not in text]
    values = read_quantities(pl.Series(cells), Column("x", "number", spelling))
    np.testing.assert_array_equal(values, [alone(spelling.number, text) for text in cells])


@pytest.mark.parametrize("spelling", [Spelling(), Spelling(date_order="day first"), Spelling(date_format="%d/%m/%y")])
def test_dates_agree(spelling):
    cells = cells_from(DATE_PARTS, 4000)
    expected = np.array([alone(spelling.days, text) for text in cells])
    assert np.isfinite(expected).sum() > 500
    np.testing.assert_array_equal(read_quantities(pl.Series(cells), Column("x", "date", spelling)), expected)


def test_the_evidence_counts_every_date_that_can_be_read():
    spelling = Spelling(date_order="day first")
    cells = pl.Series([text for text in cells_from(DATE_PARTS, 2000) if np.isfinite(alone(spelling.days, text))])
    lines = np.arange(len(cells))
    places = Places(typed_piece("t", "row", Cells(cells.to_frame(), lines)), lines)
    assert gather(cells, places, spelling).count("date") == len(cells)


def test_typed_dates_are_those_of_their_text():
    column = Column("x", "date")
    for value in (date(2024, 3, 15), datetime(2024, 3, 15, 10, 20, 30, 123456)):
        assert read_quantities(pl.Series([value]), column)[0] == column.spelling.days(value.isoformat())


@pytest.mark.parametrize("values", [[2.0, 2.5, None, 1e21, 1e-7], [2, None, 2**60], [True, False, None]])
def test_typed_labels_are_those_of_their_values(values):
    labels = read_labels(pl.Series(values), Spelling())
    assert [labels.values[code] for code in labels.codes] == list(map(Spelling().label, values))


@pytest.mark.parametrize("kinds", [3, 5000, 10**9])
def test_encoding_keeps_every_cell(kinds):
    draw = random.Random(0)
    texts = [*(str(draw.randrange(kinds)) for _ in range(40_000)), "", "late"]
    cells = encode(pl.Series([each or None for each in texts]))
    for rows in (slice(None), slice(39_990, None), slice(-1)):
        some = cells.take(rows)
        assert some.values.gather(some.codes).to_list() == texts[rows]
        assert some.counts().min() > 0
        np.testing.assert_array_equal(some.first_rows(), np.unique(some.codes, return_index=True)[1])


def test_a_column_of_plain_days_agrees():
    cells, spelling = ["2024-02-29", "2023-02-29", "", "2024-13-01", "9999-12-31"] * 10, Spelling()
    expected = [alone(spelling.days, text) for text in cells]
    np.testing.assert_array_equal(read_quantities(pl.Series(cells), Column("x", "date", spelling)), expected)
