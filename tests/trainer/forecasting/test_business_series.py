"""Series as businesses have them. Each is made from known means, which the forecast must come close to."""

import re

import holidays
import numpy as np
import pandas as pd
import pytest

import fitline
from fitline_models.core.errors import InputError
from fitline_models.registry.store import Store
from fitline_models.reporting.effects import effect_table
from fitline_models.reporting.shapes import shape_table

DAYS = pd.date_range("2022-01-01", "2024-12-31")
WEEK = np.array([1.0, 0.95, 1.0, 1.05, 1.2, 1.4, 0.6])[DAYS.day_of_week]
AHEAD = 28


@pytest.fixture
def train(tmp_path):
    return lambda frame, **options: fitline.train(
        frame, target="y", term="auto", name="m", store=tmp_path, promote="always", **options
    )


def table(means, seed=0, dates=DAYS, **columns):
    """Returns counts about the means, which are by name if there are several series."""
    means = means if isinstance(means, dict) else {None: means}
    parts = [pd.DataFrame({"date": dates, "item": name, "mean": each, **columns}) for name, each in means.items()]
    frame = pd.concat(parts, ignore_index=True).dropna(subset="mean").dropna(axis=1)
    return frame.assign(y=np.random.default_rng(seed).poisson(frame["mean"]))


def forecast(train, frame, ahead=AHEAD, **options):
    """Returns the model, and the rows that it did not see with their forecasts."""
    later = frame["date"] >= np.sort(frame["date"].unique())[-ahead]
    model = train(frame[~later].drop(columns="mean"), **options)
    answer = model.predict(frame[later], interval=0.9)
    return model, frame[later].assign(got=answer, low=answer.lower, high=answer.upper)


def error(rows):
    return (rows["got"] - rows["mean"]).abs().sum() / rows["mean"].sum()


def messages(model):
    return " ".join(finding.message for finding in model.findings)


@pytest.mark.parametrize(
    ("first", "last", "factor"),
    [
        ("2024-11-29", "2024-11-29", 50),
        ("2024-11-12", "2024-11-27", 0),
        ("2024-01-08", "2024-02-04", 3),
        ("2023-11-20", "2024-01-14", 0.2),
    ],
    ids=["wild day", "stock-out", "rush", "lockdown"],
)
def test_odd_rows_leave_the_forecast_alone_and_are_named(first, last, factor, train):
    model, rows = forecast(train, table(300 * WEEK * np.where((first <= DAYS) & (last >= DAYS), factor, 1)))
    assert error(rows) < 0.03
    assert " to ".join(dict.fromkeys([first, last])) in messages(model)


@pytest.mark.parametrize(("step", "season", "count"), [("MS", 12, 1), ("W", 52.18, 1), ("D", 7, 200)])
def test_an_unfinished_last_period_is_left_out(step, season, count, train):
    dates = pd.date_range("2019-01-01", periods=60 if step == "MS" else 200, freq=step)
    means = (1 + 0.2 * np.sin(2 * np.pi * np.arange(len(dates)) / season)) * (2_000 if count == 1 else 5)
    means[-7] *= 0.3
    model, rows = forecast(train, table({f"s{at}": means for at in range(count)}, dates=dates), ahead=6)
    assert rows["got"].sum() == pytest.approx(rows["mean"].sum(), rel=0.02)
    assert f"{dates[-7]:%Y-%m-%d}, is far lower than usual and looks unfinished" in messages(model)


@pytest.mark.parametrize("factor", [0.5, 1.6])
def test_a_lasting_step_is_a_new_level(factor, train):
    model, rows = forecast(train, table(300 * WEEK * np.where(DAYS >= "2024-11-10", factor, 1)))
    assert error(rows) < 0.04
    assert not model.findings


def test_a_weekly_pattern_that_changed_is_followed(train):
    assert error(forecast(train, table(300 * np.where(DAYS < "2024-08-01", WEEK, np.roll(WEEK, 3))))[1]) < 0.05


@pytest.mark.parametrize(("base", "share"), [(0, 0.03), (0, 0.15), (5, 0.06)])
def test_lumpy_demand_adds_up(base, share, train):
    rng = np.random.default_rng(0)
    frame = table({f"s{at}": np.full(400, base + 100 * share) for at in range(60)}, dates=DAYS[:400])
    frame["y"] = rng.poisson(base + (rng.random(len(frame)) < share) * rng.gamma(2, 50, len(frame)))
    rows = forecast(train, frame)[1]
    assert rows["got"].sum() == pytest.approx(rows["mean"].sum(), rel=0.02 / np.sqrt(share))


def test_a_slow_items_interval_is_near_its_counts_own_quantiles(train):
    rows = forecast(train, table({f"s{at}": np.full(365, 2.0) for at in range(40)}, dates=DAYS[:365]))[1]
    assert 4 < rows["high"].mean() < 6.4  # The 95th percentile is 5. Centred on the mean's root, it would be 7.5.
    assert 0.85 < rows["y"].between(rows["low"], rows["high"]).mean() < 0.95


def test_a_closed_weekday_and_a_stopped_item_are_forecast_at_zero(train):
    closed, stopped = DAYS.day_of_week == 6, DAYS > "2024-10-15"
    rows = forecast(train, table({"closed": 50 * WEEK * ~closed, "stopped": 20 * WEEK * ~stopped, "open": 90 * WEEK}))[
        1
    ]
    assert ((rows["got"] == 0) == (rows["mean"] == 0)).all()
    assert ((rows["high"] == 0) == (rows["mean"] == 0)).all()
    assert error(rows) < 0.04


def test_fixed_dates_and_month_ends_are_learnt_with_no_option(train):
    christmas, pay_day = (DAYS.month == 12) & (DAYS.day == 25), DAYS.is_month_end
    model, rows = forecast(train, table(500 * WEEK * np.where(christmas, 0.1, 1) * np.where(pay_day, 1.8, 1)))
    assert rows["got"].to_numpy() == pytest.approx(rows["mean"].to_numpy(), rel=0.25)
    assert error(rows) < 0.03
    assert "Special days: 25 December (-" in " ".join(str(model).split())


@pytest.mark.parametrize(("shift", "words"), [(0, r"\(\+(49|50|51)%\)"), (-1_000, r"\(\+2[45]\d\)")])
def test_a_holiday_gets_no_credit_for_being_a_months_first_day(shift, words, train, tmp_path):
    frame = table(500 * np.where(DAYS.day == 1, 1.5, 1)).drop(columns="mean")
    summary = " ".join(str(train(frame.assign(y=frame["y"] + shift), holidays="DE")).split())
    assert re.search(f"Special days: day 1 of each month {words}", summary)
    assert "Day(date)" not in summary
    lines = [row.cells[0] for row in effect_table(Store(tmp_path).load("m").fit).rows]
    assert [line for line in lines if line.startswith("day_of_month")] == ["day_of_month(date)=1"]


def test_the_busiest_weekday_of_hourly_rows_is_told_though_nights_are_closed(train, tmp_path):
    hours = pd.date_range("2024-01-01", periods=24 * 70, freq="h")
    means = 60 * (hours.hour >= 9) * np.where((hours.day_of_week == 4) & (hours.hour > 17), 2, 1)
    train(table(means, dates=hours).drop(columns="mean"))
    words = {row.cells[0]: row.cells[-1] for row in shape_table(Store(tmp_path).load("m").fit).rows}
    assert words["weekly(date)"].startswith("is highest on Friday")


def test_a_last_period_that_is_only_a_little_low_is_not_called_unfinished(train):
    frame = table(np.append(np.full(59, 1e6), 0.95e6), dates=pd.date_range("2019-01-01", periods=60, freq="MS"))
    assert "leaves out 1 odd row: 2023-12-01" in messages(train(frame.drop(columns="mean")))


@pytest.mark.parametrize("step", ["h", "D", "W"])
def test_moving_holidays_and_the_days_around_them(step, train):
    dates = pd.date_range({"h": "2023-03-01", "D": "2021-01-01", "W": "2017-01-01"}[step], "2024-04-14", freq=step)
    fridays = holidays.country_holidays("DE", "BY", range(2017, 2025), language="en_US").get_named("Good Friday")
    effects = {
        day - pd.Timedelta(days=back): by for day in pd.to_datetime(fridays) for back, by in ((0, 0.1), (1, 2.5))
    }
    days = pd.Series(1.0, pd.date_range("2016-12-26", "2024-04-14"))
    days.update(pd.Series(effects))
    means = 900 * (days.resample("W").mean() ** 3 if step == "W" else days)[dates.normalize()].to_numpy()
    ahead = int((dates >= "2024-03-20").sum())
    model, rows = forecast(train, table(means, dates=dates), ahead, holidays="DE-BY")
    assert error(rows) < 0.04
    parts = model.predict(rows.nlargest(1, "mean"), explain=True).contributions[0]
    assert max(parts, key=parts.get) in ("Good Friday(date)", "Easter Monday(date)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holidays": "XX"}, "Country XX"),
        ({"holidays": "US", "l2": 1}, "needs --term auto"),
        ({"horizon": 51}, "50 at"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message, train):
    with pytest.raises(InputError, match=message):
        train(table(100 * WEEK)[:100].drop(columns="mean"), **options)


def test_each_series_has_its_own_scale_and_a_new_one_borrows(train):
    sizes, young = {"tiny": 3, "small": 100, "huge": 20_000}, np.where(DAYS > "2024-11-29", 1, np.nan)
    means = {name: size * WEEK for name, size in sizes.items()} | {"new": 2_000 * WEEK * young}
    rows = forecast(train, table(means | {"new and small": 5 * WEEK * young}))[1]
    errors = rows.groupby("item").apply(error)
    assert (errors < pd.Series({"huge": 0.01, "new": 0.04, "new and small": 0.45, "small": 0.04, "tiny": 0.12})).all()
    widths = (rows["high"] - rows["low"]) / np.sqrt(rows["mean"])  # The noise alone would give 3.3.
    assert 2.5 < widths[rows["item"] == "huge"].mean() < widths[rows["item"] == "new"].mean()


@pytest.mark.parametrize("signed", [False, True])
def test_prices_and_promotions_count_in_each_series_scale(signed, train):
    rng, sizes = np.random.default_rng(1), {f"s{at}": 30 * 3.0**at for at in range(6)}
    frame = table({name: size * WEEK[-300:] for name, size in sizes.items()}, dates=DAYS[-300:])
    frame["promotion"], frame["price"] = rng.random(len(frame)) < 0.05, rng.uniform(8, 12, len(frame))
    frame["mean"] *= np.where(frame["promotion"], 1.5 if signed else 4, 1) * (frame["price"] / 10) ** -1.5
    frame["y"] = rng.poisson(frame["mean"]) * np.where(signed & (frame.index == 0), -1, 1)
    rows = forecast(train, frame)[1]
    assert rows.groupby("item").apply(error).max() < (0.08 if signed else 0.06)


def test_a_store_with_prices_may_open_after_the_backtest_began(train):
    frame = table({"old": 400 * WEEK[-200:], "new": np.where(np.arange(200) > 150, 900, np.nan)}, dates=DAYS[-200:])
    frame["price"] = np.random.default_rng(1).uniform(8, 12, len(frame))
    frame["mean"] *= 10 / frame["price"]
    frame["y"] = np.random.default_rng(2).poisson(frame["mean"])
    rows = forecast(train, frame)[1]
    assert error(rows[rows["item"] == "old"]) < 0.03
    assert rows.groupby("item")["got"].sum()["new"] == pytest.approx(28 * 910, rel=0.1)


def test_series_are_judged_one_by_one(train, tmp_path):
    walks = np.exp(np.random.default_rng(0).normal(0, 0.01, (90, 200)).cumsum(axis=1))
    frame = table({f"s{at}": 10 * 1.1**at * WEEK[:200] * each for at, each in enumerate(walks)}, dates=DAYS[:200])
    model, rows = forecast(train, frame, ahead=10, horizon=10)
    inside = rows["y"].between(rows["low"], rows["high"]).groupby(rows["mean"] > rows["mean"].median()).mean()
    assert inside.between(0.85, 0.95).all()
    scaled = model.record["metrics"]["scaled"]
    assert [each["ahead"] for each in scaled["by_step"]] == list(range(1, 11))
    assert scaled["mase"] == pytest.approx(np.mean([each["mase"] for each in scaled["by_step"]]))
    assert f"repeating the last 7 days on {scaled['better']} of 90 series" in " ".join(str(model).split())
    line = fitline.train(frame.drop(columns="mean"), target="y", name="line", store=tmp_path)
    assert "It does not beat repeating the last 7 days" in " ".join(str(line).split())


@pytest.mark.parametrize("values", [[0] * 40, [7] * 40, [0] * 39 + [3], list(range(-5, 5)), [1e-200, 3e-200] * 20])
@pytest.mark.parametrize("count", [1, 3])
def test_dull_series_get_finite_forecasts_of_their_own_size(values, count, train):
    frame = pd.concat(pd.DataFrame({"date": DAYS[: len(values)], "y": values, "k": f"k{at}"}) for at in range(count))
    answer = train(frame, loss="squared").forecast(2, interval=0.9)
    assert np.isfinite([answer.lower, answer.upper]).all()
    assert all(min(values) * 0.999 <= each <= 1.5 * max(values) for each in answer)


def test_days_beside_holidays_get_no_effect_from_noise(train):
    rows = forecast(train, table(40 * WEEK), ahead=56, holidays="US")[1]
    assert (abs(rows["got"] / rows["mean"] - 1) > 0.1).sum() <= 1


def test_hard_cases_come_within_5_percent(reference_data, tmp_path):
    futures = sorted((reference_data / "cases" / "series").glob("*.future.csv"))
    assert len(futures) == 14
    for future in futures:
        past, means = future.with_name(future.name.replace(".future", "")), pd.read_csv(future)["mean"]
        model = fitline.train(past, pd.read_csv(past).columns[-1], term="auto", name=past.stem, store=tmp_path)
        assert (means - model.predict(future)).abs().sum() < 0.05 * means.sum(), past.name


@pytest.mark.parametrize(("numbers", "last"), [(range(1402, 2803, 200), "2019-08-01"), (range(1402, 2830), None)])
def test_a_dip_or_a_steep_season_is_no_step_to_run_away_from(numbers, last, reference_data, train):
    frame = pd.read_parquet(reference_data / "panels" / "m3_monthly.parquet").astype({"date": str})
    frame = frame[frame["series"].isin([f"N{each}" for each in numbers])]
    frame = frame[frame["date"] <= (last or np.unique(frame["date"])[-10])]
    highest = train(frame).forecast(12).to_pandas().groupby("series")["prediction"].max()
    assert (highest / frame.groupby("series")["y"].max()).max() < 2
