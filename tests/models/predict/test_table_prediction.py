import csv
import io
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

from fitline_models.errors import InputError, InvalidValuesError
from fitline_models.predict.prediction import PredictOptions, Predictor
from fitline_models.predict.table_prediction import predict_table, score_table, write_predictions
from fitline_models.tables import limits
from fitline_models.tables.opening import open_table
from fitline_models.tables.output.form import Form
from fitline_models.tables.sources import Upload
from fitline_models.version.recipe import Recipe
from tests.support.building import version_of

AREAS = list(range(1, 41))
CITIES = ["Oslo", "Rome"] * 20
PRICES = [2 * area + 10 * (city == "Rome") for area, city in zip(AREAS, CITIES, strict=True)]
TEXT = "area,city,price\n" + "".join(f"{a},{c},{p}\n" for a, c, p in zip(AREAS, CITIES, PRICES, strict=True))


@pytest.fixture(scope="module")
def run():
    predictor = Predictor(version_of({"area": AREAS, "city": CITIES, "price": PRICES}, "price"))

    def run(work, text, *more, **asked):
        source = Upload("homes.csv", text.encode())
        with patch.object(limits, "PIECE_BYTES", 128), open_table([source], Recipe(target="price")) as table:
            return work(predictor, table, PredictOptions(**asked), *more)

    return run


def test_pieces_add_up_to_the_whole(run):
    found = run(predict_table, TEXT, interval=0.9, explain=True)
    base, contributions = found.explanation
    for values in (found.predictions, *found.bounds, base + contributions.sum(axis=1)):
        np.testing.assert_allclose(values, PRICES, atol=1e-5)


def test_warnings_are_counted_over_all_pieces(run):
    text = TEXT.replace("Rome", "Bern")
    for notices in (
        run(predict_table, text, unknown="average").notices,
        run(write_predictions, text, io.BytesIO(), unknown="average").notices,
    ):
        assert [(each.field, each.rows, each.labels) for each in notices] == [("city", 20, ("Bern",))]


def test_short_rows_earn_a_warning(run):
    (notice,) = run(predict_table, TEXT + "1,Oslo\n2,Oslo\n").notices
    assert (notice.rows, notice.labels) == (2, ("line 42", "line 43"))


@pytest.mark.parametrize("work", [predict_table, score_table])
def test_a_refused_value_names_its_line_and_its_row_in_the_whole_table(run, work):
    with pytest.raises(InvalidValuesError, match=r'homes\.csv, line 43, column "city"') as raised:
        run(work, TEXT + "\n1,Bern,3\n")
    assert raised.value.faults[0].row == 40


def test_scores_cover_the_rows_with_a_target(run):
    document = run(score_table, TEXT + "5,Oslo,\n10,Oslo,61\n").document()
    assert (document["rows"], document["metrics"].mae) == (41, pytest.approx(1))


def test_rows_come_back_as_they_were_spelt(run):
    run(write_predictions, ",Area,city,Prediction,note\n007,1.50,oslo ,-3,=A1\n", out := io.BytesIO(), interval=0.9)
    header, row = csv.reader(out.getvalue().decode().splitlines())
    assert header == ["", "Area", "city", "Prediction_input", "note", "prediction", "lower", "upper"]
    assert (row[:5], float(row[5])) == (["007", "1.50", "oslo ", "-3", "'=A1"], pytest.approx(3))


def test_every_row_is_written_once_and_in_order(run):
    run(write_predictions, TEXT, text := io.BytesIO())
    assert [line.rpartition(",")[0] for line in text.getvalue().decode().splitlines()] == TEXT.splitlines()
    run(write_predictions, TEXT, arrow := io.BytesIO(), Form("arrow stream"), explain=True)
    table = pa.ipc.open_stream(arrow.getvalue()).read_all()
    assert table.column_names[3:] == ["prediction", "base", "contribution_area", "contribution_city"]
    np.testing.assert_allclose(table["prediction"], PRICES)


@pytest.mark.parametrize("work", [predict_table, score_table])
def test_a_table_without_rows_is_refused(run, work):
    with pytest.raises(InputError, match="no rows"):
        run(work, "area,city,price\n")
