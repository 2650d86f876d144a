import json
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitline

HOMES = Path(__file__).parents[3] / "examples" / "homes.csv"
ROW = {"area": 80, "rooms": 3, "city": "Oslo", "sold": "2025-06-01"}


@pytest.fixture
def model(store, monkeypatch):
    monkeypatch.setenv("FITLINE_STORE", store.location)
    return fitline.train(HOMES, target="price", name="price")


def test_a_prediction_is_a_number_and_follows_the_coefficients(model):
    slopes, days = model.coefficients, (date(2025, 6, 1) - date(1970, 1, 1)).days
    expected = 80 * slopes["area"] + 3 * slopes["rooms"] + slopes["city=Oslo"] + days * slopes["sold"]
    predictions = fitline.load("price").predict([ROW])
    assert type(predictions[0]) is float
    assert json.loads(json.dumps(predictions)) == pytest.approx([model.intercept + expected])
    assert (predictions.model, predictions.version, predictions.lower) == ("price", 1, None)


@pytest.mark.parametrize(
    "rows",
    [
        ROW,
        (ROW,),
        pd.Series(ROW),
        iter([ROW]),
        [{**ROW, "area": np.float32(80), "rooms": np.int64(3), "city": np.str_("Oslo")}],
        [{**ROW, "sold": date(2025, 6, 1)}],
        [{**ROW, "sold": pd.Timestamp("2025-06-01")}],
        pd.DataFrame([ROW]),
        pl.DataFrame([ROW]),
    ],
)
def test_any_form_of_a_row_gets_the_same_prediction(model, rows):
    assert model.predict(rows) == model.predict([list(ROW.values())], columns=list(ROW))


def test_a_frame_its_records_and_its_file_agree(model):
    frame = pd.read_csv(HOMES)
    frame["prediction"] = model.predict(frame)
    assert frame["prediction"].tolist() == model.predict(HOMES) == model.predict(frame.to_dict("records"))
    for rows in (frame, HOMES, frame.to_dict("records")):
        assert model.score(rows).metrics.r2 == pytest.approx(model.metrics.train.r2)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, lambda path: [str(path)]])
def test_frames_train_as_their_file_does(model, read):
    assert fitline.train(read(HOMES), "price", name="again").coefficients == pytest.approx(model.coefficients)


def test_intervals_and_explanations_survive_pickling(model):
    answer = pickle.loads(pickle.dumps(model.predict([ROW], interval=0.95, explain=True)))
    assert answer.lower[0] < answer[0] < answer.upper[0]
    assert answer.base + sum(answer.contributions[0].values()) == pytest.approx(answer[0])


def test_an_unseen_category_is_an_error_or_a_warning(model):
    rows = [ROW, {**ROW, "city": "Paris"}]
    with pytest.raises(fitline.InvalidValuesError, match="Paris") as raised:
        model.predict(rows)
    assert [(fault.row, fault.field) for fault in raised.value.faults] == [(1, "city")]
    with pytest.warns(fitline.FitlineWarning, match="Paris"):
        assert len(model.predict(rows, unknown="average").warnings) == 1


def test_a_held_version_warns_and_the_live_one_stays(model):
    shuffled = pl.read_csv(HOMES).with_columns(pl.col("price").shuffle(1))
    with pytest.warns(fitline.FitlineWarning, match="price:2 was stored, but is not live"):
        held = fitline.retrain("price", shuffled)
    assert fitline.load("price").record == model.record
    assert fitline.load("price", version=2).held == held.held
    assert not held.live


@pytest.mark.parametrize(
    ("call", "error", "said"),
    [
        (lambda model: fitline.load("prise"), fitline.NotFoundError, '"price"'),
        (lambda model: fitline.load("price", 2), fitline.NotFoundError, "does not exist"),
        (lambda model: fitline.load("price", "1"), fitline.InputError, "whole number"),
        (lambda model: fitline.train(HOMES, "price", degre=2), fitline.InputError, '"degree"'),
        (lambda model: fitline.train([ROW], "area"), fitline.InputError, "frame"),
        (lambda model: model.predict([ROW], interval=95), fitline.InputError, "between 0 and 1"),
        (lambda model: model.predict([ROW], unknown="skip"), fitline.InputError, "average"),
        (lambda model: model.predict(np.ones((1, 4))), fitline.InputError, "columns"),
        (lambda model: model.predict(7), fitline.InputError, "frame"),
        (lambda model: model.score([ROW]), fitline.InputError, "price"),
    ],
)
def test_mistakes_are_named(model, call, error, said):
    with pytest.raises(error, match=said):
        call(model)


def test_every_public_name_loads():
    assert [name for name in fitline.__all__ if not hasattr(fitline, name)] == []
    assert not hasattr(fitline, "trian")


def test_columns_may_be_a_frames_own(model):
    frame = pd.DataFrame([ROW])
    assert model.predict(frame.to_numpy(), columns=frame.columns) == model.predict(ROW)


def test_a_version_is_any_whole_number_and_nothing_else(model):
    assert fitline.load("price", np.int64(1)).version == 1
    for arguments in ("price", True), (3,):
        with pytest.raises(fitline.InputError, match="cannot be"):
            fitline.load(*arguments)


def test_refused_rows_can_be_skipped(tmp_path):
    rows = pd.DataFrame({"ref": range(20), "x": range(20), "y": range(0, 40, 2)})
    model = fitline.train(rows, "y", id="ref", store=tmp_path)
    sent = [{"ref": 7, "x": 1, "y": 3}, {"ref": "b", "x": "one", "y": 1}, "nonsense", {"x": None, "y": 1}]
    answer = model.predict(sent, on_error="skip", interval=0.9)
    assert pickle.loads(pickle.dumps(model)).predict(sent[:1]) == answer[:1]
    assert answer.lower[1:] == answer.upper[1:] == [None] * 3
    assert (answer, answer.ids) == ([pytest.approx(2), None, None, None], [7, "b", None, None])
    assert [(each.row, each.field) for each in answer.errors] == [(1, "x"), (2, "rows"), (3, "x")]
    with pytest.warns(fitline.FitlineWarning, match="average. See row 3."):
        scored = model.score(sent, on_error="skip", missing="average")
    assert (scored.rows, scored.bias, len(scored.errors)) == (2, pytest.approx((-1 + 18) / 2), 2)


def test_a_forecast_names_its_dates_and_series(tmp_path):
    months = pd.date_range("2020-01-01", periods=48, freq="MS")
    noise = np.random.default_rng(0).normal(size=96)
    rows = pd.DataFrame({"month": [*months, *months], "shop": ["a"] * 48 + ["b"] * 48})
    model = fitline.train(rows.assign(y=100 + np.tile(range(48), 2) + noise), "y", term="auto", store=tmp_path)
    ahead = model.forecast(2, interval=0.9)
    assert (ahead.dates, ahead.series) == (["2024-01-01", "2024-02-01"] * 2, {"shop": ["a", "a", "b", "b"]})
    assert pd.Series(ahead).tolist() == pytest.approx([148, 149] * 2, abs=3)
    assert all(low < each < high for low, each, high in zip(ahead.lower, ahead, ahead.upper, strict=True))
    with pytest.warns(fitline.FitlineWarning, match="after the last training date") as caught:
        model.forecast(200)
    assert len(caught) == 1
