"""Rows go back in the form that the output's name asks for, with their own cells unchanged."""

import gzip
import io
import json
from datetime import date, time, timedelta
from decimal import Decimal
from unittest.mock import patch

import openpyxl
import polars as pl
import pyarrow.parquet as pq
import pytest

from fitline_models.core.errors import InputError, TooLargeError
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.inference.table_prediction import predict_table, write_predictions
from fitline_models.io.output import workbook
from fitline_models.io.output.form import Form
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables import limits
from fitline_models.model.recipe import Recipe
from tests.support.building import version_of

LONG = 12345678901234567890


@pytest.fixture(scope="module")
def predictor():
    return Predictor(version_of({"x": [0, 4, 8], "y": [0.5, 8.5, 16.5]}, "y", id=("id",)))


@pytest.fixture(scope="module")
def written(predictor):
    def write(source, name, plain=False, **asked):
        source = Upload("in", source.encode() if isinstance(source, str) else source)
        with patch.object(limits, "PIECE_BYTES", 128), open_table([source], Recipe(target="y"), ["x"]) as table:
            form = Form.named(name, plain) if name else Form.like(table)
            write_predictions(predictor, table, PredictOptions(**asked), out := io.BytesIO(), form)
        return out.getvalue()

    return write


def sheet_of(content):
    return list(openpyxl.load_workbook(io.BytesIO(content)).active.iter_rows())


def records(content, name):
    if name.endswith(".xlsx"):
        header, *rows = ([cell.value for cell in row] for row in sheet_of(content))
        return [dict(zip(header, row, strict=True)) for row in rows]
    if name.endswith(".parquet"):
        return pq.read_table(io.BytesIO(content)).to_pylist()
    if name.endswith(".arrow"):
        return pl.read_ipc(io.BytesIO(content)).to_dicts()
    return json.loads(content) if name.endswith(".json") else list(map(json.loads, content.splitlines()))


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("name", ["o.xlsx", "o.parquet", "o.arrow", "o.json", "o.jsonl"])
def test_text_becomes_numbers_only_where_its_last_piece_agrees(written, name):
    text = "x,id,zip,note,late\n" + f"2,{LONG},10001,=A1,\n" * 20 + f"3,{LONG + 1},02116,<r>&</r>,7.5\n"
    rows = records(written(text, name), name)
    assert [row.pop("prediction") for row in rows] == pytest.approx([4.5] * 20 + [6.5])
    assert rows[0] == {"x": 2, "id": str(LONG), "zip": "10001", "note": "=A1", "late": None}
    assert rows[-1] == {"x": 3, "id": str(LONG + 1), "zip": "02116", "note": "<r>&</r>", "late": 7.5}
    assert type(rows[0]["x"]) is int


def test_a_sheet_holds_no_formula_and_a_bad_cell_spoils_no_other(written):
    _, first, second = sheet_of(written("x,note\n2.5,=A1\n8o,@x\n", "o.xlsx", on_error="skip"))
    assert [(cell.value, cell.data_type) for cell in first[:2]] == [(2.5, "n"), ("=A1", "s")]
    assert [cell.value for cell in second] == ["8o", "@x", None, '"x": "8o" is not a number.']


def test_too_many_rows_for_a_sheet_are_refused(written):
    with patch.object(workbook, "MAX_ROWS", 3), pytest.raises(TooLargeError, match="parquet"):
        written("x\n1\n2\n3\n", "o.xlsx")


def test_typed_columns_come_back_as_they_were(written, predictor):
    source = parquet(
        x=pl.Series([7, 0.1], dtype=pl.Float32),
        id=pl.Series([Decimal(LONG), Decimal(LONG + 1)], dtype=pl.Decimal(20, 0)),
        **{"*": [[1], []], "^a$": [timedelta(hours=30), None], "t": [time(3), None], "d": [date(1850, 1, 2), None]},
    )
    assert pl.read_parquet(written(source, None)).drop("prediction").equals(pl.read_parquet(source))
    assert [line.split(b",")[:2] for line in written(source, "o.csv").splitlines()[1:]] == [
        [b"7", b"%d" % LONG],
        [b"0.1", b"%d" % (LONG + 1)],
    ]
    assert [row["id"] for row in records(written(source, "o.jsonl"), "o.jsonl")] == [LONG, LONG + 1]
    cells = [cell.value for cell in sheet_of(written(source, "o.xlsx"))[1]]
    assert cells[:6] == [7, str(LONG), "[1]", timedelta(hours=30), time(3), "1850-01-02"]
    with open_table([Upload("in", source)], Recipe(target="y")) as table:
        assert predict_table(predictor, table, PredictOptions()).id_columns() == {"id": [str(LONG), str(LONG + 1)]}


@pytest.mark.parametrize(
    ("text", "name", "plain", "start"),
    [
        ("x;n\n2,25;a\n", "o.csv", False, "x;n;prediction\n2,25;a;"),
        ("x;n\n2;a\n", "o.csv", False, "x;n;prediction\n2;a;4,"),
        ("x;n\n2;1.5\n", "o.csv", False, "x;n;prediction\n2;1.5;4."),
        ("x;n\n2,0;a\n", "o.csv", True, 'x,n,prediction\n"2,0",a,4.'),
        ('x,n\n2,"1,2"\n', "o.csv", False, 'x,n,prediction\n2,"1,2",4.'),
        ("x\tn\n2\ta\n", "o.txt", False, "x\tn\tprediction\n2\ta\t4."),
        ("x\tn\n2\ta\n", "O.CSV", False, "x,n,prediction\n2,a,4."),
        ("x,n\n2,a\n", "o.tsv", False, "x\tn\tprediction\n2\ta\t4."),
        ("\ufeffx,n\n2,a\n", "o.csv", False, "\ufeffx,n,prediction\n2,a,4."),
        ('{"x": 2}\n{"x": 2.5}\n', "o.csv", False, "x,prediction\n2,4."),
    ],
)
def test_text_keeps_its_separator_and_decimal_mark(written, text, name, plain, start):
    assert written(text, name, plain).decode().startswith(start)
    assert gzip.decompress(written(text, f"{name}.gz", plain)) == written(text, name, plain)


@pytest.mark.parametrize("name", ["o.xls", "o.zip", "o.csv.zst", "o.pkl.gz"])
def test_a_name_that_promises_another_format_is_refused(name):
    with pytest.raises(InputError, match="does not write"):
        Form.named(name)
