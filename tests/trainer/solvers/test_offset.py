from dataclasses import replace

import numpy as np
import pytest

from fitline_models.model.families.by_name import LOSSES, family_of
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.profile import profile
from fitline_trainer.solvers.glm import working_problem
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import fit_spec
from fitline_trainer.solvers.squared import rough_least_squares
from fitline_trainer.solvers.units import Units
from tests.trainer.solvers.problems import problem_of


def fitted(loss, offset_of, **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(301, 2))
    y = rng.gamma(2, np.exp(x @ [0.3, -0.2]))
    plain, objective = problem_of(x, y / y.max()), Objective(loss)
    block = plain.subset.sample(1000)
    subset = plain.subset.holding(replace(block, offset=offset_of(block.rows.numbers)))
    columns = profile(subset, plain.basis.encoder.features, plain.basis.target)
    problem = Problem(subset, Basis.of(columns, family=family_of(objective)))
    return fit_spec(problem, ModelSpec(1, objective), Recipe(target="y", **options))


def coefficients(result):
    return Units(result.problem.basis).exactly(result.solution)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_offset_takes_over_its_part_of_the_line(loss):
    without, shifted = fitted(loss, lambda x: None), fitted(loss, lambda x: 3 + 0.25 * x[:, 0])
    assert coefficients(shifted) == pytest.approx(coefficients(without) - [3, 0.25, 0], abs=1e-6)


@pytest.mark.parametrize("optimizer", ["batch", "minibatch", "sgd"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_textbook_method_takes_an_offset_as_it_takes_a_starting_bias(loss, optimizer):
    options = {"optimizer": optimizer, "epochs": 2, "learning_rate": 0.01}
    started = fitted(loss, lambda x: None, init_bias=0.5, **options)
    shifted = fitted(loss, lambda x: np.full(len(x), 0.5), **options)
    assert coefficients(shifted) == pytest.approx(coefficients(started) - [0.5, 0, 0], abs=1e-9)


@pytest.mark.parametrize("loss", [name for name in LOSSES if family_of(Objective(name))])
def test_the_working_least_squares_has_the_familys_optimum(loss):
    result = fitted(loss, lambda x: 0.2 * x[:, 0] ** 2)
    theta = result.solution.theta
    assert rough_least_squares(working_problem(result.problem, theta)) == pytest.approx(theta, abs=1e-7)
