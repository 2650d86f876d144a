"""What an absent row of a series means."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import fitline
from fitline_models.core.errors import InputError
from fitline_models.monitoring.actuals import TrueValues

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

DAYS = [date(2023, 1, 2) + timedelta(day) for day in range(420)]


def sold(rates, seed=0, price=1):
    """Poisson sales of each item, without the days on which it sold nothing."""
    draw = np.random.default_rng(seed)
    items = (
        pl.DataFrame({"day": DAYS, "item": f"i{at:02}", "sales": price * draw.poisson(rate, len(DAYS))})
        for at, rate in enumerate(rates)
    )
    return pl.concat(items).filter(pl.col("sales") > 0)


def said(model):
    return " ".join(each["message"] for each in model.record["findings"] if each["code"] == "absent_rows")


@pytest.mark.parametrize("rates", [[12, 1.5, 0.4, 0.15], [0.8], [0.25], [0.1] * 30 + [0.5] * 5])
def test_counts_that_are_never_0_have_zeros_for_gaps(train, rates):
    model = train(sold(rates))
    assert np.mean(model.forecast(7, total_by=[])) == pytest.approx(sum(rates), rel=0.15, abs=0.1)
    assert "--gaps missing" in said(model)


def test_closed_days_and_the_time_before_a_series_are_not_zeros(train):
    table = sold([20, 20, 0.5]).filter(
        pl.col("day").dt.weekday() < 7,
        pl.col("day") != date(2023, 12, 25),
        (pl.col("item") != "i01") | (pl.col("day") >= DAYS[300]),
    )
    model, open_days = train(table), table["day"].unique()
    starts = table.group_by("item").agg(pl.min("day"))["day"]
    assert model.record["rows"]["used"] == sum((open_days >= start).sum() for start in starts)
    assert model.record["rows"]["dropped"] == 0
    assert all(date.fromisoformat(day).weekday() < 6 for day in model.forecast(14).dates)


def test_amounts_that_could_be_either_are_asked_about(train):
    table = sold([12, 1, 0.4], price=2.5)
    with pytest.raises(InputError, match="--gaps zero if") as caught:
        train(table)
    assert [each.value for each in caught.value.remedies] == ["zero", "missing"]
    rare = (np.mean(train(table, gaps=gaps).forecast(7, where={"item": "i02"})) for gaps in ("zero", "missing"))
    assert list(rare) == pytest.approx([1, 3], abs=0.7)
    with pytest.raises(InputError, match="no logarithm"):
        train(table, gaps="zero", log_target=True)


@pytest.mark.parametrize("values", [lambda draw: draw.normal(100, 5, 420), lambda draw: draw.poisson(1, 420)])
def test_gaps_among_steady_values_or_beside_zeros_are_missing(train, values):
    table = pl.DataFrame({"day": DAYS, "sales": values(np.random.default_rng(0))}).sample(fraction=0.8, seed=0)
    model = train(table)
    assert (model.record["rows"]["used"], model.record["series"]["absent_is_zero"]) == (len(table), False)


def test_a_retraining_keeps_the_meaning_and_the_order_of_rows_plays_no_part(train, store):
    table = sold([12, 1.5, 0.4])
    first = train(table)
    again = fitline.retrain("m", table.sample(fraction=1, shuffle=True, seed=0), store=store.location)
    assert (again.held, again.record["fingerprint"]) == (None, first.record["fingerprint"])


@pytest.mark.parametrize("rates", [[12, 0.4], [0.6]])
def test_later_rows_get_their_zeros_too_but_these_correct_nothing(train, store, rates):
    table = sold(rates)
    model, later = train(table.filter(pl.col("day") < DAYS[392])), table.filter(pl.col("day") >= DAYS[392])
    cells = len(rates) * ((later["day"].max() - later["day"].min()).days + 1)
    assert model.score(later).rows == cells > len(later)
    send = TrueValues(store, "m", {}).add_table
    assert f"Counted {cells - len(later)} absent rows as 0" in send([later]).message
    send([later[[0, -1]]])
    assert send([later]).unchanged == len(later)


def test_orders_that_seldom_share_a_day_by_chance_are_no_series(train):
    draw = np.random.default_rng(0)
    orders = {"day": draw.choice(DAYS, 2000).tolist(), "customer": [f"c{at}" for at in draw.integers(0, 400, 2000)]}
    assert train(pl.DataFrame({**orders, "sales": draw.geometric(0.6, 2000)})).record["series"] is None


def test_a_new_series_key_is_not_pooled(train):
    table = sold([30] * 40).filter((pl.col("item") < "i38") | (pl.col("day") > DAYS[-4]))
    assert "i39" in train(table).record["features"][1]["levels"]
