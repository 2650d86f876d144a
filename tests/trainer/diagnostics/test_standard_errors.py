"""Standard errors that suit the noise: against statsmodels, and by how often their intervals hold the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.signal import lfilter

from fitline_models.core.errors import InputError
from fitline_models.model.recipe import Recipe
from fitline_trainer.diagnostics.residuals import summarise_residuals
from fitline_trainer.diagnostics.standard_errors import newey_west, standard_errors
from fitline_trainer.evaluation.inference import Inference
from fitline_trainer.pipeline import fit_sources
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.result import fit_spec
from fitline_trainer.solvers.units import Units
from tests.support.building import fit_of, write_csv
from tests.trainer.solvers.problems import problem_of


def learned_from(x, y):
    return fit_spec(problem_of(x, y), ModelSpec(1, Objective()), Recipe(target="y"))


def errors_of(x, y, date=None):
    learned = learned_from(x, y)
    units = Units(learned.problem.basis)
    residuals, raw = summarise_residuals(learned, learned.model.link), units.exactly(learned.solution)
    inference = Inference.of(learned, residuals.mean_square)
    return standard_errors(inference, residuals.sample, Recipe(target="y"), units, raw, date)


def wandering(rng, rows=200):
    return lfilter([1], [1, -0.7], rng.normal(size=rows + 50))[50:]


def shops(levels, rows=900):
    rng = np.random.default_rng(levels)
    shop, c = rng.integers(40, size=rows), rng.integers(levels, size=rows)
    a = rng.normal(size=rows) + np.sin(shop)
    columns = {"a": a, "c": [f"c{each:02}" for each in c], "d": [f"d{each % 3}" for each in range(rows)], "shop": shop}
    return columns | {"w": rng.uniform(0.5, 2, rows), "y": a + np.cos(shop) + a * rng.normal(size=rows)}


@pytest.mark.parametrize("levels", [3, 55])
@pytest.mark.parametrize("method", ["hc3", "cluster"])
def test_they_match_statsmodels(method, levels, tmp_path):
    columns = shops(levels)
    option = {"cluster": "shop"} if method == "cluster" else {"errors": "robust"}
    recipe = Recipe(target="y", exclude=("shop",), weight="w", reference=("c=c00",), **option)
    record = fit_sources([write_csv(tmp_path / "shops.csv", columns)], recipe).record
    how = (
        {"cov_type": "cluster", "cov_kwds": {"groups": columns["shop"]}} if "cluster" in option else {"cov_type": "HC3"}
    )
    theirs = smf.wls("y ~ a + c + d", pd.DataFrame(columns), weights=columns["w"]).fit(use_t=True, **how)
    assert record.training.errors == method
    for name, their_name in (("a", "a"), ("c=c02", "c[T.c02]")):
        ours = record.estimates[name]
        expected = theirs.bse[their_name], theirs.conf_int()[0][their_name], theirs.pvalues[their_name]
        assert (ours.standard_error, ours.low, ours.p_value) == pytest.approx(expected, rel=1e-7)


def test_clusters_may_be_joined_to_bound_the_memory(tmp_path, monkeypatch):
    source, recipe = write_csv(tmp_path / "shops.csv", shops(3)), Recipe(target="y", feature=("a",), cluster="shop")
    apart = fit_sources([source], recipe).record.estimates["a"].standard_error
    monkeypatch.setattr("fitline_trainer.diagnostics.standard_errors.GROUP_CELLS", 90)
    monkeypatch.setattr("fitline_trainer.design.basis.CELLS_IN_CACHE", 300)
    joined = fit_sources([source], recipe).record.estimates["a"].standard_error
    assert joined != pytest.approx(apart, rel=1e-6)
    assert joined == pytest.approx(apart, rel=0.3)


def test_one_cluster_is_refused(tmp_path):
    source = write_csv(tmp_path / "shops.csv", shops(3) | {"shop": ["only"] * 900})
    with pytest.raises(InputError, match="needs several"):
        fit_sources([source], Recipe(target="y", feature=("a",), cluster="shop"))


def test_a_level_with_one_row_keeps_a_wide_interval():
    columns = shops(3) | {"d": ["d0"] * 899 + ["rare"]}
    robust, classical = (
        fit_of(columns, "y", errors=each).record.estimates["d=rare"] for each in ("robust", "classical")
    )
    assert robust.standard_error == pytest.approx(classical.standard_error, rel=0.05)


@pytest.mark.parametrize("stores", [1, 3])
def test_newey_west_matches_statsmodels_in_any_order_of_rows(stores):
    rng = np.random.default_rng(0)
    days = np.repeat(np.arange(200), stores)
    x = np.column_stack([days, rng.normal(size=len(days))])
    y, order = x[:, 1] + wandering(rng)[days] + rng.normal(size=len(days)), rng.permutation(len(days))
    estimates, method = errors_of(x[order], y[order], date=0)
    lags = round(200 / newey_west(Inference.of(learned_from(x, y), 1.0), 0).freedom) - 1
    options = {"time": days, "maxlags": lags, "use_correction": "hac"}
    theirs = sm.OLS(y, sm.add_constant(x)).fit(cov_type="hac-groupsum", cov_kwds=options)
    assert method == "newey_west"
    assert [each.standard_error for each in estimates] == pytest.approx(theirs.bse, rel=1e-9)


def test_a_series_is_noticed_in_training():
    days = np.datetime64("2020-01-01") + np.arange(200)
    columns = {"day": days.tolist(), "y": 20 + wandering(np.random.default_rng(0))}
    assert fit_of(columns, "y").record.training.errors == "newey_west"
    assert fit_of(columns, "y", errors="classical").record.training.errors == "classical"


def over_200_tables(draw, date=None):
    """How often the last slope's interval holds the truth, and how often the errors are the classical ones."""
    results = []
    for seed in range(200):
        x, noise = draw(np.random.default_rng(seed))
        estimates, method = errors_of(x, x.sum(axis=1) + noise, date)
        results.append((estimates[-1].low < 1 < estimates[-1].high, method == "classical"))
    return np.mean(results, axis=0)


@pytest.mark.parametrize("spread", [np.abs, lambda x: np.exp(x / 2), lambda x: 3.5 + x])
def test_intervals_hold_with_uneven_noise(spread):
    covered, _ = over_200_tables(lambda rng: (x := rng.normal(size=(200, 3)), spread(x[:, 2]) * rng.normal(size=200)))
    assert covered >= 0.92


def test_intervals_hold_with_noise_that_carries_over():
    assert over_200_tables(lambda rng: (np.c_[:200, wandering(rng)], wandering(rng)), date=0)[0] >= 0.86


def test_clean_tables_keep_the_classical_errors():
    assert over_200_tables(lambda rng: (np.c_[:200, rng.normal(size=200)], rng.normal(size=200)), date=0)[1] >= 0.95


def test_published_values(reference_data):
    def record(file, recipe):
        return fit_sources([reference_data / "tables" / file], recipe).record

    engel = record("engel.csv", Recipe(target="foodexp"))
    assert (engel.training.errors, engel.estimates["income"].standard_error) == (
        "hc3",
        pytest.approx(0.066390, abs=1e-6),
    )
    recipe = Recipe(target="sales", log_target=True, term=("log(price)", "log(income)"), categorical=("state", "year"))
    recipes = replace(recipe, errors="classical"), replace(recipe, errors="robust"), replace(recipe, cluster="state")
    errors = [record("cigarettes.csv", each).estimates["log(price)"].standard_error for each in recipes]
    assert errors == pytest.approx([0.041519, 0.062561, 0.222711], abs=1e-6)
    bikes = record("bike_day.csv", Recipe(target="cnt", loss="poisson", feature=("temp", "hum", "windspeed")))
    assert [bikes.intercept, *bikes.coefficients.values()] == pytest.approx(
        [8.265685, 1.464494, -0.654689, -1.101320], abs=1e-6
    )
