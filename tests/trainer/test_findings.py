import numpy as np
import pytest

from tests.building import fit_of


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
    assert found(columns | {"rest": columns["y"] - columns["part"]}, **recipe)["leakage"].columns == (
        "part",
        "rest",
    )
    assert found(columns | {"gross": (columns["y"] * 1.19).round(2)}, **recipe)["leakage"].columns == ("gross",)


def test_negative_predictions_go_with_a_log_target():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    columns = {"x": x, "y": np.exp(x + noise / 5)}
    assert "--log-target" in found(columns)["negative_predictions"].message
    assert not found(columns, log_target=True)
