import re

import numpy as np
import pytest

from fitline_models.core.errors import Remedy
from fitline_models.model.recipe_schema import load_recipe
from tests.support.building import clean_linear, fit_of


def found(columns, **recipe):
    return {finding.code: finding for finding in fit_of(columns, "y", **recipe).record.findings}


def followed(finding):
    """The recipe's options that carry out a finding's advice."""
    recipe = load_recipe({"target": "y"} | {each.option: each.value for each in finding.remedies})
    return {each.option: getattr(recipe, each.option) for each in finding.remedies}


def test_clean_data_rarely_earns_a_finding():
    assert sum(bool(found(clean_linear(seed))) for seed in range(100)) <= 5


def test_underfitting():
    columns = clean_linear(1, 300, 2)
    assert list(found(columns | {"y": np.random.default_rng(9).normal(size=300)})) == ["underfitting"]


def test_nonlinear_names_the_feature_and_goes_once_it_is_fitted():
    columns = clean_linear(1, 300, 3)
    columns["y"] += 2 * (columns["x1"] / columns["x1"].std()) ** 2
    assert found(columns)["nonlinear"].columns == ("x1",)
    assert not found(columns, degree=2)


def test_nonlinear_names_a_pair():
    a, b, noise = np.random.default_rng(0).uniform(1, 3, (3, 400))
    finding = found({"a": a, "b": b, "y": a * b + noise / 5})["nonlinear"]
    assert (finding.columns, finding.remedies) == (("a", "b"), (Remedy("term", "auto"),))


def test_whole_numbers_that_are_codes_are_told_so():
    rng = np.random.default_rng(0)
    store, x = rng.integers(1, 30, 600), rng.normal(size=600)
    finding = found({"store": store, "x": x, "y": 3 * rng.normal(size=30)[store] + x + rng.normal(size=600)})[
        "nonlinear"
    ]
    assert finding.remedies == (Remedy("categorical", "store"),)
    assert "curves" not in finding.message
    curved = found({"age": store, "y": (store - 15) ** 2 + 5 * rng.normal(size=600)})["nonlinear"]
    assert "curves" in curved.message


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("rows", [60, 20_000])
def test_outliers_do_not_hide_each_other(rows, loss):
    columns = clean_linear(1, rows, 2)
    columns["y"][[3, 14, 25, 36]] += (20 + rows / 200) * columns["y"].std()
    message = found(columns, loss=loss, parts=2)["outliers"].message
    assert all(f"line {line}" in message for line in (5, 16, 27, 38))
    assert loss == "squared" or "--loss huber" not in message


def test_huber_is_advised_only_where_it_helps():
    advised = 0
    for seed in range(8):
        columns = clean_linear(seed, 200, 2)
        columns["y"][::50] += 30 * columns["y"].std()
        if options := followed(found(columns)["outliers"]):
            before, after = (fit_of(columns, "y", **each).record.metrics.test for each in ({}, options))
            assert after.mae < before.mae
            advised += 1
    assert advised >= 2


def test_far_rows_that_change_nothing_earn_no_finding():
    x, noise = np.random.default_rng(0).normal(size=(2, 3_000))
    noise[::500] = 6
    assert not found({"x": x, "y": x + noise})


def test_a_mistyped_feature_pulls_the_line():
    columns = clean_linear(1, 100, 2)
    columns["x0"][7] = 1_000 * columns["x0"].std()
    assert "must pass there: line 9" in found(columns)["outliers"].message


def test_near_collinearity():
    columns = clean_linear(1, 300, 3)
    columns["copy"] = columns["x0"] * (1 + 0.01 * np.random.default_rng(9).normal(size=300))
    assert found(columns)["collinear"].columns == ("x0", "copy")


@pytest.mark.parametrize("recipe", [{}, {"l2": 1.0}])
def test_leakage_names_the_parts_of_the_target(recipe):
    columns = clean_linear(1, 300, 3)
    columns["part"] = np.random.default_rng(9).normal(size=300)
    assert found(columns | {"rest": columns["y"] - columns["part"]}, **recipe)["leakage"].columns == ("part", "rest")
    assert found(columns | {"gross": (columns["y"] * 1.19).round(2)}, **recipe)["leakage"].columns == ("gross",)


def test_negative_predictions_go_with_a_log_target():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    columns = {"x": x, "y": np.exp(x + noise / 5)}
    assert "--term auto" in found(columns)["negative_predictions"].message
    assert "negative_predictions" not in found(columns, term=("auto",))
    assert not found(columns, log_target=True)


def test_one_negative_prediction_earns_no_finding():
    x, noise = np.random.default_rng(0).uniform(1, 9, (2, 700))
    x[0], noise[0] = -0.3, 9
    assert "negative_predictions" not in found({"x": x, "y": x + (noise - 5) / 5})


def test_nonlinear_gives_about_the_gain_that_follows():
    x, noise = np.random.default_rng(0).uniform(1, 9, (2, 1_000))
    columns = {"x": x, "y": np.sqrt(x) + noise / 50}
    finding = found(columns)["nonlinear"]
    before, after = (fit_of(columns, "y", **each).record.metrics.test.rmse for each in ({}, followed(finding)))
    assert int(re.search(r"by (\d+)%", finding.message)[1]) == pytest.approx(100 * (1 - after / before), abs=6)


def test_a_line_that_misses_the_origin_is_no_curve():
    x, noise = np.random.default_rng(0).uniform(1, 9, (2, 300))
    findings = found({"x": x, "y": 100 - 3 * x + noise}, no_intercept=True)
    assert "nonlinear" not in findings
    assert "Drop --no-intercept" in findings["underfitting"].message


def test_noise_that_grows_is_no_curve():
    findings = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(sigma=0.6, size=200)
        findings.append(found({"x": x, "y": 2 * x + x * rng.normal(size=200) / 2}))
    assert sum("nonlinear" in each for each in findings) <= 4
    assert "errors grow with the prediction" in next(each for each in findings if each)["outliers"].message


def test_one_wild_row_is_neither_a_curve_nor_overfitting():
    codes = []
    for row in range(40):
        columns = clean_linear(1, 40, 3)
        columns["y"][row] += 15 * columns["y"].std()
        codes += found(columns, loss="huber")
    assert codes.count("outliers") == 40
    assert len(codes) <= 42  # As for clean tables, 5 in 100 may earn a finding by chance.


def test_weights_that_only_say_what_matters_make_no_outliers():
    assert not found(clean_linear(1, 1_000, 2) | {"w": np.random.default_rng(9).lognormal(size=1_000)}, weight="w")


def test_a_filled_value_is_no_mistake_but_can_sit_beside_one():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    columns = {"x": np.where(np.arange(300) % 20, x, np.nan), "z": z, "y": 3 * x + z + noise / 4}
    assert not found(columns)
    columns["y"][20] += 40
    assert "line: line 22." in found(columns)["outliers"].message


def test_a_rare_flag_does_not_pull_but_a_lone_measure_does():
    columns, rare = clean_linear(1, 100, 2), np.eye(100)[7]
    assert not found(columns | {"flag": rare})
    measure = np.maximum(rare, np.arange(100) * 1e-5)
    assert "must pass there: line 9" in found(columns | {"measure": measure})["outliers"].message


def test_collinear_tells_repeated_columns_from_surplus_powers():
    columns = clean_linear(1, 300, 2) | {"flag": 1.0 * (np.arange(300) % 3 == 0)}
    assert not found(columns, degree=2)  # A column of 0 and 1 gets no powers.
    columns["flag"] += 1
    assert 'too few distinct values of "flag"' in found(columns, degree=2)["collinear"].message
    columns["twice"] = 2 * columns["x0"]
    assert found(columns, degree=2)["collinear"].columns == ("x0", "twice")
    assert "the penalty shares their effect" in found(columns, l2=0.1)["collinear"].message


def test_a_logarithm_does_not_hide_a_leak():
    a, b, other = np.random.default_rng(0).uniform(1, 9, (3, 200))
    assert found({"a": a, "b": b, "other": other, "y": a + b}, log_target=True)["leakage"].columns == ("a", "b")


def test_underfitting_blames_the_penalty_only_when_it_is_the_cause():
    columns = clean_linear(1, 300, 2)
    assert "Weaken the penalty" in found(columns, l2=1_000.0)["underfitting"].message
    noise = columns | {"y": np.random.default_rng(9).normal(size=300)}
    assert "penalty" not in found(noise, l2="auto")["underfitting"].message


@pytest.mark.parametrize("levels", [600, 3000])
def test_many_levels_hide_no_curve_earn_no_finding_and_are_not_named(levels):
    rng = np.random.default_rng(0)
    ids, (x, noise) = np.arange(levels).repeat(6), rng.normal(size=(2, 6 * levels))
    columns = {"customer": [f"person {at}" for at in ids], "x": x, "y": rng.normal(0, 2, levels)[ids] + noise}
    assert not found(columns).keys() & {"underfitting", "nonlinear"}
    findings = found(columns | {"y": columns["y"] + 2 * x**2})
    assert findings["nonlinear"].columns == ("x",)
    assert "person" not in str(findings)
