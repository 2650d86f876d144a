"""Certified and published values, through the real command where it matters."""

import csv
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from fitline.cli.commands.train import train
from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_trainer.pipeline import fit_sources
from tests.support.building import fit_of

NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{n}" for n in range(1, 6))]


def six(expected):
    return pytest.approx(expected, abs=1e-6)


def parameters(record):
    return [record.intercept, *record.coefficients.values()]


@pytest.fixture
def fitted(reference_data):
    return lambda file, target, **recipe: fit_sources(
        [reference_data / "tables" / file], Recipe(target=target, **recipe)
    )


@pytest.mark.parametrize("name", NIST)
def test_nist_has_thirteen_digits(name, reference_data, tmp_path):
    lines = (reference_data / "nist" / f"{name}.dat").read_text().splitlines()
    certified, errors = np.array([line.split()[1:] for line in lines if re.match(r"\s+B\d+\s", line)], float).T
    rows = [line.split() for line in lines[60:] if line.strip()]
    header = ["y", *(f"x{index}" for index in range(1, len(rows[0])))]
    (tmp_path / "nist.csv").write_text("\n".join(",".join(row) for row in [header, *rows]))
    intercept = not name.startswith("NoInt")
    options = ["--degree", str((len(certified) - 1) // (len(header) - 1))] if intercept else ["--no-intercept"]

    arguments = [str(tmp_path / "nist.csv"), "--target", "y", "--json", "--store", str(tmp_path / "store"), *options]
    record = json.loads(CliRunner().invoke(train, arguments, catch_exceptions=False).stdout)

    assert record["training"]["converged"]
    assert [record["intercept"]] * intercept + list(record["coefficients"].values()) == pytest.approx(
        certified, rel=1e-13, abs=0
    )
    assert list(record["standard_errors"].values()) == pytest.approx(errors[intercept:], rel=1e-9, abs=1e-13)


def test_diabetes(fitted):
    fit = fitted("diabetes.tab.txt", "Y")
    record = fit.record
    assert (record.metrics.train.r2, record.intercept) == six((0.517748, -334.567139))
    assert (record.coefficients["BMI"], record.estimates["BMI"].standard_error) == six((5.602962, 0.717106))
    first = Rows(np.array([[59, 2, 32.1, 101, 157, 93.2, 38, 4, 4.8598, 87]]))
    answer = Predictor(Version("d", 1, "", fit)).predict(first, PredictOptions(interval=0.95))
    assert np.ravel([answer.predictions, *answer.bounds]) == six([206.116677, 98.742566, 313.490788])


def test_diabetes_with_penalties(fitted):
    lasso = fitted("diabetes.tab.txt", "Y", l1=1.0).record
    assert lasso.droppable == ("AGE", "S2", "S4")
    assert [lasso.coefficients[name] for name in lasso.droppable] == [0, 0, 0]
    assert lasso.coefficients["BMI"] == six(5.626745)
    assert fitted("diabetes.tab.txt", "Y", l2=0.1).record.coefficients["BMI"] == six(5.277994)


@pytest.mark.parametrize(
    ("file", "target", "recipe", "expected"),
    [
        ("stackloss.csv", "STACKLOSS", {"loss": "absolute"}, [-39.689855, 0.831884, 0.573913, -0.060870]),
        ("stackloss.csv", "STACKLOSS", {"loss": "huber"}, [-41.026498, 0.829384, 0.926066, -0.127847]),
        ("engel.csv", "foodexp", {"loss": "quantile", "quantile": 0.1}, [110.141574, 0.401766]),
        ("engel.csv", "foodexp", {"loss": "quantile", "quantile": 0.5}, [81.482247, 0.560181]),
        ("engel.csv", "foodexp", {"loss": "quantile", "quantile": 0.9}, [67.350872, 0.686299]),
    ],
)
def test_robust_losses(fitted, file, target, recipe, expected):
    assert parameters(fitted(file, target, **recipe).record) == six(expected)


@pytest.mark.parametrize(
    ("name", "codes"), [("I", []), ("II", ["nonlinear"]), ("III", ["outliers"]), ("IV", ["outliers"])]
)
def test_anscombes_quartet_differs_only_in_its_findings(reference_data, name, codes):
    rows = csv.DictReader((reference_data / "tables" / "anscombe.csv").read_text().splitlines())
    x, y = np.array([[row["x"], row["y"]] for row in rows if row["dataset"] == name], float).T
    record = fit_of({"x": x, "y": y}, "y").record
    assert [*parameters(record), record.features[0].pearson_r] == pytest.approx([3, 0.5, 0.816], abs=0.003)
    assert [finding.code for finding in record.findings] == codes


@pytest.mark.parametrize(
    ("rows", "epochs", "expected"),
    [
        (1, 1, [150.938304, 10.250625]),
        (2, 1, [75.527641, 14.132318]),
        (442, 1, [99.409356, 587.865454]),
        (442, 100, [123.394144, 913.597336]),
    ],
)
def test_sgd_follows_the_textbook(reference_data, rows, epochs, expected):
    bmi, y = np.loadtxt(reference_data / "tables" / "diabetes_bmi_scaled.csv", delimiter=",", skiprows=1)[:rows].T
    options = {"learning_rate": 1.0, "init_weight": 1.0, "init_bias": 1.0, "no_scale": True, "no_shuffle": True}
    record = fit_of({"bmi": bmi, "y": y}, "y", optimizer="sgd", epochs=epochs, test_size=0, **options).record
    assert parameters(record) == six(expected)
    assert [finding.code for finding in record.findings] == ["not_converged"]
