"""A ridge for each term, and coefficients that must keep a sign."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog, lsq_linear

from fitline_models.model.recipe import Recipe
from fitline_trainer.design.basis import Basis
from fitline_trainer.solvers import squared
from fitline_trainer.solvers.auto import solve
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.textbook import Textbook
from fitline_trainer.solvers.trace import Trace
from tests.support.building import dataset_of, fit_of
from tests.trainer.solvers.problems import columns_of, problem_of


def ramps(seed, rows=400, knots=12):
    """A straight term with no ridge, and the ramps that add up to it."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, knots, rows)
    terms = np.column_stack([x, np.clip(x[:, None] - np.arange(knots), 0, 1)])
    problem = problem_of(terms, 0.3 * x + np.sin(x) + rng.normal(0, 0.4, rows), rng.uniform(0.5, 2, rows))
    return problem, np.r_[0, rng.uniform(0.001, 0.01, knots - 1), 1e9]


@pytest.mark.parametrize("gradient_steps", [0, 1_000])
@pytest.mark.parametrize("signs", [None, [1] * 13, [0] + [-1] * 6 + [0] * 3 + [1] * 3])
@pytest.mark.parametrize("seed", range(3))
def test_squared_loss_matches_bounded_least_squares(seed, signs, gradient_steps, monkeypatch):
    monkeypatch.setattr(squared, "MAX_STEPS", gradient_steps)
    monkeypatch.setattr(np.linalg, "eigh", None)  # Too slow for as many terms as curves have.
    problem, ridge = ramps(seed)
    ours = solve(problem, Objective(l2=0.001 * seed, ridge=ridge, signs=signs and np.array(signs)), Trace())

    y, x, shares = columns_of(problem)
    strengths = np.r_[0, ridge + 0.001 * seed * problem.standard.spread**2]
    stacked = np.vstack([x * np.sqrt(shares)[:, None], np.diag(np.sqrt(strengths))])
    limits = np.r_[0, signs or np.zeros(13)]
    bounds = np.where(limits > 0, 0, -np.inf), np.where(limits < 0, 0, np.inf)
    theirs = lsq_linear(stacked, np.r_[y * np.sqrt(shares), 0 * strengths], bounds, method="bvls", tol=1e-14)
    assert ours.converged
    assert ours.theta == pytest.approx(theirs.x, abs=1e-6)
    assert (ours.theta * limits >= 0).all()


def test_free_terms_that_repeat_each_other_share_their_effect():
    x = np.random.default_rng(0).normal(size=(200, 2))
    problem = problem_of(x[:, [0, 0, 1]], x @ [2, 1] + np.sin(np.arange(200)))
    for loss in ("squared", "huber", "absolute"):
        theta = solve(problem, Objective(loss, ridge=np.array([0, 0, 0.1])), Trace()).theta
        assert theta[1] == pytest.approx(theta[2], rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_quantile_loss_with_signs_matches_the_linear_program(seed):
    problem, _ = ramps(seed, rows=120)
    signs = np.array([0] + [1] * 8 + [-1] * 4) if seed % 2 else np.ones(13)
    ours = solve(problem, Objective("quantile", 0.7, signs=signs), Trace())
    y, x, shares = columns_of(problem)
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in [0, *signs]] + [(0, None)] * 240
    costs = np.r_[np.zeros(14), 0.7 * shares, 0.3 * shares]
    best = linprog(costs, A_eq=np.hstack([x, np.eye(120), -np.eye(120)]), b_eq=y, bounds=bounds).fun
    assert ours.objective == pytest.approx(best, rel=1e-7)
    assert (ours.theta[1:] * signs >= 0).all()


@pytest.mark.parametrize("loss", [("huber", None), ("absolute", None), ("quantile", 0.9)])
def test_every_loss_shrinks_about_as_much(loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4_000, 30))
    problem = problem_of(x, x.sum(axis=1) * 0.1 + rng.normal(size=4_000))
    ridge = problem.standard.spread**2  # Halves the coefficients of least squares.
    free, held = (solve(problem, Objective(*loss, ridge=each * ridge), Trace()) for each in (0, 1))
    assert held.converged
    assert held.theta[1:].sum() / free.theta[1:].sum() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize(("optimizer", "epochs"), [("batch", 600), ("minibatch", 60), ("sgd", 10)])
def test_textbook_methods_approach_the_same_optimum(loss, optimizer, epochs):
    problem, ridge = ramps(0)
    objective = Objective(loss, ridge=10 * ridge, signs=np.ones(13))
    run = Textbook(problem, objective, Recipe(target="y", optimizer=optimizer, epochs=epochs)).run(Trace())
    assert -1e-3 < run.excess < 0.05
    assert (run.theta[1:] >= 0).all()
    assert solve(problem, replace(objective, signs=None), Trace()).theta[1:].min() < 0


@pytest.mark.parametrize("rows", [1, 2, 300])
def test_products_of_curves_and_pairs_match_the_dense_ones(rows):
    rng = np.random.default_rng(0)
    a, b, c = rng.random(300), rng.random(300), rng.choice(list("pqrs"), 300)
    columns = {"a": a, "b": b, "c": c.tolist(), "w": rng.uniform(0.5, 2, 300), "y": np.sin(9 * a) + b}
    terms = ("curve(a)", "curve(a)*curve(b)", "curve(b)*c", "a*c")
    model, block = fit_of(columns, "y", weight="w", term=terms).model, dataset_of(columns, "y", "w").parts[0].load()
    batch = Basis(model.encoder, model.encoder.numbers[0]).encode(block).take(slice(rows))
    dense = batch.to_array()
    assert batch.mix is not None
    assert batch.cross_products(batch.weights) == pytest.approx(dense.T * batch.weights @ dense, abs=1e-10)


def test_a_quantile_holds_its_share_where_rows_crowd_along_the_line():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000, 3))
    problem = problem_of(
        x, x[:, 0] + rng.normal(0, 0.001, 1_000) + rng.exponential(5, 1_000) * (rng.random(1_000) < 0.2)
    )
    theta = solve(problem, Objective("quantile", 0.1, ridge=np.array([0, 0.1, 0.1])), Trace()).theta
    y, columns, _ = columns_of(problem)
    assert (y < columns @ theta).mean() == pytest.approx(0.1, abs=0.02)
