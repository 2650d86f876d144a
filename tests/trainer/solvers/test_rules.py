"""Which update rule runs, and that each reaches the same digits."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from sklearn.linear_model import Lasso, PoissonRegressor, QuantileRegressor, Ridge

from fitline_trainer.estimator import GradientDescentRegressor
from fitline_trainer.solvers import squared
from fitline_trainer.solvers.auto import solve
from fitline_trainer.solvers.gram import WideGram
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.trace import Trace
from tests.support.building import fit_of
from tests.trainer.solvers.problems import problem_of


def correlated(rows=4_000, width=12):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width)) + 3 * rng.normal(size=(rows, 1))
    return x, x[:, :8] @ rng.normal(size=8) + rng.normal(size=rows)


def test_the_default_fit_shows_a_descent():
    x, y = correlated()
    fit = fit_of({f"x{index}": each for index, each in enumerate(x.T)} | {"y": y}, "y")
    losses = [step.loss for step in fit.history]
    assert fit.record.training.rule == "conjugate gradients"
    assert losses[0] > losses[1] > losses[2] > losses[3] > losses[-1]
    assert losses[1] > 2 * losses[-1]


@pytest.mark.parametrize(("l1", "rule"), [(0, "conjugate gradients"), (0.01, "gradient descent with momentum")])
def test_newton_steps_finish_only_what_gradient_steps_do_not(l1, rule, monkeypatch):
    problem = problem_of(*correlated())
    alone = solve(problem, Objective(l1=l1), Trace())
    monkeypatch.setattr(squared, "MAX_STEPS", 3)
    finished = solve(problem, Objective(l1=l1), Trace())
    assert (alone.rule, finished.rule) == (rule, f"{rule}, then Newton steps")
    assert (alone.converged, finished.converged) == (True, True)
    assert alone.theta == pytest.approx(finished.theta, rel=1e-10, abs=1e-13)


@pytest.mark.parametrize(("degree", "start"), [(1, 10**6), (2, 1990), (3, 0), (5, 0), (5, 100), (8, -5), (10, 0)])
@pytest.mark.parametrize("noise", [0, 1000])
def test_exact_polynomials_keep_thirteen_digits(degree, start, noise):
    """A higher difference's weights are orthogonal to every such polynomial, so that noise leaves the answer exact."""
    truth = [(-1) ** power * Fraction(power + 3, 4) for power in range(degree + 1)]
    xs = range(start, start + 21)
    y = [
        sum(each * x**power for power, each in enumerate(truth)) + noise * (-1) ** at * comb(20, at)
        for at, x in enumerate(xs)
    ]
    assert all(float(each) == each for each in y)
    record = fit_of({"x": np.array(xs, float), "y": np.array(y, float)}, "y", degree=degree, test_size=0).record
    assert [record.intercept, *record.coefficients.values()] == pytest.approx(np.array(truth, float), rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("options", "peer"),
    [({"l2": 0.5}, Ridge(0.5 * 40)), ({"l1": 0.1}, Lasso(0.1, tol=1e-13, max_iter=10**6)), ({}, Ridge(1e-9))],
)
def test_wide_tables_match_without_a_large_eigendecomposition(options, peer, monkeypatch):
    x, y = correlated(40, 300)
    assert isinstance(problem_of(x, y).gram, WideGram)
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: eigh(matrix) if len(matrix) <= 40 else pytest.fail("Large."))
    ours = GradientDescentRegressor(**options).fit(x, y)
    assert ours.coef_ * x.std(axis=0) == pytest.approx(peer.fit(x / x.std(axis=0), y).coef_, abs=1e-7)


@pytest.mark.parametrize("loss", ["quantile", "poisson"])
def test_a_wide_lasso_reaches_its_optimum_on_a_working_set(loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 220))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = np.exp(x[:, :5].sum(axis=1) / 4 + rng.normal(0, 0.2, 300))
    ours = GradientDescentRegressor(loss=loss, l1=0.05).fit(x, y)
    if loss == "quantile":
        assert ours.coef_ == pytest.approx(QuantileRegressor(alpha=0.05).fit(x, y).coef_, abs=1e-6)
    else:
        pulls = (y - ours.predict(x)) @ x / 300
        assert np.abs(pulls).max() == pytest.approx(0.05)
        assert pulls[ours.coef_ != 0] == pytest.approx(0.05 * np.sign(ours.coef_[ours.coef_ != 0]))


def test_many_rows_start_from_a_sample_and_reach_the_same_optimum():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(110_000, 2)), np.arange(110_000) % 9_000 == 7])  # The sample may miss these.
    y = rng.poisson(np.exp(x @ [0.5, -0.3, 1.0]))
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert GradientDescentRegressor(loss="poisson").fit(x, y).coef_ == pytest.approx(theirs.coef_, rel=1e-5)
