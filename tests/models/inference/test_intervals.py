"""Intervals that fit the row, and predictions that say when they are doubtful."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitline
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.version import Fit
from fitline_models.registry.store.codec import decode, encode
from tests.support.building import rows_of, version_of

NOISES = {
    "even": lambda rng, mean: 50 + mean + rng.normal(size=len(mean)),
    "prices": lambda rng, mean: np.exp(mean + 0.5 * rng.normal(size=len(mean))),
    "fan": lambda rng, mean: mean + np.exp(0.4 * mean) * rng.standard_t(4, len(mean)),
    "counts": lambda rng, mean: rng.poisson(np.exp(0.8 * mean)),
    "claims": lambda rng, mean: np.exp(mean / 2 + rng.normal(size=len(mean))) * (rng.random(len(mean)) < 0.6),
}


def table(noise, rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    return {"a": a, "b": b, "y": NOISES[noise](rng, a + b / 2)}


def ask(version, columns, level=0.9):
    return Predictor(version).predict(rows_of(columns, version.fit.model.features), PredictOptions(level))


def by_fifth(predictions, lower, upper, actual):
    inside = (np.array(lower) <= actual) & (actual <= np.array(upper))
    return np.array([inside[rows].mean() for rows in np.array_split(np.argsort(predictions), 5)])


@pytest.mark.parametrize(
    ("noise", "recipe", "method"),
    [
        ("even", {}, "student_t"),
        ("even", {"errors": "robust"}, "calibrated"),
        ("prices", {}, "calibrated"),
        ("prices", {"log_target": True, "l2": 0.01}, "calibrated"),
        ("prices", {"term": ("auto",)}, "calibrated"),
        ("fan", {"loss": "huber"}, "calibrated"),
        ("fan", {"loss": "quantile", "quantile": 0.8}, "calibrated"),
        ("counts", {"loss": "poisson"}, "calibrated"),
        ("claims", {}, "calibrated"),
    ],
)
def test_each_fifth_of_the_predictions_is_covered(noise, recipe, method):
    version, new = version_of(table(noise, 5_000, 0), "y", **recipe), table(noise, 20_000, 1)
    version = replace(version, fit=decode(Fit, encode(version.fit), "the fit"))
    answer = ask(version, new)
    lower, upper = answer.bounds
    assert version.fit.uncertainty.method == method
    assert np.abs(by_fifth(answer.predictions, lower, upper, new["y"]) - 0.9).max() <= 0.05
    assert version.fit.record.metrics.coverage == pytest.approx(0.9, abs=0.04)
    assert (lower.min() >= 0) == (new["y"].min() >= 0)
    assert ((lower <= answer.predictions) | (lower == 0)).all()
    assert (answer.predictions <= upper).all()
    wider = ask(version, new, 0.99).bounds
    assert np.mean((wider[0] <= new["y"]) & (new["y"] <= wider[1])) == pytest.approx(0.99, abs=0.008)


def test_classical_is_one_width_and_its_coverage_is_not_assumed():
    version, new = version_of(table("prices", 5_000, 0), "y", errors="classical"), table("prices", 5_000, 1)
    lower, upper = ask(version, new).bounds
    assert np.ptp(upper - lower) < 0.01 * (upper - lower).mean()
    assert lower.min() < 0
    assert version.fit.record.metrics.coverage > 0.94


def test_least_squares_needs_no_held_out_rows_and_takes_any_level():
    version = version_of(table("fan", 2_000, 0), "y", test_size=0)
    widths = [np.ptp(ask(version, {"a": [0], "b": [0]}, level).bounds) for level in (0.01, 0.5, 0.999, 1 - 1e-9)]
    assert (version.fit.uncertainty.method, version.fit.record.metrics.coverage) == ("calibrated", None)
    assert (np.diff(widths) > 0).all()


@pytest.mark.parametrize("recipe", [{}, {"l2": 0.001}])
def test_a_row_gets_the_interval_for_its_weight(tmp_path, recipe):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=8_000), rng.choice([1, 100], 8_000)
    rows = pl.DataFrame({"x": x, "n": weight, "y": x + rng.normal(size=8_000) / np.sqrt(weight)})
    model = fitline.train(rows[:4_000], "y", weight="n", store=tmp_path, **recipe)
    for _, alike in rows[4_000:].group_by("n"):
        assert model.score(alike, interval=0.9).coverage == pytest.approx(0.9, abs=0.03)
    with pytest.warns(fitline.FitlineWarning, match="mean weight. See row 3."):
        answer = model.predict([{"x": 0, "N": 1}, {"x": 0, "n": "100"}, {"x": 0}, {"x": 0, "n": "?!"}], interval=0.9)
    light, heavy, unweighted, unreadable = np.subtract(answer.upper, answer.lower)
    assert light == pytest.approx(10 * heavy, rel=0.01)
    assert heavy < unweighted == unreadable < light


def twins():
    rng = np.random.default_rng(0)
    total = rng.uniform(40, 200, 60).round()
    return {"total": total, "usable": total, "age": rng.uniform(0, 9, 60), "y": 5 * total + rng.normal(size=60)}


def missing_pair():
    zone, kind = ["north", "north", "south"] * 20, ["flat", "house", "flat"] * 20
    return {"zone": zone, "kind": kind, "y": np.tile([150, 350, 100], 20) + np.random.default_rng(0).normal(size=60)}


@pytest.mark.parametrize(
    ("columns", "recipe", "new", "named"),
    [
        (twins(), {}, {"total": [100, 150], "usable": [100, 50], "age": [1, 1]}, '"total" and "usable",'),
        (twins(), {"l2": 1e-4}, {"total": [100, 150], "usable": [100, 50], "age": [1, 1]}, '"total" and "usable",'),
        (twins(), {"term": ("auto",)}, {"total": [100, 150], "usable": [100, 50], "age": [1, 1]}, '"usable",'),
        (missing_pair(), {"interactions": True}, {"zone": ["north", "south"], "kind": ["house"] * 2}, '"kind",'),
    ],
)
def test_an_undetermined_row_says_so_and_has_no_narrow_interval(columns, recipe, new, named):
    version = version_of(columns, "y", **recipe)
    answer = ask(version, new, 0.8)
    (notice,), widths = answer.notices, answer.bounds[1] - answer.bounds[0]
    assert (notice.first, named in notice.problem) == ((1,), True)
    assert widths[0] < 0.1 * np.ptp(columns["y"]) < 0.1 * widths[1]
    assert not ask(version, columns, 0.8).notices


def test_a_pair_that_was_never_seen_is_determined_if_effects_add_up():
    assert not ask(version_of(missing_pair(), "y"), {"zone": ["south"], "kind": ["house"]}).notices


def test_a_prediction_can_be_doubtful_though_each_value_is_usual():
    rng = np.random.default_rng(0)
    gross = rng.uniform(0, 100, 80)
    cost = gross - rng.uniform(1, 9, 80)
    version = version_of({"gross": gross, "cost": cost, "y": gross - cost + rng.normal(size=80) / 9}, "y")
    answer = ask(version, {"gross": [50, 20, 90], "cost": [45, 80, 10]})
    assert [(each.first, each.problem.split()[3]) for each in answer.notices] == [((1,), "negative,"), ((2,), "far")]
    assert answer.bounds[0][1] == 0 < answer.bounds[1][1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("recipe", [{}, {"term": ["auto"]}])
def test_each_fifth_of_california_is_covered(reference_data, tmp_path, recipe):
    rows = pl.read_csv(reference_data / "tables" / "california_housing.csv").sample(fraction=1, shuffle=True, seed=0)
    model = fitline.train(rows[:6_000], "median_house_value", store=tmp_path, **recipe)
    answer = model.predict(rows[6_000:], interval=0.9, unknown="average")
    fifths = by_fifth(*np.array([answer, answer.lower, answer.upper]), rows[6_000:, "median_house_value"].to_numpy())
    assert np.abs(fifths - 0.9).max() <= 0.05
    assert min(answer.lower) >= 0


def test_rare_and_new_levels_get_wider_intervals_that_hold():
    def visits(ids, seed):
        noise = np.random.default_rng(seed).normal(size=len(ids))
        return {"customer": [f"c{at}" for at in ids], "y": effects[ids] + noise}

    effects = np.random.default_rng(0).normal(0, 3, 6000)
    common, rare, new = np.arange(200), np.arange(200, 3000), np.arange(3000, 6000)
    version, widths = version_of(visits(np.append(common.repeat(30), rare), 1), "y", term=("auto",)), []
    for ids in (common.repeat(10), rare, new):
        lower, upper = ask(version, rows := visits(ids, 2)).bounds
        assert np.mean((lower <= rows["y"]) & (rows["y"] <= upper)) == pytest.approx(0.9, abs=0.04)
        widths.append(np.mean(upper - lower))
    assert 1.2 * widths[0] < widths[1] < widths[2] / 2
