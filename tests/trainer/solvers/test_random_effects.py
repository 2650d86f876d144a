import numpy as np
import pytest
from statsmodels.regression.mixed_linear_model import MixedLM

from fitline_models.core.errors import InputError
from fitline_models.inference.prediction import interval_bounds
from fitline_models.reporting.effects import level_table
from fitline_models.reporting.equation import equation
from fitline_trainer.solvers import random_effects
from tests.support.building import fit_of, rows_of, version_of


def customers(count=3_000, rows=12_000, seed=0):
    """Returns the columns without a target, each row's true effect and the generator."""
    rng = np.random.default_rng(seed)
    who, x = np.append(np.arange(count), rng.integers(0, count, rows - count)), rng.normal(size=rows)
    return {"x": x, "customer": [f"c{each:04}" for each in who]}, rng.normal(size=count)[who], rng


def predicted(fit, columns):
    return fit.model.predict(rows_of(columns, fit.model.features))


def test_effects_and_their_strength_are_those_of_a_mixed_model():
    columns, effects, rng = customers(150, 450)
    y = 3 + 2 * columns["x"] + effects + rng.normal(size=450)
    fit = fit_of(columns | {"y": y}, "y", test_size=0)
    theirs = MixedLM(y, np.column_stack([np.ones(450), columns["x"]]), columns["customer"]).fit()
    assert predicted(fit, columns) == pytest.approx(theirs.fittedvalues, abs=0.02)
    assert fit.model.posterior.strengths[0] == pytest.approx(theirs.scale / theirs.cov_re[0, 0], rel=0.05)


def test_a_category_that_fits_stays_exact_and_one_past_the_limit_is_shrunk():
    for count, rows, shrunk in (150, 3_000, False), (3_000, 30_000, True):
        columns, effects, rng = customers(count, rows)
        fit = fit_of(columns | {"y": effects + rng.normal(size=rows)}, "y", categorical=("customer",))
        assert fit.model.features[1].many_levels == bool(fit.model.encoder.random) == shrunk
        assert bool(fit.record.estimates) != shrunk


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "quantile", "poisson", "gamma", "logistic"])
def test_every_loss_learns_the_levels(loss):
    columns, effects, rng = customers(rows=30_000)
    linear = 0.3 * columns["x"] + 0.8 * effects
    y = {
        "poisson": lambda: rng.poisson(np.exp(linear)),
        "gamma": lambda: rng.gamma(2, np.exp(linear) / 2),
        "logistic": lambda: rng.random(30_000) < 1 / (1 + np.exp(-linear)),
    }.get(loss, lambda: linear + rng.standard_t(5, 30_000))()
    options = {"quantile": 0.8} if loss == "quantile" else {}
    fit = fit_of(columns | {"y": y.astype(float)}, "y", loss=loss, test_size=0, **options)
    found = fit.model.sum_of_terms(rows_of(columns, fit.model.features))
    # Effects that are shrunk by the right strength are calibrated: the truth rises one for one with them.
    assert np.polyfit(found, linear, 1)[0] == pytest.approx(1, abs=0.15)
    assert np.corrcoef(found, linear)[0, 1] > 0.75
    assert found.min() > -5
    assert not fit.record.estimates


def test_streamed_rows_give_the_same_model_as_held_ones(monkeypatch):
    columns, effects, rng = customers()
    columns |= {"y": effects + columns["x"] + rng.normal(size=12_000)}
    held = fit_of(columns, "y", test_size=0)
    monkeypatch.setattr(random_effects, "_HELD_CELLS", 0)
    assert fit_of(columns, "y", parts=3, test_size=0).model.coefficients == pytest.approx(held.model.coefficients)


def test_a_new_level_is_the_average_and_the_least_certain():
    columns, effects, rng = customers()
    model = fit_of(columns | {"y": 10 + effects + rng.normal(size=12_000)}, "y", test_size=0).model
    feature = model.features[1]
    labels = ["nobody", feature.levels[np.argmin(feature.rows)], feature.levels[np.argmax(feature.rows)]]
    rows = rows_of({"x": [0.0] * 3, "customer": labels}, model.features)
    new, rare, common = model.level_variance(model.encoder.scaled(rows.numbers), model.encoder.codes(rows))
    assert model.predict(rows)[0] == pytest.approx(10, abs=0.1)
    assert (new, rare) == pytest.approx((1, 0.5), abs=0.12)
    assert common < 0.15


@pytest.mark.parametrize("options", [{"loss": "gamma"}, {"loss": "poisson"}, {"log_target": True}], ids=str)
def test_under_a_log_link_new_levels_add_up_to_their_total(options):
    columns, effects, rng = customers()
    y = 1.0 + rng.poisson(20 * np.exp(0.8 * effects))
    fit = fit_of(columns | {"y": y}, "y", test_size=0, **options)
    assert predicted(fit, {"x": [0.0], "customer": ["nobody"]}) == pytest.approx(y.mean(), rel=0.05)
    assert predicted(fit, columns).mean() == pytest.approx(y.mean(), rel=0.04)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_a_quantile_holds_for_rows_that_the_levels_were_not_fitted_to(quantile):
    columns, effects, rng = customers(rows=21_000)
    columns |= {"y": 2 * effects + columns["x"] + rng.normal(size=21_000)}
    seen, later = ({name: cells[start : start + 9_000] for name, cells in columns.items()} for start in (3_000, 12_000))
    fit = fit_of(seen, "y", loss="quantile", quantile=quantile, test_size=0)
    assert np.mean(later["y"] <= predicted(fit, later)) == pytest.approx(quantile, abs=0.025)


def test_a_few_large_exposures_do_not_weaken_the_shrinkage():
    columns, effects, rng = customers(700, 6_000)
    years = rng.lognormal(0, 2, 6_000)
    y = rng.poisson(years * np.exp(0.3 * effects)) + 0.0
    fit = fit_of(columns | {"years": years, "y": y}, "y", loss="poisson", exposure="years", term=("auto",), test_size=0)
    assert fit.model.posterior.strengths[0] == pytest.approx(1 / (0.3**2 * y.mean()), rel=0.35)
    assert "1 × log(years)" in equation(fit).replace("\u2068", "").replace("\u2069", "")


def test_separation_is_told_beside_levels_and_a_number_is_not_blamed_for_what_they_give():
    columns, effects, _ = customers(300, 900)
    for y, codes in ((columns["x"] > 0) * 1.0, {"separation"}), (columns["x"] + effects, set()):
        fit = fit_of(columns | {"y": y}, "y", term=("auto",))
        assert {each.code for each in fit.record.findings} & {"separation", "leakage"} == codes


def test_a_new_levels_interval_has_equal_tails_on_the_log_scale():
    columns, effects, rng = customers(1_000, 6_000)
    version = version_of(columns | {"y": np.exp(effects + rng.normal(0, 0.4, 6_000))}, "y", term=("auto",))
    rows = rows_of({"x": [0.0], "customer": ["nobody"]}, version.fit.model.features)
    bounds = interval_bounds(version.fit, 0.9, rows.numbers, version.fit.model.encoder.codes(rows))
    assert np.log(np.ravel(bounds)) == pytest.approx([-1.77, 1.77], abs=0.25)


@pytest.mark.parametrize("term", [(), ("auto",)])
def test_levels_take_up_what_a_direction_forbids(term):
    columns, effects, rng = customers(3_000, 15_000)
    price = 2 * effects + columns["x"] / 2  # Dear products sell more, yet each sells less when it is dearer.
    columns |= {"x": price, "y": 5 * effects - price + rng.normal(size=15_000)}
    assert fit_of(columns, "y", term=term, decreasing=("x",)).record.metrics.test.rmse < 1.4


def test_a_named_product_gives_each_level_a_slope():
    columns, effects, rng = customers(rows=30_000)
    columns |= {"y": (2 + effects) * columns["x"] + rng.normal(0, 0.3, 30_000)}
    assert fit_of(columns, "y", term=("x*customer",)).record.metrics.test.rmse < 0.45
    with pytest.raises(InputError, match="cannot be held to one direction"):
        fit_of(columns, "y", term=("x*customer",), increasing=("x",))


def test_the_record_and_a_readers_table_give_the_extremes_without_a_label():
    columns, effects, rng = customers()
    y = effects + rng.normal(size=12_000) + 20 * (np.array(columns["customer"]) == "c0007")
    fit = fit_of(columns | {"y": y}, "y")
    summary = fit.record.features[1]
    assert (summary.levels, summary.spread.levels) == (None, 3_000)
    assert summary.spread.highest_rows == columns["customer"].count("c0007")
    assert "c0007" in str(level_table(fit.model, named=True))
    assert "c0" not in f"{fit.record} {level_table(fit.model, named=False)} {equation(fit)}"
