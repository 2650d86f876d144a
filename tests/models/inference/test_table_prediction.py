import csv
import io
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import InputError, InvalidValuesError
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.inference.table_prediction import predict_table, score_table, write_predictions
from fitline_models.io.output.form import Form
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables import limits
from fitline_models.model.recipe import Recipe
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


def test_one_error_lists_the_first_faults_of_all_pieces_and_columns(run):
    with pytest.raises(InvalidValuesError) as raised:
        run(predict_table, TEXT + "8o,Bern,1\n,Oslo,1\n" * 15)
    error, lines = raised.value, str(raised.value).splitlines()
    assert [(each.row, each.field) for each in error.faults[:3]] == [(40, "area"), (40, "city"), (41, "area")]
    assert (len(error.faults), error.count, lines[20]) == (20, 45, "And 25 more.")
    assert lines[19].startswith('homes.csv, line 54, column "city"')
    assert {each.option for each in error.remedies} == {"unknown", "missing", "on_error"}
    assert all(flag in str(error) for flag in ("--unknown average", "--missing average", "--on-error skip"))


def test_skipping_leaves_the_good_rows_as_they_were(run):
    text = TEXT.replace("\n5,", "\nfive,").replace("38,Rome", "38,").replace("\n39,", "\n1e308,")
    whole, skipped = run(predict_table, TEXT), run(predict_table, text, on_error="skip", interval=0.9, explain=True)
    assert [(each.row, each.field) for each in skipped.errors] == [(4, "area"), (37, "city"), (38, "area")]
    assert (skipped.skipped, skipped.notices) == (3, [])
    np.testing.assert_array_equal(skipped.predictions, np.where(skipped.refused, np.nan, whole.predictions))
    assert [row for row, each in enumerate(as_json(skipped.document())["contributions"]) if each is None] == [4, 37, 38]

    written = run(write_predictions, text, out := io.BytesIO(), on_error="skip", explain=True)
    rows = list(csv.DictReader(out.getvalue().decode().splitlines()))
    assert (written.rows, written.skipped) == (40, 3)
    assert [bool(row["error"]) for row in rows] == [not row["prediction"] for row in rows] == list(skipped.refused)
    assert (rows[4]["area"], rows[4]["base"], rows[4]["error"]) == ("five", "", '"area": "five" is not a number.')

    score = as_json(run(score_table, text.replace("1,Oslo,2\n", "1,Oslo,\n"), on_error="skip").document())
    assert (score["rows"], [each["row"] for each in score["errors"]]) == (36, [4, 37, 38])


def test_a_warning_names_its_rows_in_the_whole_table(run):
    (notice,) = run(predict_table, TEXT + "\n" + ",Oslo,1\n" * 30, missing="average").notices
    assert str(notice).endswith("See rows 40, 41, 42, 43, 44 and 25 more.")
    assert notice.in_file.endswith("See line 43, line 44, line 45, line 46, line 47 and 25 more.")


def test_scores_cover_the_rows_with_a_target(run):
    document = as_json(run(score_table, TEXT + "5,Oslo,\n10,Oslo,61\n").document())
    assert (document["rows"], document["metrics"]["mae"]) == (41, pytest.approx(1))
    assert document["bias"] == pytest.approx(-1)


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
