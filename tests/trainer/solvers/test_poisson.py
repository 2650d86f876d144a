"""Poisson loss, against statsmodels' GLM and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import PoissonRegressor

from fitline_models.core.errors import InputError
from fitline_trainer.estimator import GradientDescentRegressor
from tests.support.building import fit_of, rows_of


def counts(seed=0, level=0.0, levels=3, rows=400):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=rows), rng.uniform(100, 900, rows), np.arange(rows) % levels
    y = rng.poisson(np.exp(level + 0.8 * a - 0.001 * b + np.sin(c) / 2))
    return {"a": a, "b": b, "c": [f"c{each:02}" for each in c], "y": y.astype(float)}


def glm(formula, columns, **options):
    return smf.glm(formula, pd.DataFrame(columns), family=sm.families.Poisson(), **options).fit(tol=1e-13)


@pytest.mark.parametrize(("level", "levels"), [(-1, 3), (3, 60), (14, 3)])
@pytest.mark.parametrize("intercept", [True, False])
def test_it_matches_the_glm(level, levels, intercept):
    columns = counts(level=level, levels=levels) | {"w": np.random.default_rng(1).uniform(0.5, 4, 400)}
    fit = fit_of(columns, "y", loss="poisson", weight="w", errors="classical", no_intercept=not intercept, parts=2)
    theirs = glm(f"y ~ {int(intercept)} + c + a + b", columns, var_weights=columns["w"])
    assert fit.record.training.converged
    assert fit.model.predict(rows_of(columns, fit.model.features)) == pytest.approx(theirs.fittedvalues, rel=1e-8)
    assert fit.record.training.objective == pytest.approx(theirs.deviance / 2 / columns["w"].sum(), rel=1e-7)
    for name in "ab":
        ours = fit.record.estimates[name]
        assert (fit.record.coefficients[name], ours.standard_error, ours.low) == pytest.approx(
            (theirs.params[name], theirs.bse[name], theirs.conf_int()[0][name]), rel=1e-6
        )


def test_errors_allow_for_more_noise_than_a_count_has():
    columns = counts(level=3)
    assert fit_of(columns, "y", loss="poisson").record.training.errors == "classical"
    columns["y"] *= 10
    record = fit_of(columns, "y", loss="poisson").record
    assert record.training.errors == "hc3"
    assert record.estimates["b"].standard_error == pytest.approx(glm("y ~ a + b + c", columns).bse["b"] * 10**0.5, 0.2)


def test_penalties_reach_their_optimum():
    columns = counts(level=2)
    x, y = np.column_stack([columns["a"], columns["b"], np.sin(np.arange(400))]), columns["y"]
    standard = x / x.std(axis=0)
    ridge = GradientDescentRegressor(loss="poisson", l2=2.0).fit(x, y)
    theirs = PoissonRegressor(alpha=2.0, solver="newton-cholesky", tol=1e-12).fit(standard, y)
    assert ridge.coef_ * x.std(axis=0) == pytest.approx(theirs.coef_, abs=1e-8)
    lasso = GradientDescentRegressor(loss="poisson", l1=0.5).fit(x, y)
    pull = (y - lasso.predict(x)) @ standard / len(y)
    assert (lasso.coef_[2], *pull[:2]) == pytest.approx((0, 0.5, -0.5), abs=1e-8)
    assert GradientDescentRegressor(loss="poisson", l1="auto").fit(x, y).coef_[0] == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("never", ["c00", "c01", "c"])
def test_a_level_that_never_counts_is_predicted_as_next_to_nothing(never):
    columns = counts(level=1)
    zero = np.char.startswith(columns["c"], never)
    columns["y"][zero] = 0
    fit = fit_of(columns, "y", loss="poisson")
    predicted = fit.model.predict(rows_of(columns, fit.model.features))
    assert predicted[zero].min() > 0
    assert predicted[zero].sum() < 2  # Of about 300 events in each other level.
    assert predicted.sum() == pytest.approx(columns["y"].sum(), abs=1e-6)


@pytest.mark.parametrize(("optimizer", "epochs"), [("batch", 1000), ("minibatch", 100), ("sgd", 10)])
def test_textbook_methods_approach_it(optimizer, epochs):
    columns = counts(level=1)
    best = fit_of(columns, "y", loss="poisson", l2=0.1, test_size=0).record
    ours = fit_of(columns, "y", loss="poisson", l2=0.1, optimizer=optimizer, epochs=epochs, test_size=0).record
    assert ours.training.objective == pytest.approx(best.training.objective, rel=0.02)


def test_a_negative_target_is_refused():
    with pytest.raises(InputError, match=r'is for counts.* "y" runs from -1'):
        fit_of({"x": [1.0, 2.0, 3.0], "y": [4.0, -1.0, 0.0]}, "y", loss="poisson")
