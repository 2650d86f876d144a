import random

import numpy as np
import pytest

from fitline_models.summary import wording
from tests.support.building import fit_of

X = np.arange(1.0, 201.0)
NOISE = np.random.default_rng(0).normal(size=200)


def record_of(y, **recipe):
    return fit_of({"x": list(X), "y": list(y)}, target="y", **recipe).record


@pytest.mark.parametrize(
    ("value", "spelt"),
    [(None, "–"), (-0.0, "0"), (100.0, "100"), (256.856, "256.9"), (9.99999, "10"), (-23848.5, "-23,848"),
     (0.00123456, "0.001235"), (1.7e12, "1.7e+12"), (3e-9, "3e-09")],
)  # fmt: skip
def test_numbers(value, spelt):
    assert wording.number(value) == spelt


def test_a_number_keeps_its_digits_at_any_size():
    draw = random.Random(0)
    for value in (draw.uniform(-10, 10) * 10.0 ** draw.randint(-20, 20) for _ in range(2000)):
        assert float(wording.number(value).replace(",", "")) == pytest.approx(value, rel=5e-4, abs=0)


@pytest.mark.parametrize(
    ("y", "recipe", "equation"),
    [
        (2 * X, {}, "y = 2 × x"),
        (1 - 0.5 * X, {}, "y = 1 - 0.5 × x"),
        (-3 * X, {"no_intercept": True}, "y = -3 × x"),
        (np.exp(1 + X / 100), {"log_target": True}, "log(y) = 1 + 0.01 × x"),
        (0 * X + 7, {}, "y = 7"),
    ],
)
def test_equations(y, recipe, equation):
    assert wording.equation(record_of(y, **recipe)) == equation


@pytest.mark.parametrize(
    ("y", "recipe", "words"),
    [
        (X + NOISE, {}, "A close fit: on held-out rows it explains over 99%"),
        (NOISE, {}, "A poor fit"),
        (0 * X + 7, {}, "R² is undefined"),
        (X + NOISE, {"test_size": 0}, "No rows were held out"),
        (X + NOISE, {"loss": "quantile", "quantile": 0.9}, "the 0.9 quantile of y"),
        (X + NOISE, {"optimizer": "batch", "epochs": 1, "learning_rate": 0.01}, "stopped short"),
    ],
)
def test_verdicts(y, recipe, words):
    assert words in wording.verdict(record_of(y, **recipe))


def test_a_short_equation_keeps_a_strong_category():
    columns = {"x": X, "z": NOISE, "kind": ["a", "b"] * 100, "y": X + NOISE + 1_000 * (X % 2 == 0)}
    assert wording.equation(fit_of(columns, "y").record, most=1).endswith(" 1,000 × kind=b + 2 more terms")


def test_a_line_through_two_rows_is_not_praised():
    assert wording.verdict(fit_of({"x": [1, 2], "y": [2, 5]}, "y").record).startswith("It passes through every row")
