from datetime import date, timedelta

import numpy as np
import pytest

import fitline
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.records.reader import RecordReader
from fitline_models.inference.screening import Screen
from fitline_models.reporting.shapes import shape_table
from tests.support.building import fit_of, rows_of, version_of, write_csv

AUTO = {"term": ("auto",)}
SEEDS = pytest.mark.parametrize("seed", range(3))


def predicted(fit, columns):
    return fit.model.predict(rows_of(columns, fit.model.features))


@SEEDS
def test_a_dozen_rare_values_are_not_memorised(seed):
    rng = np.random.default_rng(seed)
    pool, area = np.append(np.linspace(200, 800, 13), np.zeros(1_987)), rng.uniform(0, 3, 2_000)
    y = area**2 + (pool > 0) * rng.normal(2, 5, 2_000) + rng.normal(0, 0.3, 2_000)
    fit = fit_of({"pool": pool, "area": area, "y": y}, "y", test_size=0, **AUTO)
    steps = np.diff(predicted(fit, {"pool": pool[:13], "area": np.ones(13)}))
    assert np.abs(steps).max() < 2


@SEEDS
def test_a_spike_at_zero_stays_at_zero(seed):
    rng = np.random.default_rng(seed)
    balance = rng.integers(1, 1_000, 2_000) * (rng.random(2_000) < 0.6)
    y = np.where(balance == 0, 100, 40 + balance / 20) + rng.normal(0, 3, 2_000)
    fit = fit_of({"balance": balance, "y": y}, "y", **AUTO)
    assert predicted(fit, {"balance": [0, 5, 10, 20]}) == pytest.approx([100, 40, 40, 41], abs=2)


def test_a_straight_effect_goes_on_and_a_curve_says_that_it_is_capped():
    went_on = []
    for rng in map(np.random.default_rng, range(6)):
        size, z = rng.uniform(0, 10, (2, 2_000))
        y = 50 + 10 * size + 20 * np.sin(z) + rng.normal(0, 3, 2_000)
        version = version_of({"size": size, "z": z, "y": y}, "y", **AUTO)
        rows = rows_of({"size": [14.5, 5, 5], "z": [3, 11, 10]}, version.fit.model.features)
        answer = Predictor(version).predict(rows)
        capped = {each.field for each in answer.notices if "held at the nearer end" in each.problem}
        went_on.append(abs(answer.predictions[0] - 195 - 20 * np.sin(3)) < 1.5)
        assert capped == ({"z"} if went_on[-1] else {"size", "z"})
        assert answer.predictions[1] == pytest.approx(answer.predictions[2])
    assert sum(went_on) >= 5  # Chance bends about one in fifteen.


def test_timestamps_of_events_get_their_hour_and_weekday(tmp_path):
    rng = np.random.default_rng(0)
    moments = np.datetime64("2023-01-02") + np.sort(rng.integers(0, 200 * 1_440, 3_000)).astype("m8[m]")
    minutes = (moments - moments.astype("M8[D]")).astype(int)
    weekend = ~np.is_busday(moments.astype("M8[D]"))
    y = 20 + 10 * np.sin(minutes // 60 / 3) + 8 * weekend + rng.normal(0, 2, 3_000)
    write_csv(path := tmp_path / "waits.csv", {"when": moments.astype(str).tolist(), "y": y})
    assert fitline.train(path, "y", store=tmp_path / "store", term=["auto"]).record["metrics"]["test"]["r2"] > 0.9


def test_a_dates_last_weeks_are_not_carried_on_for_ever():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 300, 4_000)
    y = 50 + 10 * np.cos((days - 299) / 8) + rng.normal(size=4_000)
    dates = [date(2023, 1, 1) + timedelta(int(each)) for each in (*days, 299, 350)]
    fit = fit_of({"day": dates[:-2], "y": y}, "y", **AUTO)
    assert predicted(fit, {"day": dates[-2:]}) == pytest.approx([60, 50], abs=2)


def test_whole_number_postcodes_are_tried_as_levels_and_a_new_one_is_the_average():
    rng = np.random.default_rng(0)
    codes, which = rng.choice(np.arange(1_000, 9_999, 2), 300, replace=False), rng.integers(0, 300, 6_000)
    y = 100 + rng.normal(0, 3, 300)[which] + rng.normal(size=6_000)
    fit = fit_of({"postcode": codes[which], "y": y}, "y", **AUTO)
    assert fit.record.metrics.test.rmse < 1.15
    assert predicted(fit, {"postcode": [5_001]}) == pytest.approx(100, abs=1.5)
    rows = RecordReader(fit.model.features).read([{"postcode": int(each)} for each in (codes[0], 5_001, 999, codes[1])])
    (warning,) = Screen(fit.model).check(rows, False, False)[1]
    assert warning.rows.tolist() == [1, 2]


def test_a_level_gets_a_curve_of_its_own_where_the_rows_show_one():
    rng = np.random.default_rng(0)
    who, year = rng.integers(0, 200, 8_000), rng.uniform(0, 1, 8_000)
    y = rng.normal(0, 2, 200)[who] * np.sin(3 * year) + rng.normal(0, 0.3, 8_000)
    fit = fit_of({"country": [f"c{each}" for each in who], "year": year, "y": y}, "y", **AUTO)
    assert fit.record.metrics.test.rmse < 0.7 * fit.record.metrics.line.rmse


def test_a_flag_is_told_by_its_two_values():
    rng = np.random.default_rng(0)
    flag, x = rng.integers(0, 2, 1_000), rng.uniform(0, 3, 1_000)
    fit = fit_of({"flag": flag, "x": x, "y": 5 * flag + np.sin(3 * x) + rng.normal(0, 0.2, 1_000)}, "y", **AUTO)
    assert shape_table(fit).rows[0].cells[3] == "is higher at 1 than at 0"


def test_of_many_numbers_the_few_that_bend_get_curves():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (80, 3_000))
    y = x[:10].sum(axis=0) + np.sin(3 * x[70]) + x[75] ** 2 + rng.normal(0, 0.3, 3_000)
    assert fit_of({f"x{at}": each for at, each in enumerate(x)} | {"y": y}, "y", **AUTO).record.metrics.test.rmse < 0.36
