"""The gate judges a series by its future, and expects a live forecast to decay."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import fitline

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

STEPS = np.arange(120)
MONTHS = [date(2010 + step // 12, 1 + step % 12, 1) for step in STEPS.tolist()]
GROWING = 100 * 1.015**STEPS * (1 + 0.25 * np.sin(STEPS * np.pi / 6)) * np.random.default_rng(0).normal(1, 0.02, 120)


def sales(values):
    return pl.DataFrame({"month": MONTHS[: len(values)], "sales": values})


@pytest.mark.parametrize("term", [[], ["auto"]])
def test_newer_rows_go_live_however_stale_the_forecast_and_broken_ones_do_not(store, term):
    def held(values):
        store.promote("sales", 1)
        return fitline.retrain("sales", sales(values), store=store.location).held

    fitline.train(sales(GROWING[:72]), "sales", name="sales", store=store.location, term=term)
    assert [held(GROWING[:months]) for months in (73, 84, 120)] == [None] * 3
    assert "on the newer rows" in held(np.append(GROWING[:72], 100 * GROWING[72]))
    assert "on these rows" in held(np.random.default_rng(0).permutation(GROWING[:72]))


def test_rows_that_are_no_longer_a_series_are_held(store):
    fitline.train(sales(GROWING), "sales", name="sales", store=store.location)
    overlapping = pl.concat([sales(GROWING), sales(GROWING)[-12:]])
    assert "it cannot forecast" in fitline.retrain("sales", overlapping, store=store.location).held


def test_a_recipe_with_a_worse_backtest_is_held(store):
    def held(**options):
        return fitline.train(sales(GROWING), "sales", name="sales", store=store.location, **options).held

    assert (held(), held(term=["auto"])) == (None, None)
    assert "clearly worse" in held()


def test_a_higher_degree_that_fails_on_the_latest_electricity_is_held(store, reference_data):
    source = reference_data / "series/electricity.csv"
    held = [fitline.train(source, "demand", store=store.location, degree=degree).held for degree in (3, 5)]
    assert held[0] is None
    assert "clearly worse" in held[1]


@pytest.mark.slow
@pytest.mark.parametrize("term", [[], ["auto"]])
def test_a_year_of_monthly_retrainings_never_answers_absurdly_in_silence(store, reference_data, term):
    days = pl.read_csv(reference_data / "tables/bike_day.csv").drop("casual", "registered")
    month = days["yr"] * 12 + days["mnth"]
    fitline.train(days.filter(month <= 11), "cnt", name="bike", store=store.location, term=term)
    for last in range(12, 24):
        model = fitline.retrain("bike", days.filter(month <= last), store=store.location)
        predicted = model.predict(days.filter(month == last + 1))
        assert model.live
        assert min(predicted) >= 0
        # Rentals grew by half in the second year, which no fit to the first can know. So the bar is what was seen.
        seen = days.filter(month <= last).group_by("yr", "mnth").agg(pl.mean("cnt"))["cnt"]
        assert predicted.warnings or seen.min() / 2 < np.mean(predicted) < 2 * seen.max(), last


def stores(days, seed=0):
    """Six stores with a weekly cycle."""
    noise = np.random.default_rng(seed).normal(1, 0.05, (400, 6))[:days]
    values = 50 * np.arange(1, 7) * (1 + 0.3 * (np.arange(days) % 7 > 4))[:, None] * noise
    dates = np.datetime64("2024-01-01") + np.repeat(np.arange(days), 6)
    return pl.DataFrame({"day": dates, "store": list("abcdef") * days, "sales": values.ravel()})


def test_exports_that_are_cut_short_or_padded_with_zeros_are_held(store):
    def held(table):
        store.promote("m", 1)
        return fitline.retrain("m", table, store=store.location).held

    fitline.train(stores(200), "sales", name="m", store=store.location, term="auto")
    newer, recent = stores(214), pl.col("day") >= date(2024, 7, 19)
    assert held(newer) is None
    assert "the newest are missing" in held(stores(170))
    assert '"a"' in held(newer.filter(pl.col("store") != "a"))
    assert "no recent row" in held(stores(260).filter(~recent | (pl.col("store") < "e")))
    assert "forecasts" in held(newer.with_columns(sales=pl.when(recent).then(0).otherwise("sales")))
    late = stores(300)  # The live version's intervals were never tested so far ahead.
    assert held(late) is None
    padded = late.with_columns(sales=pl.when(pl.col("day") >= date(2024, 10, 12)).then(0).otherwise("sales"))
    assert "under 10%" in held(padded)


def test_an_item_that_sells_again_goes_live(store):
    paused = (pl.col("store") == "a") & pl.col("day").is_between(date(2024, 6, 25), date(2024, 7, 18))
    table = stores(214).with_columns(sales=pl.when(paused).then(0).otherwise("sales"))
    live = fitline.train(table[: 6 * 200], "sales", name="m", store=store.location, term="auto")
    assert live.forecast(1, where={"store": "a"}) == [0]
    assert fitline.retrain("m", table, store=store.location).held is None
