import random
import re

import numpy as np
import pytest

from fitline_models.reporting import wording
from fitline_models.reporting.coefficients import coefficient_table
from fitline_models.reporting.equation import equation, equation_notes
from fitline_models.reporting.training import score_table, training_notes
from fitline_models.reporting.verdict import verdict
from tests.support.building import fit_of, rows_of

X = np.arange(1.0, 201.0)
NOISE = np.random.default_rng(0).normal(size=200)


def fitted(y, **recipe):
    return fit_of({"x": list(X), "y": list(y)}, target="y", **recipe)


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
    ("y", "recipe", "spelt"),
    [
        (2 * X, {}, "y = 2 × x"),
        (1 - 0.5 * X, {}, "y = 1 - 0.5 × x"),
        (-3 * X, {"no_intercept": True}, "y = -3 × x"),
        (np.exp(1 + X / 100), {"log_target": True}, "log(y) = 1 + 0.01 × x"),
        (0 * X + 7, {}, "y = 7"),
    ],
)
def test_equations(y, recipe, spelt):
    assert equation(fitted(y, **recipe)) == spelt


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
    assert words in verdict(fitted(y, **recipe))


def test_a_short_equation_keeps_a_strong_category():
    columns = {"x": X, "z": NOISE, "kind": ["a", "b"] * 100, "y": X + NOISE + 1_000 * (X % 2 == 0)}
    assert equation(fit_of(columns, "y"), most=1).endswith(" 1,000 × kind=b + 2 more terms")


def test_a_line_through_two_rows_is_not_praised():
    assert verdict(fit_of({"x": [1, 2], "y": [2, 5]}, "y")).startswith("It passes through every row")


def evaluated(spelt, **columns):
    """An equation, as a reader would type it into a calculator."""
    left, right = spelt.replace(",", "").replace("×", "*").replace("^", "**").split(" = ")
    value = eval(right, {"log": np.log}, columns)
    return np.exp(value) * float(left[:-1].partition(" / ")[2] or 1) if left.startswith("log(") else value


@pytest.mark.parametrize(
    ("x", "recipe"),
    [
        (np.arange(2000.0, 2025), {"degree": 3}),
        (np.arange(2000.0, 2025), {"degree": 4, "log_target": True}),
        (1.7e9 + 3600 * X, {"degree": 2}),
        (1e6 + X, {"term": ("log(x)",)}),
        (X, {"loss": "poisson"}),
    ],
)
def test_a_printed_equation_reproduces_the_model(x, recipe):
    shape = np.linspace(-1, 1, len(x))
    columns = {"x": x, "y": 530 + 40 * shape - 30 * shape**3 + NOISE[: len(x)]}
    fit = fit_of(columns, "y", **recipe)
    predicted = fit.model.predict(rows_of(columns, fit.model.features))
    assert np.abs(evaluated(equation(fit), x=x) - predicted).max() < 0.02 * fit.record.metrics.train.rmse


def test_the_table_of_coefficients_has_the_digits_that_the_equation_needs():
    years = np.arange(2000.0, 2025)
    fit = fit_of({"x": years, "y": (years - 2010) ** 3 / 50 + NOISE[:25]}, "y", degree=3)
    spelt = [row.cells[1].lstrip("-") for row in coefficient_table(fit).rows if row.cells[1]]
    assert spelt == re.findall(r"[-+=] -?([\d,.]+)", equation(fit))


@pytest.mark.parametrize(
    ("value", "spread", "spelt"), [(1013.0412, 0.25, "1,013.04"), (1013.04, 80, "1,013"), (2.5, 0, "2.5"), (0, 1, "0")]
)
def test_a_figure_has_the_digits_for_its_spread(value, spread, spelt):
    assert wording.beside(value, spread) == spelt


def test_the_verdict_says_how_uncertain_its_score_is():
    fit = fitted(X + 30 * NOISE)
    low, high = map(int, re.search(r"Other rows could give (\d+)% to (\d+)%", verdict(fit)).groups())
    assert low < 100 * fit.record.metrics.test.r2 < high
    assert high - low == pytest.approx(400 * fit.evaluation.r2_error, abs=1)


def test_a_level_of_one_row_does_not_lead_the_equation():
    x = np.tile(X, 5)
    roof = ["slate", "tile"] * 499 + ["tile", "gold"]
    fit = fit_of({"x": x, "roof": roof, "y": x + np.tile(NOISE, 5) + 1e4 * (np.array(roof) == "gold")}, "y")
    assert "× x + " in equation(fit, most=1)


def test_a_long_table_opens_on_the_strongest_features_and_names_each_reference():
    wide = np.random.default_rng(0).normal(size=(50, 200))
    columns = {**{f"x{index}": each for index, each in enumerate(wide)}, "kind": ["a", "a", "b", "c"] * 50}
    table = coefficient_table(fit_of({**columns, "y": 9 * wide[44] + 5 * (X % 4 == 0) + NOISE}, "y"))
    assert [row.cells[0] for row in table.shown(False)[:4]] == ["(intercept)", "x44", "kind", "a"]
    assert table.shown(False)[3].cells[1] == "reference"
    assert len(table.shown(False)) < 20 < 52 < len(table.shown(True))


def test_the_summary_names_the_rule_the_errors_and_the_coverage():
    fit = fitted(X + X**2 * NOISE / 100)
    record = fit.record
    assert f"by {record.training.rule}." in next(training_notes(record))
    assert "uneven noise (HC3)" in coefficient_table(fit).notes[-1]
    assert f"intervals held {record.metrics.coverage:.0%}" in score_table(record).notes[-1]


@pytest.mark.parametrize(("loss", "words"), [("squared", "totals add up"), ("huber", "tends to fall short")])
def test_a_log_fit_says_whether_it_predicts_the_mean(loss, words):
    assert any(words in note for note in equation_notes(fitted(np.exp(X / 99 + NOISE), log_target=True, loss=loss)))
