import numpy as np
import pytest

from tests.support.building import fit_of


def clean(seed, rows=None, width=None):
    rng = np.random.default_rng(seed)
    rows = rows or rng.choice([15, 30, 60, 200, 1_000, 6_000])
    width = width or rng.integers(1, 1 + min(10, rows // 7))
    x = rng.normal(size=(width, rows)) if seed % 2 else rng.uniform(-2, 2, (width, rows))
    signal = (rng.choice([-1, 1], width) * rng.uniform(0.5, 3, width)) @ x
    y = signal + signal.std() * rng.uniform(0.05, 0.8) * rng.normal(size=rows)
    return {f"x{index}": each * 10.0 ** rng.integers(-2, 4) for index, each in enumerate(x)} | {"y": y}


def found(columns, **recipe):
    return {finding.code: finding for finding in fit_of(columns, "y", **recipe).record.findings}


def test_clean_data_rarely_earns_a_finding():
    assert sum(bool(found(clean(seed))) for seed in range(100)) <= 5


def test_underfitting():
    columns = clean(1, 300, 2)
    assert list(found(columns | {"y": np.random.default_rng(9).normal(size=300)})) == ["underfitting"]


def test_nonlinear_names_the_feature_and_goes_once_it_is_fitted():
    columns = clean(1, 300, 3)
    columns["y"] += 2 * (columns["x1"] / columns["x1"].std()) ** 2
    assert found(columns)["nonlinear"].columns == ("x1",)
    assert not found(columns, degree=2)


def test_nonlinear_suggests_interactions():
    a, b, noise = np.random.default_rng(0).uniform(1, 3, (3, 400))
    assert "--interactions" in found({"a": a, "b": b, "y": a * b + noise / 5})["nonlinear"].message


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("rows", [60, 20_000])
def test_outliers_do_not_hide_each_other(rows, loss):
    columns = clean(1, rows, 2)
    columns["y"][[3, 14, 25, 36]] += 20 * columns["y"].std()
    message = found(columns, loss=loss, parts=2)["outliers"].message
    assert all(f"line {line}" in message for line in (5, 16, 27, 38))
    assert ("--loss huber" in message) == (loss == "squared")


def test_a_mistyped_feature_pulls_the_line():
    columns = clean(1, 100, 2)
    columns["x0"][7] = 1_000 * columns["x0"].std()
    assert "must pass there: line 9" in found(columns)["outliers"].message


def test_near_collinearity():
    columns = clean(1, 300, 3)
    columns["copy"] = columns["x0"] * (1 + 0.01 * np.random.default_rng(9).normal(size=300))
    assert found(columns)["collinear"].columns == ("x0", "copy")


@pytest.mark.parametrize("recipe", [{}, {"l2": 1.0}])
def test_leakage_names_the_parts_of_the_target(recipe):
    columns = clean(1, 300, 3)
    columns["part"] = np.random.default_rng(9).normal(size=300)
    assert found(columns | {"rest": columns["y"] - columns["part"]}, **recipe)["leakage"].columns == ("part", "rest")
    assert found(columns | {"gross": (columns["y"] * 1.19).round(2)}, **recipe)["leakage"].columns == ("gross",)


def test_negative_predictions_go_with_a_log_target():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    columns = {"x": x, "y": np.exp(x + noise / 5)}
    assert "--log-target" in found(columns)["negative_predictions"].message
    assert not found(columns, log_target=True)


def test_nonlinear_advises_only_what_helps():
    x, noise = np.random.default_rng(0).uniform(1, 9, (2, 300))
    assert found({"x": x, "y": 30 + (x - 5) ** 2 + noise / 2})["nonlinear"].message.endswith("Try --degree 2.")
    assert "Try --log-target" in found({"x": x, "y": np.exp(x + noise / 500)})["nonlinear"].message
    concave = found({"x": x, "y": np.sqrt(x) + noise / 50})["nonlinear"].message
    assert "--degree" in concave
    assert "--log-target" not in concave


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
    for row in range(40):
        columns = clean(1, 40, 3)
        columns["y"][row] += 15 * columns["y"].std()
        assert list(found(columns, loss="huber")) == ["outliers"]


def test_weights_that_only_say_what_matters_make_no_outliers():
    assert not found(clean(1, 1_000, 2) | {"w": np.random.default_rng(9).lognormal(size=1_000)}, weight="w")


def test_a_filled_value_is_no_mistake_but_can_sit_beside_one():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 300))
    columns = {"x": np.where(np.arange(300) % 20, x, np.nan), "z": z, "y": 3 * x + z + noise / 4}
    assert not found(columns)
    columns["y"][20] += 40
    assert "line: line 22." in found(columns)["outliers"].message


def test_a_rare_flag_does_not_pull_but_a_lone_measure_does():
    columns, rare = clean(1, 100, 2), np.eye(100)[7]
    assert not found(columns | {"flag": rare})
    measure = np.maximum(rare, np.arange(100) * 1e-5)
    assert "must pass there: line 9" in found(columns | {"measure": measure})["outliers"].message


def test_collinear_tells_repeated_columns_from_surplus_powers():
    columns = clean(1, 300, 2) | {"flag": 1.0 * (np.arange(300) % 3 == 0)}
    assert 'too few distinct values of "flag"' in found(columns, degree=2)["collinear"].message
    columns["twice"] = 2 * columns["x0"]
    assert found(columns, degree=2)["collinear"].columns == ("x0", "twice")
    assert "the penalty shares their effect" in found(columns, l2=0.1)["collinear"].message


def test_a_logarithm_does_not_hide_a_leak():
    a, b, other = np.random.default_rng(0).uniform(1, 9, (3, 200))
    assert found({"a": a, "b": b, "other": other, "y": a + b}, log_target=True)["leakage"].columns == ("a", "b")


def test_underfitting_blames_the_penalty_only_when_it_is_the_cause():
    columns = clean(1, 300, 2)
    assert "Weaken the penalty" in found(columns, l2=1_000.0)["underfitting"].message
    noise = columns | {"y": np.random.default_rng(9).normal(size=300)}
    assert "penalty" not in found(noise, l2="auto")["underfitting"].message
