import csv
import io
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline import load

VISITS = Path(__file__).parents[3] / "examples" / "visits.csv"
MONTHS = pl.date_range(date(2021, 1, 1), date(2023, 12, 1), "1mo", eager=True)
DAYS = pl.date_range(date(2024, 2, 1), date(2024, 4, 30), eager=True)


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_it_writes_the_next_dates_as_predict_would(fitline):
    summary = fitline(f"train {VISITS} --target visits --term auto").prose
    assert "a weekly cycle, a yearly cycle and effects that multiply" in summary
    written = fitline("forecast visits --periods 3 --interval 0.9 --explain").out
    assert [row["day"] for row in rows_in(written)] == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert float(rows_in(written)[2]["prediction"]) == pytest.approx(564.7 * 0.758 * 1.4, rel=0.04)  # Its formula.
    Path("days.csv").write_text("day\n2026-01-01\n2026-01-02\n2026-01-03\n")
    assert fitline("predict visits days.csv --interval 0.9 --explain").out == written
    fitline("forecast visits --periods 1 -o ahead.parquet")
    assert pl.read_parquet("ahead.parquet")["day"].to_list() == [date(2026, 1, 1)]


@pytest.mark.parametrize("reading", ["", "--date-format %d/%m/%Y"])
@pytest.mark.on_both_stores
def test_each_series_goes_on_however_its_dates_were_spelt(fitline, reading):
    lines = [f"{day}/01/2024;{shop};{day * size},5" for day in range(10, 32) for shop, size in (("=a", 1), ("007", 3))]
    Path("shops.csv").write_text("\n".join(["day;shop;sold", *lines]))
    fitline(f"train shops.csv --target sold --term day*shop {reading}")
    rows = rows_in(fitline("forecast shops --periods 2").out)
    assert [(row["day"], row["shop"].lstrip("'"), round(float(row["prediction"]), 6)) for row in rows] == [
        ("2024-02-01", "007", 96.5),
        ("2024-02-02", "007", 99.5),
        ("2024-02-01", "=a", 32.5),
        ("2024-02-02", "=a", 33.5),
    ]


@pytest.mark.on_both_stores
def test_what_it_cannot_forecast_is_refused_with_the_way_out(fitline, homes):
    assert "not trained on a series" in fitline("forecast homes --periods 3", code=2).err
    fitline(f"train {VISITS} --target visits")
    for periods in (0, 10**9):
        assert "--periods must be from 1 to" in fitline(f"forecast visits --periods {periods}", code=2).err


@pytest.mark.on_both_stores
def test_it_picks_series_adds_them_up_and_prints_json(fitline):
    lines = [f"2024-01-{day},{shop},{day * shop}" for day in range(10, 32) for shop in (1, 2, 3)]
    Path("shops.csv").write_text("\n".join(["day,shop,sold", *lines]))
    fitline("train shops.csv --target sold --term day*shop")
    answer = fitline("forecast shops --periods 1 --where shop=1 --where shop=3.0 --json").json
    assert (answer["dates"], answer["series"]) == (["2024-02-01"] * 2, {"shop": [1, 3]})
    assert answer["predictions"] == pytest.approx([32, 96])
    (total,) = rows_in(fitline("forecast shops --periods 1 --total").out)
    assert (list(total), float(total["prediction"])) == (["day", "prediction"], pytest.approx(192))
    assert "COL=VALUE" in fitline("forecast shops --periods 1 --where 3", code=2).err


def table(**columns):
    frame = pl.DataFrame(columns)
    return frame.with_columns(sales=100 + np.random.default_rng(0).normal(0, 3, len(frame)))


def test_a_forecast_has_the_tables_own_columns(fitline):
    table(year=MONTHS.dt.year(), month=MONTHS.dt.month()).write_csv("sales.csv")
    fitline("train sales.csv --target sales --date year --date month")
    ahead = pl.read_csv(io.StringIO(fitline("forecast sales --periods 2").out))
    assert ahead.drop("prediction").rows(named=True) == [{"year": 2024, "month": 1}, {"year": 2024, "month": 2}]
    for rows in ([[2024, 1], [2024, 2]], np.array([[2024.0, 1], [2024, 2]])):
        assert list(load("sales").predict(rows, columns=["year", "month"])) == ahead["prediction"].to_list()


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"year": MONTHS.dt.year(), "month": MONTHS.dt.month()}, 'seem to be in "year" and "month"'),
        ({"year": range(2000, 2024)}, "--date year"),
        ({"sold on": pl.concat([DAYS] * 3)}, 'Several rows have the same "sold on"'),
        ({"day": DAYS, "price": np.sin(np.arange(len(DAYS)))}, 'also needs "price"'),
        ({"day": DAYS.gather(np.arange(13).cumsum())}, None),
    ],
)
def test_a_refusal_says_why_and_gives_a_command_that_works(fitline, columns, words):
    table(**columns).write_csv("my sales.csv")
    fitline("train 'my sales.csv' --target sales --name m")
    refusal = fitline("forecast m --periods 2", code=2).err
    assert words is None or words in refusal
    fitline(refusal.splitlines()[-1].removeprefix("fitline "))
    fitline("forecast m-forecast --periods 2")


def test_a_retraining_that_keeps_year_and_month_as_numbers_still_gives_the_way_out(fitline):
    table(year=MONTHS.dt.year(), month=MONTHS.dt.month()).write_csv("sales.csv")
    fitline("train sales.csv --target sales")
    fitline("retrain sales sales.csv --promote always")
    assert "--date year --date month" in fitline("forecast sales --periods 2", code=2).err


def test_numbered_stores_come_in_order_and_a_retraining_lists_no_knots(fitline):
    stores = pl.concat([table(day=DAYS).with_columns(pl.col("sales") * at, store=at) for at in (10, 2, 1)])
    stores.filter(pl.col("day") < DAYS[-7]).write_csv("old.csv")
    stores.write_csv("new.csv")
    fitline("train old.csv --target sales --term auto --name m")
    printed = fitline("retrain m new.csv").prose
    assert "Scaled error" in printed
    assert "Term" not in printed
    answer = fitline("forecast m --periods 1 --json").json
    assert answer["series"] == {"store": [1, 2, 10]}
    assert answer["predictions"] == pytest.approx([100, 200, 1_000], rel=0.03)
