"""Intervals, explanations and refusals, on the path that every route and command shares."""

import numpy as np
import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import InvalidValuesError
from fitline_models.inference.prediction import PredictOptions, Predictor
from tests.support.building import rows_of, version_of

FIVE = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}


def homes(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(30, 150, rows), rng.uniform(0, 80, rows)
    city, heat = rng.choice(["Oslo", "Rome", "Riga"], rows), rng.choice(["gas", "wood"], rows)
    y = 300 + 3 * area - age + area * (city == "Rome") + 9 * (heat == "gas") + 20 * rng.normal(size=rows)
    return {"area": area, "city": city.tolist(), "age": age, "heat": heat.tolist(), "y": y}


def ask(version, columns, **asked):
    return Predictor(version).predict(rows_of(columns, version.fit.model.features), PredictOptions(**asked))


def test_the_interval_is_for_a_new_row():
    answer = ask(version_of(FIVE, "y"), {"x": [6]}, interval=0.95)
    assert np.ravel(answer.bounds) == pytest.approx([5.8 - 4.124922, 5.8 + 4.124922], abs=1e-6)
    assert as_json(answer.document())["interval_method"] == "student_t"


@pytest.mark.parametrize(
    ("recipe", "method"),
    [
        ({}, "student_t"),
        ({"l2": 0.1}, "calibrated"),
        pytest.param({"loss": "quantile", "quantile": 0.8}, "calibrated", marks=pytest.mark.slow),
    ],
)
def test_a_90_percent_interval_covers_90_percent(recipe, method):
    covered, new = [], homes(2_000, seed=999)
    for seed in range(60):
        version = version_of(homes(120, seed), "y", **recipe)
        lower, upper = ask(version, new, interval=0.9).bounds
        covered.append(np.mean((lower <= new["y"]) & (new["y"] <= upper)))
    assert version.fit.uncertainty.method == method
    assert 0.88 <= np.mean(covered) <= 0.92


@pytest.mark.parametrize(
    ("columns", "recipe", "reason"),
    [
        ({"x": [1, 2], "y": [1, 3]}, {}, "a parameter for every row"),
        (FIVE, {"l2": 1.0}, "held-out rows, and it has none"),
        ({"x": np.arange(50), "y": np.sin(np.arange(50))}, {"loss": "huber"}, "needs 99 held-out rows"),
    ],
)
def test_no_honest_interval(columns, recipe, reason):
    with pytest.raises(InvalidValuesError, match=reason):
        ask(version_of(columns, "y", **recipe), {"x": [1]}, interval=0.99)


@pytest.mark.parametrize(
    "recipe",
    [{}, {"degree": 3, "interactions": True}, {"log_target": True}, {"no_intercept": True, "interactions": True}],
)
def test_contributions_add_up_and_a_row_is_the_same_alone(recipe):
    version, new = version_of(homes(), "y", **recipe), homes(37, seed=1)
    new["city"][0] = "Lima"
    answer = ask(version, new, explain=True, unknown="average")
    base, parts = answer.explanation
    assert base + parts.sum(axis=1) == pytest.approx(answer.predictions, rel=1e-12)
    assert parts[0, 1] == pytest.approx(0, abs=1e-9)
    alone = [
        ask(version, {name: each[row : row + 1] for name, each in new.items()}, unknown="average") for row in range(37)
    ]
    assert [each.predictions[0] for each in alone] == list(answer.predictions)


def test_a_contribution_is_the_slope_times_the_distance_from_the_mean():
    version = version_of(homes(), "y")
    base, parts = ask(version, homes(), explain=True).explanation
    assert base == pytest.approx(homes()["y"].mean())
    assert parts[:, 0] == pytest.approx(
        version.fit.record.coefficients["area"] * (homes()["area"] - homes()["area"].mean())
    )


def test_refusals_name_row_and_field():
    new = {"area": [80, None, 80], "city": [" OSLO", "Rome", "Lima"], "age": [1, 1, 1], "heat": [None, "gas", "gas"]}
    with pytest.raises(InvalidValuesError) as caught:
        ask(version_of(homes(), "y"), new)
    assert [(each.row, each.field) for each in caught.value.faults] == [(0, "heat"), (1, "area"), (2, "city")]


def test_a_far_value_warns_and_an_overflow_is_refused():
    version = version_of({"x": [1, 2, 3], "y": [3, 6, 9]}, "y")
    assert as_json(ask(version, {"x": [1.5, 100]}).document())["warnings"] == [
        '"x", in 1 row: far outside the training range, 1 to 3. See row 1.',
        '"y", in 1 row: the prediction is far outside the training range, 3 to 9. See row 1.',
    ]
    with pytest.raises(InvalidValuesError, match="overflows"):
        ask(version, {"x": [1e308]})


def test_rare_levels_are_pooled_only_among_many():
    def version(rare):
        shops = [f"common {index % 3}" for index in range(90)] + [f"rare {index}" for index in range(rare)]
        return version_of({"shop": shops, "y": [1.0] * 90 + [5.0] * rare}, "y")

    assert len(version(27).fit.record.coefficients) == 29
    answer = ask(version(28), {"shop": ["rare 3", "new"]})
    assert answer.predictions == pytest.approx([5, 5])
    assert [notice.labels for notice in answer.notices] == [("new",)]
