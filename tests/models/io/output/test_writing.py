import csv
import io

import polars as pl
import pytest

from fitline_models.core.errors import TooLargeError
from fitline_models.io.output.form import Form
from fitline_models.io.output.writing import write_frames


def rows_written(frame):
    write_frames([frame], out := io.BytesIO())
    return list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =A1", "\t=A1", "-SUM(1)", '=A("a,b")'])
def test_formulas_stay_text_in_cells_and_in_names(text):
    assert rows_written(pl.DataFrame({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["-5", "+1.5e-3", "-1.234,5", "-$1,200", "-5%", "-4 °C", "-", "a=b"])
def test_signed_amounts_are_left_alone(text):
    assert rows_written(pl.DataFrame({"a": [text], "b": [-0.1]})) == [["a", "b"], [text, "-0.1"]]


def test_only_the_formulas_of_a_table_change():
    frame = pl.DataFrame({"*": ["a", "=1"], "n": [-1, 2], "^b$": ["@x", None], "c": ["-5", "+A1"]})
    assert rows_written(frame) == [["*", "n", "^b$", "c"], ["a", "-1", "'@x", "-5"], ["'=1", "2", "", "'+A1"]]


def test_a_sheets_cell_counts_an_emoji_twice():
    write_frames([pl.DataFrame({"a": ["😀" * 16_383]})], io.BytesIO(), Form("workbook"))
    with pytest.raises(TooLargeError, match="32,767"):
        write_frames([pl.DataFrame({"a": ["😀" * 16_384]})], io.BytesIO(), Form("workbook"))
