import numpy as np
import pytest

from fitline_models.core.metrics import Errors
from fitline_models.monitoring.entries import Expectation, expectation_of
from fitline_models.monitoring.summary import Day, ScoreSums, Summary
from tests.support.building import rows_of, version_of

NOISES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy": lambda rng, size: rng.standard_t(2.5, size),
    "skewed": lambda rng, size: rng.lognormal(size=size) - np.exp(0.5),
}


def day_of(errors, day=0, version=1, shadow=False, expected=0.8, constant=10.0):
    sums, rows = Errors.of(errors, 0.0), len(errors)
    return Day(day, version, shadow, ScoreSums(rows, sums, sums, sums, constant * rows, expected * rows))


def judge(days, expectations):
    return Summary(expectations=expectations).decay(days)


def share_decayed(noise, held_out, rows, factor, runs):
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        expected = Expectation(1, 0, np.abs(noise(rng, held_out)).mean(), None, held_out)
        found += judge([day_of(factor * noise(rng, rows), expected=expected.mae)], {1: expected}).decayed
    return found / runs


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("held_out", "rows"), [(4, 500), (10, 20), (10, 2000), (50, 50), (50, 2000), (1000, 20)])
def test_unchanged_errors_are_called_decayed_once_in_100_at_most(noise, held_out, rows):
    assert share_decayed(NOISES[noise], held_out, rows, 1, runs=600) <= 0.01


@pytest.mark.parametrize(("noise", "factor"), [("normal", 1.5), ("heavy", 2), ("skewed", 2)])
def test_larger_errors_are_noticed(noise, factor):
    assert share_decayed(NOISES[noise], 200, 300, factor, runs=200) > 0.95


def test_a_clear_but_slight_rise_is_no_decay():
    assert share_decayed(NOISES["normal"], 20_000, 20_000, 1.15, runs=5) == 0


def test_a_good_past_does_not_hide_a_bad_present_nor_a_bad_past_a_recovery():
    rng, expected = np.random.default_rng(0), {1: Expectation(1, 0, 0.8, None, 1000)}
    assert judge([day_of(rng.normal(size=50_000)), day_of(rng.normal(0, 2, 300), day=1)], expected).decayed
    assert not judge([day_of(rng.normal(0, 2, 50_000)), day_of(rng.normal(size=300), day=1)], expected).decayed
    assert judge([day_of(rng.normal(0, 99, 19))], expected) is None


def test_a_nightly_retrain_does_not_hide_decay_and_a_proven_version_ends_it():
    rng, expected = np.random.default_rng(0), {each: Expectation(each, 0, 0.8, None, 200) for each in range(1, 12)}
    days = [day_of(rng.normal(0, 2, 15), day=each, version=each) for each in range(1, 11)]
    assert Summary(expectations=expected, days=days).verdict(live=11)[0].decayed
    days.append(day_of(rng.normal(size=300), day=10, version=11, shadow=True))
    assert not Summary(expectations=expected, days=days).verdict(live=11)[0].decayed
    assert Summary(expectations=expected, days=days).verdict(live=10)[0].decayed


@pytest.mark.parametrize(
    ("noise", "recipe"), [(1, {}), (0, {}), (1, {"test_size": 0}), (1, {"weight": "w"}), (1, {"loss": "absolute"})]
)
def test_real_fits_expect_what_new_rows_then_show(noise, recipe):
    rng = np.random.default_rng(1)

    def table(rows):
        columns = {f"x{at}": rng.normal(size=rows) for at in range(20)}
        weights = rng.lognormal(0, 2, rows) if "weight" in recipe else 1
        columns["y"] = sum(columns.values()) + noise * rng.normal(size=rows) / np.sqrt(weights)
        return columns | ({"w": weights} if "weight" in recipe else {})

    version, new = version_of(table(100), "y", **recipe), table(2000)
    errors = version.fit.model.predict(rows_of(new, version.fit.model.features)) - new["y"]
    by = expectation_of(version)
    assert not judge([day_of(errors, expected=by.mae)], {1: by}).decayed
    assert judge([day_of(errors * 10 + 1, expected=by.mae)], {1: by}).decayed
