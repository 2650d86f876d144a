"""Dates in several columns, dates that pass for numbers, and calendars with uneven steps."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import fitline
from fitline_models.core.errors import InputError
from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import fit_sources
from tests.support.exporting import in_joblib, in_onnx, in_sqlite

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

MONTHS = pl.date_range(date(2021, 1, 1), date(2023, 12, 1), "1mo", eager=True)
DAYS = pl.date_range(date(2024, 2, 1), date(2024, 4, 30), eager=True)


def table(**columns):
    frame = pl.DataFrame(columns)
    return frame.with_columns(sales=100 + np.random.default_rng(0).normal(0, 3, len(frame)))


def fiscal(weeks):
    return [date(2019, 2, 2) + timedelta(weeks=int(each)) for each in np.cumsum(weeks)]


def midnights(zone):
    return DAYS.cast(pl.Datetime).dt.replace_time_zone(zone).dt.convert_time_zone("UTC").dt.to_string("%FT%TZ")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Year": MONTHS.dt.year(), "Month": MONTHS.dt.to_string("%b")}, "2024-01-01 2024-02-01"),
        ({"day": DAYS.dt.day(), "month": DAYS.dt.month(), "year": DAYS.dt.year()}, "2024-05-01 2024-05-02"),
        ({"year": MONTHS.dt.year()[::3], "quarter": MONTHS.dt.quarter()[::3]}, "2024-01-01 2024-04-01"),
        ({"year": 2024, "week": range(1, 31)}, "2024-07-29 2024-08-05"),
        ({"period": MONTHS.dt.year() * 100 + MONTHS.dt.month()}, "2024-01-01 2024-02-01"),
        ({"OrderDate": DAYS.dt.to_string("%Y%m%d")}, "2024-05-01 2024-05-02"),
        ({"date": DAYS.cast(int) + 25_569}, "2024-05-01 2024-05-02"),
        *(
            ({"at": midnights(zone)}, "2024-05-01 2024-05-02")
            for zone in ("Europe/London", "Australia/Sydney", "EST5EDT")
        ),
        ({"at": fiscal([4, 4, 5] * 9 + [4])}, "2021-06-26 2021-07-31"),
        ({"at": fiscal([4, 5, 4] * 7 + [4, 5, 5])}, "2021-03-06 2021-04-10"),
        ({"at": pl.concat([MONTHS, MONTHS.dt.offset_by("15d")])}, "2024-01-01 2024-01-16"),
        ({"at": pl.concat([MONTHS.dt.month_end(), MONTHS.dt.offset_by("14d")])}, "2024-01-15 2024-01-31"),
    ],
)
def test_they_become_series_by_themselves_and_stay_so(train, store, tmp_path, columns, expected):
    rows, path = table(**columns), tmp_path / "sales.csv"
    rows.write_csv(path)
    model = train(path, term="auto")
    assert model.forecast(2).dates == expected.split()
    assert list(model.predict(rows.to_dicts())) == list(model.predict(path)) == list(model.predict(rows))
    again = fitline.retrain("m", path, store=store.location)
    assert (again.held, list(again.forecast(2))) == (None, list(model.forecast(2)))


@pytest.mark.parametrize("run", [in_sqlite, in_onnx, in_joblib])
def test_exports_read_a_midnight_in_utc_as_its_local_day(train, store, run):
    model = train(table(at=midnights("Europe/London")))
    found = run(store.load("m"), [{"at": "2024-06-01T23:00:00Z"}, {"at": "2024-12-01T00:00:00Z"}])
    assert found == pytest.approx(list(model.predict([{"at": "2024-06-02"}, {"at": "2024-12-01"}])), rel=1e-12)


def test_keys_can_be_named(train):
    rows = table(day=pl.concat([DAYS] * 2), shop=[1] * len(DAYS) + [2] * len(DAYS)).with_columns(
        code=pl.col("shop") * 7
    )
    assert train(rows, key="code").record["series"]["keys"] == ["code"]
    with pytest.raises(InputError, match='Several rows have the same "day" and "code"'):
        train(rows.with_columns(code=pl.int_range(pl.len()) % 2), key="code", exclude="shop")


def test_a_table_with_a_column_for_each_month_is_told_so(train):
    with pytest.raises(InputError, match='run across the columns, from "Jan" to "Jun"'):
        train(pl.DataFrame({name: [1, 2] for name in ("year", "Jan", "Feb", "Mar", "Apr", "May", "Jun")}))


@pytest.mark.parametrize(("months", "remedies"), [(12, ["date", "date", "sum_by"]), (13, ["date", "date"])])
def test_events_with_a_year_and_a_month_stay_numbers_and_say_what_a_series_needs(months, remedies):
    rng = np.random.default_rng(0)
    year, month = rng.integers(2020, 2024, 600), rng.integers(1, months + 1, 600).astype(float)
    month[5] = np.nan
    events = pl.DataFrame({"year": year, "month": month, "sales": rng.normal(size=600)}, nan_to_null=True)
    fit = fit_sources([events], Recipe(target="sales", term=("auto",)))
    assert [(each.name, each.kind) for each in fit.model.features] == [("year", "number"), ("month", "number")]
    assert [each.option for each in fit.obstacle.remedies] == remedies
