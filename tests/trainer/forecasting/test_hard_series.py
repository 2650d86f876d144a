import numpy as np
import pandas as pd
import pytest

import fitline

MONTHS = pd.date_range("2014-01-01", periods=132, freq="MS")


def trained(frame, tmp_path, **options):
    return fitline.train(frame, target="y", term="auto", store=tmp_path, promote="always", **options)


def growing(seed=0):
    noise = np.random.default_rng(seed).normal(size=(2, len(MONTHS)))
    logs = 5 + np.cumsum(0.01 + noise[0] / 60) + 0.2 * np.sin(MONTHS.month.to_numpy()) + noise[1] / 50
    return pd.DataFrame({"date": MONTHS, "y": np.exp(logs)})


def test_quantile_forecasts_lie_on_their_own_sides(tmp_path):
    past, future = growing()[:120], growing()[120:]
    low, mean, high = (
        np.array(trained(past, tmp_path, **options).predict(future))
        for options in ({"loss": "quantile", "quantile": 0.1}, {}, {"loss": "quantile", "quantile": 0.9})
    )
    assert low.mean() < 0.98 * mean.mean() < 1.02 * mean.mean() < high.mean()


def test_a_quantile_forecast_lies_within_its_interval(tmp_path):
    answer = trained(growing()[:120], tmp_path, loss="quantile", quantile=0.1).predict(growing()[120:], interval=0.9)
    assert (np.array(answer.lower) <= answer).all()


def test_steps_under_an_hour_follow_the_day_smoothly(tmp_path):
    moments = pd.date_range("2024-01-01", periods=96 * 21, freq="15min")
    truth = 100 + 30 * np.sin(2 * np.pi * np.arange(len(moments)) / 96)
    frame = pd.DataFrame({"date": moments, "y": truth + np.random.default_rng(0).normal(size=len(moments))})
    assert trained(frame[:-96], tmp_path).predict(frame[-96:]) == pytest.approx(truth[-96:], abs=0.7)


def test_small_series_are_forecast_well_beside_large_ones(tmp_path):
    sizes = {"a": 1e-2, "b": 1.0, "c": 1e3}
    frame = pd.concat(
        growing(at).assign(key=key).eval(f"y = y * {size}") for at, (key, size) in enumerate(sizes.items())
    )
    past, future = frame[frame["date"] < MONTHS[-3]], frame[frame["date"] >= MONTHS[-3]]
    assert trained(past, tmp_path).predict(future) == pytest.approx(future["y"].to_numpy(), rel=0.12)


def test_the_month_within_one_year_takes_no_share_of_the_trend(tmp_path):
    days = pd.date_range("2023-01-01", "2024-01-14")
    frame = pd.DataFrame({"date": days, "month": days.month, "y": 10 * np.minimum(np.arange(len(days)) // 30.5, 11)})
    frame["y"] += 50 + np.random.default_rng(0).normal(size=len(days))
    assert trained(frame[:365], tmp_path).predict(frame[365:]) == pytest.approx([160] * 14, abs=15)


def test_a_given_penalty_keeps_the_targets_units(tmp_path):
    model = trained(growing(), tmp_path, l1=1)
    assert model.metrics.test.rmse < model.metrics.line.rmse
