import warnings

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline_models.core.errors import InputError
from fitline_models.registry.store import Store
from tests.support.building import fit_of


@pytest.fixture
def train(tmp_path):
    def trained(frame, **options):
        frame.to_csv(path := tmp_path / "series.csv", index=False)
        return fitline.train(path, target="y", store=tmp_path, name="m", promote="always", **options)

    return trained


@pytest.fixture
def next_rows(tmp_path):
    def rows(periods):
        ahead = fitline.load("m", store=tmp_path).forecast(periods)
        return pd.DataFrame({Store(tmp_path).load("m").fit.record.series.date: ahead.dates, **ahead.series})

    return rows


def seasonal(dates, seed=0, noise=1.0):
    years = (dates - dates[0]).days.to_numpy() / 365.25
    truth = 100 + 10 * years + 15 * np.sin(2 * np.pi * dates.day_of_year.to_numpy() / 365.25)
    return pd.DataFrame({"date": dates, "y": truth + noise * np.random.default_rng(seed).normal(size=len(dates))})


def codes(model):
    return [finding.code for finding in model.findings]


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "QE", "W", "2W", "D", "B"])
def test_every_usual_step_is_continued_through_gaps_and_disorder(step, train, next_rows):
    whole = seasonal(pd.date_range("2016-01-01", "2023-12-31" if step not in "DB" else "2019-06-30", freq=step))
    past, future = whole[:-4], whole[-4:]
    kept = pd.concat([past[:-1].sample(frac=0.9, random_state=0), past[-1:]])
    model = train(kept, term="auto")
    assert list(pd.to_datetime(next_rows(4)["date"])) == list(future["date"])
    assert np.abs(np.array(model.predict(next_rows(4))) - future["y"]).mean() < 2.5
    assert model.metrics.test.mae < model.metrics.last_season.mae


def test_a_plain_line_is_judged_on_its_future_and_told_of_the_cycle(train):
    frame = seasonal(pd.date_range("2016-01-01", periods=96, freq="MS"))
    model, days = train(frame), (frame["date"] - pd.Timestamp(0)).dt.days.to_numpy()
    misses, repeated = [], []
    for cut in (48, 60, 72, 84):
        line, actual = np.polyfit(days[:cut], frame["y"][:cut], 1), frame["y"][cut : cut + 12].to_numpy()
        misses += list(actual - np.polyval(line, days[cut : cut + 12]))
        repeated += list(actual - frame["y"][cut - 12 : cut])
    assert model.metrics.test.mae == pytest.approx(np.abs(misses).mean())
    assert model.metrics.last_season.mae == pytest.approx(np.abs(repeated).mean())
    assert codes(model) == ["seasonal"]
    assert codes(train(frame, term="month(date)")) == []


def test_auto_choices_use_the_origins(train):
    steps = np.random.default_rng(3).normal(size=400)
    frame = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=400), "y": steps.cumsum()})
    assert train(frame, degree="auto").record["training"]["degree"] <= 2  # Random folds would ask for 8 or more.
    assert "seasonal" not in codes(train(frame))


def test_a_table_that_merely_has_a_date_is_no_series(train):
    rng = np.random.default_rng(0)
    for days in (60, 400, 2_000):
        dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, days, 300), "D")
        frame = pd.DataFrame({"date": dates, "city": rng.choice(list("abc"), 300), "rooms": rng.integers(1, 5, 300)})
        model = train(frame.assign(y=frame["rooms"] + rng.normal(size=300)))
        assert model.record["series"] is None


@pytest.mark.parametrize("step", ["MS", "D"])
def test_one_year_of_rows_invents_no_yearly_cycle(step, train):
    model = train(seasonal(pd.date_range("2023-01-01", "2023-12-31", freq=step)), term="auto")
    assert model.record["series"]
    assert not [name for name in model.coefficients if "month(" in name or name.startswith("yearly_")]


@pytest.mark.parametrize("options", [{}, {"term": "auto"}])
def test_a_series_that_is_never_negative_is_never_forecast_below_zero(options, train, next_rows):
    counts = np.random.default_rng(0).poisson(np.linspace(30, 0.2, 60))
    model = train(pd.DataFrame({"date": pd.date_range("2019-01-01", periods=60, freq="MS"), "y": counts}), **options)
    ahead = model.predict(next_rows(12), interval=0.9)
    assert min(ahead) >= 0
    assert min(ahead.lower) >= 0


def test_hour_and_weekday_are_those_of_the_time_as_written(train):
    moments = pd.date_range("2024-02-15", periods=24 * 70, freq="h", tz="America/New_York")  # The clocks change.
    y = (
        10
        + 5 * (moments.hour == 22)
        + 3 * (moments.day_of_week == 6)
        + np.random.default_rng(0).normal(size=len(moments)) / 9
    )
    model = train(pd.DataFrame({"date": [each.isoformat() for each in moments], "y": y}), term="auto")
    asked = ["2024-04-26T22:00:00-04:00", "2024-04-28T21:00:00-04:00", "2024-04-29T02:00:00-04:00"]
    assert model.predict([{"date": each} for each in asked]) == pytest.approx([15, 13, 10], abs=0.3)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("names", [str, int])
def test_many_stores_and_products_in_one_table(names, loss, train, next_rows):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(1, 9), ["tea", "jam"], pd.date_range("2023-01-02", periods=154)])
    frame = index.to_frame(index=False, name=["site", "product", "date"])
    size = rng.lognormal(2.5, 1, (9, 2))[frame["site"], 1 * (frame["product"] == "tea")]
    frame["truth"] = size * np.where(frame["date"].dt.day_of_week > 4, 1.8, 1)
    frame["y"], frame["site"] = (
        rng.poisson(frame["truth"]),
        frame["site"].map(lambda at: f"s{at}" if names is str else at),
    )
    closed = frame["site"] == frame["site"].iloc[0]
    past = frame[(frame["date"] < "2023-05-22") & ~(closed & (frame["date"] > "2023-04-01"))]
    model = train(past.drop(columns="truth").sample(frac=1, random_state=0), term="auto", loss=loss)
    assert model.record["series"]["keys"] == ["site", "product"]

    with pytest.warns(fitline.FitlineWarning, match="had ended"):
        ahead = next_rows(14)
    answer = model.predict(ahead, interval=0.9)
    found = ahead.assign(date=pd.to_datetime(ahead["date"]), got=answer, low=answer.lower, high=answer.upper).merge(
        frame
    )
    assert len(found) == len(ahead) == 7 * 2 * 14
    assert np.abs(found["got"] - found["truth"]).sum() < 0.09 * found["truth"].sum()
    assert 0.83 < found["y"].between(found["low"], found["high"]).mean() <= 0.99


def test_intervals_widen_and_a_far_forecast_warns(train, next_rows):
    model = train(seasonal(pd.date_range("2016-01-01", periods=96, freq="MS")), term="auto")
    near = model.predict(next_rows(24), interval=0.9, explain=True)
    widths = np.ptp(np.array([near.lower, near.upper]) ** (0.5 if model.record["training"]["log_scale"] else 1), axis=0)
    assert (np.diff(widths) > 0).all()
    assert list(near.contributions[0]) == ["trend(date)", "yearly(date)"]
    with pytest.warns(fitline.FitlineWarning, match="date"):
        model.predict(next_rows(60))


def test_other_columns_count_and_the_forecast_asks_for_them(train, next_rows):
    frame = seasonal(pd.date_range("2021-01-01", periods=200, freq="W"))
    frame["price"] = np.random.default_rng(1).uniform(1, 3, 200)
    model = train(frame.assign(y=frame["y"] - 20 * frame["price"]), term="auto")
    cheap, dear = model.predict([{"date": "2024-11-03", "price": each} for each in (1.5, 2.5)])
    assert cheap - dear == pytest.approx(20, abs=1.5)
    with pytest.raises(InputError, match=r'needs "price".*use predict'):
        next_rows(3)


def stores(first_months, names="abcdefghijklmnopqrst"):
    frames = (
        seasonal(pd.date_range("2020-01-01", periods=60, freq="MS"), seed=at).assign(store=names[at])[first:]
        for at, first in enumerate(first_months)
    )
    return pd.concat(frame.assign(y=frame["y"] + 50 * at) for at, frame in enumerate(frames))


@pytest.mark.parametrize("options", [{}, {"term": "auto"}])
def test_a_blank_date_leaves_a_series_a_series(options, train):
    frame = seasonal(pd.date_range("2016-01-01", periods=108, freq="MS"))
    clean, blank = train(frame, **options), train(frame.assign(date=frame["date"].mask(frame.index == 20)), **options)
    assert blank.record["series"] == clean.record["series"]
    assert blank.forecast(3) == pytest.approx(clean.forecast(3), abs=2)


def test_a_chain_that_opens_stores_is_judged_on_those_that_were_open(train):
    model = train(stores([0, 0, *range(40, 52)]), term="auto")
    assert model.record["series"]["keys"] == ["store"]
    assert len(model.forecast(1)) == 14
    assert model.metrics.test.mae < 40  # A store that no fit had seen would be missed by hundreds.


@pytest.mark.parametrize(
    ("step", "count", "is_open"),
    [
        ("h", 24 * 35, lambda dates: (dates.hour >= 9) & (dates.hour < 17) & (dates.day_of_week < 5)),
        ("D", 200, lambda dates: dates.day_of_week != 6),
        ("MS", 120, lambda dates: (dates.month >= 5) & (dates.month <= 9)),
    ],
)
def test_times_that_never_have_a_row_are_not_forecast(step, count, is_open, train):
    dates = pd.date_range("2010-01-04", periods=count, freq=step)
    dates = dates[is_open(dates)]
    ahead = train(seasonal(dates[:-10])).forecast(10)
    assert list(pd.to_datetime(ahead.dates)) == list(dates[-10:])


@pytest.mark.parametrize(("step", "seconds"), [("D", 86_400), ("h", 3_600), ("5min", 300)])
def test_readings_that_are_stamped_a_little_late_keep_their_step(step, seconds, train):
    late = pd.to_timedelta(np.random.default_rng(0).integers(0, seconds // 20, 200), "s")
    model = train(seasonal(pd.date_range("2024-01-01", periods=200, freq=step) + late))
    assert model.record["series"]["frequency"]["size"] == seconds


def test_what_never_changes_within_a_series_is_carried_into_its_future(train):
    facts = pd.DataFrame(
        {
            "store": list("abcd"),
            "region": ["north", "south", "north", "south"],
            "size": [80.5, 120.0, None, 95.25],
            "opened": ["2001-05-06", "1999-01-02", "2010-10-10", "2005-03-04"],
        }
    )
    frame = stores([0] * 4).merge(facts)
    model = train(frame)
    assert model.forecast(1) == pytest.approx(model.predict(facts.assign(date="2025-01-01")))
    frame.loc[0, "size"] = 70.0  # Once, long ago.
    with pytest.raises(InputError, match=r'also needs "size"\.'):
        train(frame).forecast(1)


def test_a_pair_of_keys_that_never_met_is_predicted_with_a_warning(train):
    frame = stores([0] * 4)
    model = train(pd.concat([frame.assign(item="tea"), frame[frame["store"] != "a"].assign(item="jam")]), term="auto")
    assert model.forecast(1).warnings == []
    with pytest.warns(fitline.FitlineWarning, match=r'"store", in 1 row: no such series was learnt.*row 1'):
        model.predict([{"date": "2025-01-01", "store": "a", "item": each} for each in ("tea", "jam")])


def test_noise_is_no_useful_forecast_for_beating_its_own_last_season(train):
    noise = np.random.default_rng(0).normal(size=300)
    model = train(pd.DataFrame({"date": pd.date_range("2020-01-01", periods=300), "y": noise}))
    assert model.metrics.test.mae < 0.9 * model.metrics.last_season.mae
    assert "a constant guess" in str(model)
    assert "useful" not in str(model)


def test_whole_years_are_dates_with_their_format(train):
    frame = pd.DataFrame({"year": range(1990, 2020), "y": np.arange(30) + np.random.default_rng(0).normal(size=30)})
    with pytest.raises(InputError, match="--date year"):
        train(frame).forecast(1)
    assert train(frame, date_format="%Y").forecast(2) == pytest.approx([30, 31], abs=1)


PROPHET = {
    "airline": (12, 31.01),
    "co2": (24, 0.876),
    "electricity": (336, 0.326),
    "bike": (28, 1177),
    "drivers": (12, 135.9),
}


@pytest.mark.slow
def test_the_reference_series_beat_prophet_with_intervals_that_hold(reference_data, train):
    ratios, inside = [], []
    for name, (horizon, prophet) in PROPHET.items():
        frame, misses = pd.read_csv(reference_data / "series" / f"{name}.csv"), []
        frame = frame.rename(columns={frame.columns[-1]: "y"})
        for back in (4, 3, 2, 1):
            model, future = train(frame[: -back * horizon], term="auto"), frame[-back * horizon :][:horizon]
            with warnings.catch_warnings(action="ignore", category=fitline.FitlineWarning):
                answer = model.predict(future, interval=0.9)
            misses.append(np.abs(future["y"] - answer).mean())
            inside.append(future["y"].between(answer.lower, answer.upper).mean())
        ratios.append(np.mean(misses) / prophet)
    assert np.exp(np.log(ratios).mean()) <= 0.8
    assert 0.83 <= np.mean(inside) <= 0.96


def test_a_retrained_forecast_records_that_it_still_accepts_blanks():
    price, noise = np.random.default_rng(0).normal(size=(2, 100))
    columns = {"day": (np.datetime64("2024-01-01") + np.arange(100)).tolist(), "price": price, "y": 50 - price + noise}
    live = fit_of(columns | {"price": np.where(np.arange(100) == 5, np.nan, price)}, "y", term=("auto",))
    fit = fit_of(columns, "y", earlier=live.model.features, term=("auto",))
    assert fit.record.is_forecast
    assert [each.nullable for each in fit.record.features] == [each.nullable for each in fit.model.features]
    assert fit.record.features[1].nullable
