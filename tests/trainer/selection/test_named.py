import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fitline
from fitline_models.core.errors import InputError, InvalidValuesError
from fitline_models.inference.prediction import Predictor
from tests.support.building import fit_of, rows_of, version_of


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(1, 9, (2, rows))
    c = rng.choice(["no", "yes", "maybe"], rows).tolist()
    wave = np.sin(a) + np.where(np.array(c) == "yes", -0.6, 0.5) * a + 0.2 * (a - 5) * (b - 5)
    return {"a": a, "b": b, "c": c, "y": 30 + wave + rng.normal(size=rows)}


@pytest.mark.parametrize(
    ("terms", "formula"),
    [
        (["log(a)"], "np.log(a) + b + c"),
        (["a^3"], "a + b + c + I(a**3)"),
        (["a^2", "a*a", "b*a", "a*b"], "a + b + c + I(a**2) + a:b"),
        (["c*a"], "a * c + b"),
        (["log(a)", "a*b"], "np.log(a) + b + c + a:b"),
        (["log(a)", "log(a)*c"], "np.log(a) * c + b"),
        (["log(b)*c"], "a + b + c + np.log(b):c"),
    ],
)
def test_named_terms_give_the_model_that_statsmodels_does(terms, formula):
    columns = table()
    fit, peer = fit_of(columns, "y", term=tuple(terms)), smf.ols(f"y ~ {formula}", pd.DataFrame(columns)).fit()
    assert fit.model.predict(rows_of(columns, fit.model.features)) == pytest.approx(peer.fittedvalues, rel=1e-9)
    assert sorted([fit.record.intercept, *fit.record.coefficients.values()]) == pytest.approx(sorted(peer.params), 1e-7)


def test_a_reference_level_has_no_term_and_changes_no_prediction():
    columns = table()
    plain, moved = (fit_of(columns, "y", **each) for each in ({}, {"reference": ("C=Yes",)}))
    assert list(moved.record.coefficients) == ["a", "b", "c=maybe", "c=no"]
    rows = rows_of(columns, plain.model.features)
    assert moved.model.predict(rows) == pytest.approx(plain.model.predict(rows))


def test_a_rare_level_is_no_reference():
    columns = table()
    columns["c"][0] = "aaa"
    assert "c=aaa" in fit_of(columns, "y").record.coefficients


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"term": ("log(zero)",)}, 'needs numbers above 0, and "zero" goes down to 0'),
        ({"term": ("log(c)",)}, '"c" is a category'),
        ({"term": ("log(y)",)}, "pass --log-target"),
        ({"term": ("month(a)",)}, "needs a date"),
        ({"reference": ("c=never",)}, 'no level "never"'),
        ({"reference": ("a=1",)}, "needs a category"),
        ({"increasing": ("c",)}, "needs a number"),
        ({"increasing": ("a",), "decreasing": ("A",)}, "cannot be both"),
        ({"increasing": ("a",), "term": ("a^2",)}, r"Use --term curve\(a\)"),
    ],
)
def test_a_term_that_the_column_cannot_have_is_refused(recipe, message):
    with pytest.raises(InputError, match=message):
        fit_of(table() | {"zero": np.arange(400) % 7}, "y", **recipe)


def test_a_logarithm_of_zero_is_refused_at_prediction():
    version = version_of(table(), "y", term=("log(a)",))
    with pytest.raises(InvalidValuesError, match=r'"a".*above 0'):
        Predictor(version).predict(rows_of({"a": [0.0], "b": [1.0], "c": ["no"]}, version.fit.model.features))


def test_a_named_curve_is_smooth_and_leaves_the_rest_straight():
    a, b, noise = np.random.default_rng(0).uniform(0, 6, (3, 1_000))
    fit = fit_of({"a": a, "b": b, "y": np.sin(a) + 2 * b + noise / 10}, "y", term=("curve(a)",))
    assert fit.record.coefficients["b"] == pytest.approx(2, abs=0.02)
    assert "a" not in fit.record.coefficients
    assert fit.record.metrics.test.rmse < 0.19  # The noise is 0.173.


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
@pytest.mark.parametrize(
    "recipe",
    [{}, {"term": ("auto",)}, {"term": ("a*c", "a*b")}, {"interactions": True, "degree": 2}, {"term": ("curve(a)",)}],
)
@pytest.mark.parametrize("held", [{"increasing": ("a",)}, {"decreasing": ("a",), "increasing": ("b",)}])
def test_a_direction_holds_for_every_row(held, recipe, loss):
    fit = fit_of(table(300), "y", loss=loss, **held, **recipe)
    assert fit.record.training.converged
    grid = np.linspace(-10, 20, 31)
    a, b, c = zip(*itertools.product(grid, grid, ["no", "yes", "maybe", "unseen"]), strict=True)
    predictions = fit.model.predict(rows_of({"a": a, "b": b, "c": c}, fit.model.features)).reshape(31, 31, 4)
    for option, sign in (("increasing", 1), ("decreasing", -1)):
        for name in held.get(option, ()):
            assert (sign * np.diff(predictions, axis="ab".index(name))).min() >= -1e-10


def test_reference_values(reference_data, tmp_path):
    tables = reference_data / "tables"
    model = fitline.train(tables / "insurance.csv", target="charges", term="bmi*smoker", store=tmp_path)
    assert model.metrics.train.r2 == pytest.approx(0.840918, abs=1e-6)
    assert model.coefficients["bmi*smoker=yes"] == pytest.approx(1443.096400, abs=1e-5)

    options = {"term": ["log(price)", "log(income)"], "categorical": ["state", "year"], "log_target": True}
    options["feature"] = ["price", "income", "state", "year"]
    for errors, expected in (
        ({"errors": "classical"}, 0.041519),
        ({"errors": "robust"}, 0.062561),
        ({"cluster": "state"}, 0.222711),
    ):
        model = fitline.train(tables / "cigarettes.csv", target="sales", store=tmp_path, **options, **errors)
        assert model.coefficients["log(price)"] == pytest.approx(-1.034883, abs=1e-6)
        assert model.record["standard_errors"]["log(price)"] == pytest.approx(expected, abs=1e-6)
