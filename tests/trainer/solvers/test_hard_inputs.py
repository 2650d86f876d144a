"""Kinds of input that other tools get wrong."""

import numpy as np
import pytest

from fitline_models.core.errors import InputError, InvalidValuesError
from fitline_models.inference.prediction import Predictor
from tests.support.building import fit_of, rows_of, version_of

LOSSES = ["squared", "absolute", "huber", "quantile"]


def noisy(rows=80, features=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(features, rows)) + 2
    return {f"x{i}": each for i, each in enumerate(x, 1)} | {"y": x.sum(axis=0) + rng.normal(size=rows)}


def predicted(fit, columns):
    return fit.model.predict(rows_of(columns, fit.model.features))


def codes(fit):
    return [finding.code for finding in fit.record.findings]


def test_unscaled_data():
    record = fit_of({"x": np.arange(200), "y": 2 * np.arange(200)}, "y").record
    assert (record.coefficients["x"], record.intercept) == (2, pytest.approx(0, abs=1e-20))
    assert not record.findings


@pytest.mark.parametrize("loss", LOSSES)
def test_large_offset(loss):
    t = np.linspace(1.7e12, 1.7e12 + 20_000, 24).round()
    record = fit_of({"t": t, "y": 0.002 * (t - t[0]) + 5}, "y", loss=loss).record
    assert record.coefficients["t"] == pytest.approx(0.002, rel=1e-12)
    assert record.training.converged


@pytest.mark.parametrize("recipe", [{}, {"l1": 0.1, "l2": 0.1}, {"loss": "huber"}, {"loss": "absolute"}])
@pytest.mark.parametrize("power", [-300, -12, 9, 300])
def test_a_features_units_do_not_matter(power, recipe):
    plain = noisy()
    scaled = plain | {"x2": plain["x2"] * 10.0**power}
    assert predicted(fit_of(scaled, "y", **recipe), scaled) == pytest.approx(
        predicted(fit_of(plain, "y", **recipe), plain), rel=1e-7
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("power", [-250, 250])
def test_the_targets_units_do_not_matter(power, loss):
    plain = noisy()
    ours, theirs = (fit_of(plain | {"y": plain["y"] * 10.0**power}, "y", loss=loss), fit_of(plain, "y", loss=loss))
    assert predicted(ours, plain) / 10.0**power == pytest.approx(predicted(theirs, plain), rel=1e-7)
    assert ours.record.metrics.train.r2 == pytest.approx(theirs.record.metrics.train.r2)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("offset", [2, 1e7])
def test_dependent_column(loss, offset):
    plain = noisy()
    columns = plain | {"x4": plain["x3"] + offset}
    fit = fit_of(columns, "y", loss=loss)
    assert predicted(fit, columns) == pytest.approx(predicted(fit_of(plain, "y", loss=loss), plain), abs=1e-6)
    assert max(map(abs, fit.record.coefficients.values())) < 2
    assert [each.columns for each in fit.record.findings if each.code == "collinear"] == [("x3", "x4")]


def test_only_the_dependent_coefficients_lose_their_standard_errors():
    plain = noisy()
    ours, theirs = fit_of(plain | {"x4": plain["x3"] + 2}, "y").record, fit_of(plain, "y").record
    assert ours.estimates["x1"].standard_error == pytest.approx(theirs.estimates["x1"].standard_error)
    assert [each.standard_error for each in (ours.estimates["x3"], ours.intercept_estimate)] == [None, None]
    assert fit_of(plain | {"x4": 3 * plain["x3"]}, "y").record.intercept_estimate.standard_error > 0


@pytest.mark.parametrize("rows", [60, 40_000])
def test_a_nearly_dependent_column_is_still_fitted(rows):
    rng = np.random.default_rng(1)
    a, b = rng.integers(-1000, 1000, (2, rows)).astype(float)
    near = a + b * 2.0**-30
    record = fit_of({"a": a, "near": near, "y": 3 * a - 2 * near + 1}, "y", parts=3).record
    assert list(record.coefficients.values()) == pytest.approx([3, -2], rel=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_constant_column(loss):
    record = fit_of({"x1": [1, 2, 3, 4], "x2": [7] * 4, "y": [3, 5, 7, 9]}, "y", loss=loss).record
    assert (record.intercept, record.coefficients) == (pytest.approx(1), {"x1": pytest.approx(2), "x2": 0})


@pytest.mark.parametrize("loss", LOSSES)
def test_more_terms_than_rows(loss):
    record = fit_of(noisy(5, 10), "y", loss=loss).record
    assert record.training.l2 > 0
    assert record.recipe.l2 == 0
    assert "10 terms and only 5 rows" in record.findings[0].message


@pytest.mark.parametrize(
    "recipe", [{}, {"l1": 0.05, "l2": 0.1}, {"loss": "huber"}, {"loss": "absolute"}, {"degree": 2, "l2": 1.0}]
)
def test_whole_weights_repeat_rows(recipe):
    columns, counts = noisy(), np.random.default_rng(2).integers(1, 5, 80)
    columns["x1"][::7] = np.nan
    weighted = fit_of(columns | {"w": counts}, "y", weight="w", **recipe).record
    repeated = fit_of({name: np.repeat(each, counts) for name, each in columns.items()}, "y", **recipe).record
    assert weighted.coefficients == pytest.approx(repeated.coefficients, rel=1e-6)
    assert weighted.metrics.train.r2 == pytest.approx(repeated.metrics.train.r2)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_large_penalty_spares_the_intercept(penalty, loss):
    x = np.arange(21.0)
    record = fit_of({"x": x, "y": 50 + 2 * x}, "y", loss=loss, **{penalty: 1e9}).record
    assert (record.coefficients["x"], record.intercept) == pytest.approx((0, 70), abs=1e-5)


@pytest.mark.parametrize("loss", ["absolute", "huber", "quantile"])
@pytest.mark.parametrize(("rows", "every"), [(30, 10), (60, 3), (30_000, 5)])
def test_near_perfect_data(loss, rows, every):
    x = np.linspace(0, 10, rows)
    y = 3 * x + 1
    y[1::every] += 50
    record = fit_of({"x": x, "y": y}, "y", loss=loss, test_size=0).record
    assert (record.intercept, record.coefficients["x"]) == pytest.approx((1, 3), abs=1e-7)
    assert record.training.converged


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rows", [1, 30])
def test_constant_target(rows, loss):
    record = fit_of({"x": np.arange(rows), "y": np.full(rows, 0.1)}, "y", loss=loss).record
    assert (record.intercept, record.coefficients["x"], record.metrics.train.r2) == (0.1, 0, None)


def test_too_many_terms_name_their_columns():
    columns = noisy(3_000, 1) | {
        "shop": [f"s{i % 60}" for i in range(3_000)],
        "item": [f"i{i // 50}" for i in range(3_000)],
    }
    with pytest.raises(InputError, match=r'3,718 terms.*2,500.*"shop".*"item".*drop --interactions'):
        fit_of(columns, "y", interactions=True)


def test_a_feature_inherits_from_its_exact_namesake():
    earlier = fit_of({"x": [1.0, 2, 3, 5], "X": [4.0, None, 1, 2], "y": [1, 3, 2, 5]}, "y").model.features
    later = fit_of({"x": [1.0, 2, 3, 5], "X": [4.0, 3, 1, 2], "y": [1, 3, 2, 5]}, "y", earlier=earlier)
    assert [each.nullable for each in later.model.features] == [False, True]


def test_a_feature_that_was_empty_has_no_range_to_quote():
    version = version_of({"x": [1.0, 2, 3, 5], "z": [np.nan] * 4, "y": [1, 3, 2, 5]}, "y")
    [notice] = Predictor(version).predict(rows_of({"x": [2.0], "z": [7.0]}, version.fit.model.features)).notices
    assert (notice.field, "did not vary in training" in notice.problem) == ("z", True)


def test_a_null_for_the_category_na_is_refused_with_the_fix():
    version = version_of({"alley": ["NA", "Paved"] * 2, "y": [1, 3, 2, 5]}, "y")
    with pytest.raises(InvalidValuesError, match="send that text, or train with --na NA"):
        Predictor(version).predict(rows_of({"alley": [None]}, version.fit.model.features))


@pytest.mark.parametrize("recipe", [{}, {"l2": 1.0}, {"loss": "absolute"}])
@pytest.mark.parametrize("offset", [0.0, 0.3, 1000.1])
def test_a_level_whose_rows_sit_at_a_numbers_mean_gets_no_slope_of_its_own(recipe, offset):
    x = np.array([0.1, 0.3, 0.0, 0.4, 0.1, 0.3, 0.2, 0.2, 0.2]) + offset
    columns = {"x": x, "g": ["a"] * 6 + ["b"] * 3, "y": [1, 3, 0, 5, 2, 3, 7, 8, 6]}
    assert fit_of(columns, "y", interactions=True, **recipe).record.coefficients["x*g=b"] == 0
