import io
from datetime import date, timedelta

import polars as pl
import pytest

from tests.support.building import fit_of

DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(60)]


@pytest.fixture(scope="module")
def shops():
    rows = [(day, shop, 10.0 * size + at % 3) for size, shop in enumerate("abc", 1) for at, day in enumerate(DAYS)]
    return fit_of(dict(zip(("day", "shop", "sold"), map(list, zip(*rows, strict=True)), strict=True)), "sold")


@pytest.fixture
def forecast(store, shops, admin):
    store.publish("shops", shops)
    return lambda accept="*/*", **body: admin.post("/forecast", json={"periods": 2, **body}, headers={"Accept": accept})


def test_it_answers_as_predict_does_with_dates_and_series(forecast, admin):
    answer = forecast(where={"shop": ["a", "c"]}, interval=0.9, explain=True).json
    dates, series = answer.pop("dates"), answer.pop("series")
    assert (dates, series) == (["2024-03-01", "2024-03-02"] * 2, {"shop": list("aacc")})
    rows = [{"day": day, "shop": shop} for day, shop in zip(dates, series["shop"], strict=True)]
    assert answer == admin.post("/predict", json={"rows": rows, "interval": 0.9, "explain": True}).json
    record = admin.get("/models/shops/versions/1").json
    assert (record["series"]["last"], record["features"][0]["low"]) == ("2024-02-29", "2024-01-01")


def test_totals_and_tables(forecast):
    table = pl.read_csv(io.BytesIO(forecast("text/csv").data))
    assert table.equals(pl.read_ipc_stream(forecast("application/vnd.apache.arrow.stream").data))
    sums = table.group_by("day", maintain_order=True).agg(pl.sum("prediction"))["prediction"]
    assert forecast(total_by=[]).json["predictions"] == pytest.approx(sums.to_list())


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"periods": 0}, "periods"),
        ({"periods": "2"}, "periods"),
        ({"periods": 10**9}, "periods"),
        ({"where": {"shop": "z"}}, "where"),
        ({"where": {"shop": {"a": 1}}}, "where"),
        ({"where": {"shop": []}}, "where"),
        ({"total_by": "shop"}, "total_by"),
        ({"rows": []}, "rows"),
    ],
)
def test_a_bad_request_names_its_field(forecast, body, field):
    answer = forecast(**body)
    assert (answer.status_code, answer.json["errors"][0]["field"]) == (422, field)


def test_the_answer_is_held_to_the_limit_of_rows(forecast):
    assert forecast(periods=400_000).status_code == 413
