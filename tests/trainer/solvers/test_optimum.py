"""Seeded properties: each loss reaches its optimum, whatever the rows' order and however they are cut."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from scipy.optimize import linprog
from sklearn.linear_model import ElasticNet

from fitline_models.model.families.huber import Huber
from fitline_models.model.families.pinball import Pinball
from fitline_models.model.families.poisson import Poisson
from fitline_models.model.families.squared import Squared
from fitline_trainer.design.batch import Batch
from fitline_trainer.design.subset import total_of
from fitline_trainer.estimator import GradientDescentRegressor
from fitline_trainer.solvers import pinball, problem, quantiles
from fitline_trainer.solvers.newton import loss_sums
from tests.support.building import fit_of, rows_of


def awkward(seed):
    """Correlated columns in mixed units with heavy-tailed noise; some with ties, repeats or too few rows."""
    rng = np.random.default_rng(seed)
    rows, width = rng.choice([12, 40, 300]), rng.choice([1, 3, 14])
    x = rng.normal(size=(rows, width)) @ (np.eye(width) + rng.normal(size=(width, width)))
    if seed % 3 == 1:
        x = (x > 0.5) * 1.0
    if seed % 4 == 2 and width > 2:
        x[:, -1] = x[:, 0] + x[:, 1]
    y = x @ rng.normal(size=width) + rng.standard_t(2, rows)
    return x * 10.0 ** rng.integers(-3, 4, width), y.round() if seed % 3 else y, rng


def mixed(rows=300, levels=4, seed=0):
    rng = np.random.default_rng(seed)
    a, b, level, kind = (
        rng.normal(5, 2, rows),
        rng.normal(size=rows),
        rng.integers(levels, size=rows),
        rng.integers(3, size=rows),
    )
    y = 50 + a + 0.3 * a * b + np.sin(level) + (kind == 1) * b + rng.normal(size=rows)
    columns = {"a": a, "c": np.array([f"c{i:03}" for i in level]), "b": b, "d": np.array([f"d{i}" for i in kind])}
    return columns | {"y": y}


@pytest.mark.parametrize("loss", [Squared(), Poisson(), Huber(0.7), Pinball(0.9, 0.1), Pinball(1, 1, smoothing=0.3)])
def test_gradients_match_finite_differences(loss):
    rng = np.random.default_rng(0)
    sparse = scipy.sparse.random_array((40, 3), density=0.3, rng=rng, format="csr")
    batch, theta = Batch(rng.random(size=(40, 4)), sparse, rng.random(40)), rng.normal(size=6)
    rises = [loss_sums(loss, theta + h, batch)[0] - loss_sums(loss, theta - h, batch)[0] for h in 1e-6 * np.eye(6)]
    assert loss_sums(loss, theta, batch)[1] == pytest.approx(np.array(rises) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("categories", [0, 1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_cross_products_are_those_of_the_dense_rows(categories, weighted):
    rng, cells = np.random.default_rng(0), np.zeros((50, 8))
    for _ in range(categories):
        cells[np.arange(5, 50), rng.integers(7, size=45)] = rng.normal(size=45)
    batch = Batch(rng.random((50, 3)), scipy.sparse.csr_array(cells), rng.random(50) if weighted else None)
    rows = batch.to_array()
    assert batch.cross_products(batch.weights) == pytest.approx(rows.T * batch.row_weights @ rows)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("intercept", [True, False])
def test_robust_losses_arrive_when_terms_nearly_repeat_each_other(seed, intercept):
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(20, 5))
    y = plain @ rng.normal(size=5) + rng.normal(size=20)
    x = np.column_stack([plain[:, :4], plain[:, 0] + 1e-7 * plain[:, 4]])
    for loss in ("absolute", "huber"):
        hard, easy = (GradientDescentRegressor(loss=loss, fit_intercept=intercept).fit(each, y) for each in (x, plain))
        assert hard.converged_
        assert hard.predict(x) == pytest.approx(easy.predict(plain), abs=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_quantile_loss_matches_the_linear_program(seed):
    x, y, rng = awkward(seed)
    (rows, width), q, l1 = x.shape, rng.choice([0.1, 0.5, 0.97]), rng.choice([0, 0.002, 0.05])
    spread = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    columns = np.hstack([np.ones((rows, 1)), x / spread, -x / spread, np.eye(rows), -np.eye(rows)])
    costs = np.r_[0, [l1] * 2 * width, [q / rows] * rows, [(1 - q) / rows] * rows]
    best = linprog(costs, A_eq=columns, b_eq=y, bounds=[(None, None)] + [(0, None)] * (len(costs) - 1)).fun

    fit = GradientDescentRegressor(loss="quantile", quantile=q, l1=l1).fit(x, y)
    r = y - fit.predict(x)
    assert np.maximum(q * r, (q - 1) * r).mean() + l1 * np.abs(fit.coef_ * spread).sum() == pytest.approx(
        best, rel=1e-7, abs=1e-10
    )
    assert fit.converged_


@pytest.mark.parametrize("seed", range(16))
def test_huber_meets_its_optimality_condition(seed):
    x, y, rng = awkward(seed)
    l1, l2 = rng.choice([0, 0.05]), rng.choice([0.01, 0.3])
    fit = GradientDescentRegressor(loss="huber", l1=l1, l2=l2).fit(x, y)
    r, spread = y - fit.predict(x), np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    bend = 1.345 * np.median(np.abs(r)) / 0.6744897501960817
    pull = np.clip(r, -bend, bend) @ (x / spread) / len(y) - l2 * fit.coef_ * spread
    assert np.clip(r, -bend, bend).mean() == pytest.approx(0, abs=1e-7)
    assert pull == pytest.approx(np.where(fit.coef_ == 0, pull.clip(-l1, l1), l1 * np.sign(fit.coef_)), abs=1e-7)


@pytest.mark.parametrize("seed", range(0, 24, 3))
def test_elastic_net_matches_coordinate_descent(seed):
    x, y, _ = awkward(seed)
    ours = GradientDescentRegressor(l1=0.2, l2=0.05).fit(x, y).coef_ * x.std(axis=0)
    theirs = ElasticNet(0.25, l1_ratio=0.8, tol=1e-14, max_iter=10**6).fit(x / x.std(axis=0), y).coef_
    assert ours == pytest.approx(theirs, abs=1e-8)
    assert ((ours == 0) == (theirs == 0)).all()


@pytest.mark.parametrize("levels", [4, 70])
@pytest.mark.parametrize(
    ("recipe", "formula"),
    [
        ({}, "y ~ a + b + c + d"),
        ({"no_intercept": True}, "y ~ 0 + c + d + a + b"),
        ({"degree": 2, "log_target": True}, "np.log(y) ~ a + b + I(a**2) + I(b**2) + c + d"),
        ({"interactions": True}, "y ~ (a + b + c + d)**2"),
    ],
)
def test_inference_matches_statsmodels(recipe, formula, levels):
    columns = mixed(levels * 45, levels)
    columns["w"] = np.random.default_rng(1).uniform(0.2, 3, levels * 45)
    record = fit_of(columns, "y", weight="w", errors="classical", **recipe).record
    theirs = smf.wls(formula, pd.DataFrame(columns), weights=columns["w"]).fit()
    assert sorted(
        [record.intercept] * ("no_intercept" not in recipe) + list(record.coefficients.values())
    ) == pytest.approx(sorted(theirs.params), abs=1e-7)
    for name in ("a", "b"):
        ours = record.estimates[name]
        expected = theirs.bse[name], *theirs.conf_int().loc[name], theirs.pvalues[name]
        assert (ours.standard_error, ours.low, ours.high, ours.p_value) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("recipe", [{}, {"degree": 3}, {"loss": "huber"}, {"l1": "auto"}])
@pytest.mark.parametrize("seed", range(3))
def test_order_and_blocks_do_not_matter(seed, recipe, monkeypatch):
    columns, rng = mixed(seed=seed), np.random.default_rng(seed)
    plain = fit_of(columns, "y", **recipe).record
    monkeypatch.setattr(problem, "HELD_CELLS", 0)
    order = rng.permutation(300)
    shuffled = {name: columns[name][order] for name in map(str, rng.permutation(list(columns)))}
    other = fit_of(shuffled, "y", parts=rng.integers(2, 9), **recipe).record
    assert other.coefficients == pytest.approx(plain.coefficients, rel=1e-7 if "loss" in recipe else 1e-11)
    assert other.metrics.test.mse == pytest.approx(plain.metrics.test.mse)
    assert other.fingerprint == plain.fingerprint


@pytest.mark.parametrize(("levels", "recipe"), [(4, {}), (60, {"l1": 0.001})])
def test_setting_far_rows_aside_changes_nothing(levels, recipe, monkeypatch):
    columns = mixed(24_000, levels)
    quick = fit_of(columns, "y", loss="quantile", quantile=0.8, test_size=0, parts=2, **recipe)
    monkeypatch.setattr(pinball, "_MANY_ROWS", 10**9)
    slow = fit_of(columns, "y", loss="quantile", quantile=0.8, test_size=0, **recipe)
    assert quick.record.training.objective == pytest.approx(slow.record.training.objective, rel=1e-9)
    residuals = columns["y"] - quick.model.predict(rows_of(columns, quick.model.features))
    assert (residuals < 0).mean() == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize("seed", range(12))
def test_streamed_quantiles_are_exact(seed, monkeypatch):
    monkeypatch.setattr(quantiles, "GATHER_ROWS", 100)
    rng = np.random.default_rng(seed)
    values, counts = rng.lognormal(size=2_000).round(seed % 4), rng.integers(1, 4, 2_000)
    chunks = list(zip(np.split(values, 5), np.split(counts * 1.0, 5), strict=True))
    share = rng.choice([0.01, 0.5, 0.75])
    ours = quantiles.quantile(lambda work: total_of(map(work, chunks)), 2_000, lambda chunk: chunk, share)
    assert ours == np.quantile(np.repeat(values, counts), share, method="averaged_inverted_cdf")
