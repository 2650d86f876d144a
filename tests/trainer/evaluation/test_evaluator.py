from datetime import date, timedelta

import numpy as np
import pytest

from fitline_models.model.holdout import row_keys
from fitline_trainer.diagnostics.sampling import MAX_POINTS
from fitline_trainer.solvers import problem
from tests.support.building import fit_of, rows_of


def table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x, city = rng.normal(size=rows), rng.choice(["Oslo", "Rome"], rows)
    return {"x": x, "city": city.tolist(), "y": 3 * x + (city == "Rome") + rng.exponential(size=rows)}


def cubic(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, 40)
    return {"x": x, "y": 0.5 * x**3 - x**2 - x + 2 + rng.normal(size=40)}


def held_out(fit, columns):
    rows = rows_of(columns, fit.model.features, "y")
    return fit.evaluation.holdout.holds(rows, row_keys(fit.model.features, rows), np.arange(len(rows)))


@pytest.mark.parametrize("recipe", [{}, {"l1": "auto", "degree": "auto"}, {"loss": "absolute"}])
def test_the_evaluation_fit_is_a_fit_on_the_other_rows_alone(recipe):
    columns = table()
    columns["x"][::9] = np.nan
    columns["city"][:30] = [f"town {index}" for index in range(30)]
    fit = fit_of(columns, "y", **recipe)
    held = held_out(fit, columns)
    seen, unseen = ({name: np.array(each)[side].tolist() for name, each in columns.items()} for side in (~held, held))
    alone = fit_of(seen, "y", test_size=0, **recipe)
    misses = np.array(unseen["y"]) - alone.model.predict(rows_of(unseen, alone.model.features))
    constant = (np.median if "loss" in recipe else np.mean)(seen["y"])

    assert fit.record.rows.held_out == held.sum()
    assert fit.record.training.l1 == pytest.approx(alone.record.training.l1)
    assert (fit.record.metrics.test.mse, fit.record.metrics.test.mae) == pytest.approx(
        (np.mean(misses**2), np.abs(misses).mean()), rel=1e-5
    )
    assert fit.record.metrics.baseline.mae == pytest.approx(np.abs(unseen["y"] - constant).mean())


@pytest.mark.parametrize(
    "recipe", [{}, {"no_intercept": True}, {"l2": "auto"}, {"loss": "huber"}, {"weight": "w"}, {"split": "last"}]
)
@pytest.mark.parametrize("wild", [False, True])
def test_subtracting_the_held_out_rows_gives_the_fit_on_the_others(monkeypatch, recipe, wild):
    rng = np.random.default_rng(0)
    x, w = rng.normal(1, 1, 500), rng.uniform(1, 5, 500)
    columns = {"x": x, "w": w, "y": 3 * x + w + rng.exponential(size=500)}
    if wild:  # One held-out row has nearly all of a column's spread.
        x[-1], recipe = 1e12, recipe | {"split": "last"}
    direct = fit_of(columns, "y", **recipe)
    monkeypatch.setattr(problem, "HELD_CELLS", 0)
    subtracted = fit_of(columns, "y", parts=3, **recipe)

    rows = rows_of(columns, direct.model.features)
    assert subtracted.evaluation.model.predict(rows) == pytest.approx(direct.evaluation.model.predict(rows), rel=1e-8)
    assert subtracted.record.metrics.baseline.mse == pytest.approx(direct.record.metrics.baseline.mse, rel=1e-8)


@pytest.mark.parametrize("recipe", [{}, {"no_intercept": True}, {"l2": 0.1}, {"weight": "w"}])
@pytest.mark.parametrize("late", [None, "level", "reference level", "rare level", "drift"])
def test_held_out_levels_and_blanks_never_shape_a_large_tables_score(monkeypatch, recipe, late):
    rng = np.random.default_rng(0)
    x, w, codes = np.tile(rng.normal(size=400), 5), rng.uniform(1, 1.1, 2000), rng.integers(-3, 40, 2000).clip(0)
    x[::10] = np.nan
    if late == "drift":
        x[1600:] += 1
    elif late == "rare level":
        codes[1597:1602] = 99
    elif late:
        codes[1600 : 1700 if late == "level" else None] = 99
    y = 3 * np.nan_to_num(x) + np.sin(codes) + rng.normal(size=2000)
    columns = {"city": [f"city {code}" for code in codes], "x": x, "y": y} | ({"w": w} if "weight" in recipe else {})
    direct = fit_of(columns, "y", split="last", **recipe)
    monkeypatch.setattr(problem, "HELD_CELLS", 0)
    subtracted = fit_of(columns, "y", split="last", parts=3, **recipe)

    close = 1e-4 if "weight" in recipe else 1e-8  # Weights move the mean that fills a blank.
    assert subtracted.record.metrics.test.mse == pytest.approx(direct.record.metrics.test.mse, rel=close)


def test_a_row_keeps_its_side_when_rows_are_appended_or_repeated():
    columns = table()
    longer = {name: [*each, *each, *table(seed=1)[name]] for name, each in columns.items()}
    before, after = held_out(fit_of(columns, "y"), columns), held_out(fit_of(longer, "y"), longer)
    assert list(after[:400]) == list(before) * 2
    assert 0.1 < before.mean() < 0.3
    assert list(held_out(fit_of(columns, "y", seed=1), columns)) != list(before)


@pytest.mark.parametrize(("rows", "recipe"), [(9, {}), (200, {"test_size": 0})])
def test_nothing_held_out(rows, recipe):
    scores = fit_of(table(rows), "y", **recipe).record.metrics
    assert (scores.test, scores.baseline) == (None, None)


def test_a_date_always_earns_a_score_on_the_latest_rows():
    days = np.random.default_rng(0).permutation(200)
    columns = {
        "day": [date(2020, 1, 1) + timedelta(int(each) * 9 + int(each) ** 2 % 7) for each in days],
        "y": np.minimum(days, 150.0),
    }
    random, last = fit_of(columns, "y"), fit_of(columns, "y", split="last")
    assert list(held_out(last, columns)) == list(days >= 160)
    assert random.record.metrics.latest == last.record.metrics.test == last.record.metrics.latest
    assert random.record.metrics.latest.rmse > 2 * random.record.metrics.test.rmse


def test_without_a_date_the_last_rows_are_the_latest():
    fit = fit_of(table(), "y", split="last", parts=3)
    assert list(np.flatnonzero(held_out(fit, table()))) == list(range(160, 200))
    assert fit.record.metrics.latest is None


def test_degree_auto_finds_a_cubic():
    assert sum(fit_of(cubic(seed), "y", degree="auto").record.training.degree == 3 for seed in range(20)) >= 16


def test_degree_14_flatters_the_training_score():
    pairs = [[fit_of(cubic(seed), "y", degree=degree).record for degree in (3, 14)] for seed in range(10)]
    assert all(high.metrics.train.r2 > low.metrics.train.r2 for low, high in pairs)
    assert sum(high.metrics.test.r2 < low.metrics.test.r2 for low, high in pairs) >= 9
    assert sum("overfitting" in [each.code for each in high.findings] for _, high in pairs) >= 6


@pytest.mark.parametrize("recipe", [{"l1": "auto"}, {"l2": "auto"}, {"l2": "auto", "loss": "huber"}])
def test_an_auto_penalty_helps_where_terms_crowd_the_rows(recipe):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(45, 80))
    columns = {f"x{index}": each for index, each in enumerate(x)} | {"y": x[:3].sum(axis=0) + 2 * rng.normal(size=80)}
    assert fit_of(columns, "y", **recipe).record.metrics.test.mse < 0.7 * fit_of(columns, "y").record.metrics.test.mse


def test_a_log_target_is_scored_in_its_own_units():
    columns = table()
    columns["y"] = np.exp(columns["y"] / 3)
    fit = fit_of(columns, "y", log_target=True)
    predicted = fit.model.predict(rows_of(columns, fit.model.features))
    assert fit.record.coefficients["x"] == pytest.approx(1, abs=0.1)
    assert fit.record.metrics.train.mae == pytest.approx(np.abs(columns["y"] - predicted).mean())
    assert fit.record.features[0].pearson_r == pytest.approx(np.corrcoef(columns["x"], columns["y"])[0, 1])


def test_an_effect_is_in_standard_deviations():
    columns = table()
    record = fit_of(columns | {"x": -100 * columns["x"]}, "y").record
    assert record.features[0].effect == pytest.approx(
        record.coefficients["x"] * 100 * columns["x"].std() / columns["y"].std()
    )


def test_points_are_bounded_and_hold_no_wide_rows():
    columns = table(8_000)
    columns["y"][4_321] = 1e3
    points = fit_of(columns, "y", parts=2).points
    assert (len(points.actual), list(points.values)) == (MAX_POINTS, ["x", "city"])
    assert (points.actual[0], points.outlier[0]) == (1e3, True)
    assert fit_of(columns | {"z": columns["x"] ** 2}, "y").points.values == {}
    assert fit_of(columns, "y", no_points=True).points is None
