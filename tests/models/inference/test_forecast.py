"""Forecasts of some series, and of their totals."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import fitline
from fitline_models.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

DAYS = 200
FIRST = date(2024, 1, 1)


def shops(shared=0.0, days=DAYS, seed=0):
    """Twelve series in two regions. `shared` is the noise that all of them have in common on a day."""
    draw = np.random.default_rng(seed)
    common = draw.normal(0, shared, days)
    dates = [FIRST + timedelta(day) for day in range(days)]
    return pl.concat(
        pl.DataFrame({"day": dates, "store": f"S{store}", "item": item, "region": "north" if store < 2 else "south"})
        .with_columns(sold=pl.Series(100 + 20 * store + 30 * (item == "tea") + common + draw.normal(0, 5, days)))
        for store in range(6)
        for item in ("tea", "jam")
    )  # fmt: skip


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    ended = (pl.col("store") == "S5") & (pl.col("item") == "jam") & (pl.col("day") > date(2024, 4, 1))
    return fitline.train(shops().filter(~ended), "sold", name="shops", store=tmp_path_factory.mktemp("store"))


def table_of(ahead):
    return pl.DataFrame({"day": ahead.dates, **ahead.series, "prediction": list(ahead)})


def test_where_picks_the_same_rows_by_keys_and_by_what_never_changes(model):
    whole = table_of(model.forecast(3))
    some = model.forecast(3, where={"Region": " NORTH", "item": ["tea"]})
    assert table_of(some).equals(whole.filter(region="north", item="tea"))
    assert len(some) == 6
    assert list(model.predict(table_of(some).drop("prediction"))) == list(some)


@pytest.mark.parametrize("by", [[], ["region"], ["item", "region"], ["store", "item"]])
def test_totals_equal_the_sum_of_their_parts_and_so_do_their_contributions(model, by):
    parts = table_of(model.forecast(3)).group_by("day", *by).agg(pl.sum("prediction")).sort(*by, "day")
    total = model.forecast(3, total_by=by, explain=True, interval=0.9)
    found = table_of(total).sort(*by, "day")
    assert found.drop("prediction").equals(parts.drop("prediction"))
    np.testing.assert_allclose(found["prediction"], parts["prediction"])
    np.testing.assert_allclose([total.base + sum(each.values()) for each in total.contributions], total)


def test_a_total_of_one_series_keeps_its_interval(model):
    where = {"store": "S1", "item": "tea"}
    own, total = (model.forecast(3, interval=0.9, where=where, total_by=by) for by in (None, []))
    assert (own.lower, own.upper) == (total.lower, total.upper)


@pytest.mark.parametrize("shared", [0.0, 15.0])
def test_a_totals_interval_knows_whether_its_parts_err_together(tmp_path, shared):
    total = fitline.train(shops(shared), "sold", store=tmp_path).forecast(7, interval=0.9, total_by=[])
    true_width = 2 * 1.645 * np.sqrt(12 * 5**2 + (12 * shared) ** 2)
    assert np.mean(np.subtract(total.upper, total.lower)) == pytest.approx(true_width, rel=0.25)


def test_a_series_that_has_ended_is_left_out_and_warned_of(model):
    ahead = model.forecast(1)
    assert len(ahead) == 11
    assert '("S5, jam"): left out' in ahead.warnings[0]
    rows = [
        {"day": day, "store": "s5", "item": item, "region": "south"}
        for day, item in [("2024-07-20", "tea"), ("2024-03-01", "jam"), ("2024-07-20", "jam")]
    ]
    (warning,) = model.predict(rows).warnings
    assert '("S5, jam"): this series had ended' in warning
    assert warning.endswith("See row 2.")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": {"shop": "S1"}}, 'Choose from "store", "item" and "region"'),
        ({"total_by": ["day"]}, "does not tell this version's series apart"),
        ({"where": {"store": "S9"}}, 'No running series has "S9"'),
        ({"where": {"store": "S0", "region": "south"}}, "together"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused(model, options, words):
    with pytest.raises(InputError, match=words):
        model.forecast(1, **options)
