"""Curves, cycles and pairs in words."""

import re
from datetime import date

import numpy as np
import pytest

from fitline_models.model.terms.features import NumberFeature
from fitline_models.reporting.coefficients import coefficient_table
from fitline_models.reporting.equation import equation
from fitline_models.reporting.profiles import Grid
from fitline_models.reporting.shapes import choices, pairs, shape_table, shape_words, sparkline
from fitline_models.reporting.verdict import verdict
from fitline_models.reporting.wording import number
from tests.support.building import fit_of

DAYS = Grid.of(NumberFeature("days", mean=50, low=0, high=100, centre=50, scale=32), 101)
X = DAYS.places


@pytest.mark.parametrize(
    ("heights", "words"),
    [
        (np.minimum(X, 30), "rises until about 27, then levels off"),
        (-X, "falls throughout"),
        (X + np.sin(X), "rises throughout"),
        (np.sqrt(X), "rises ever more slowly"),
        (np.maximum(X - 60, 0), "is level until about 62, then rises"),
        (-np.abs(X - 40), "rises until about 40, then falls"),
        (np.sin(X / 4) * X, "goes up and down; highest near 82, lowest near 94"),
        (0 * X + 3, "is all but flat"),
    ],
)
def test_a_curve_in_words(heights, words):
    assert shape_words(DAYS, heights) == words


def test_a_sparkline_spans_the_curves_own_height():
    assert sparkline(X, 1e6 + np.minimum(X, 50)) == "▁▂▄▅▆▇██████"


@pytest.fixture(scope="module")
def chosen():
    age, heat, water, idle, noise = np.random.default_rng(0).uniform(0, 100, (5, 1500))
    strength = 2 * np.minimum(age, 30) + (heat - 50) * (water - 50) / 60 + noise / 20
    return fit_of({"age": age, "heat": heat, "water": water, "idle": idle, "y": strength}, "y", term=("auto",))


def test_the_summary_says_what_was_chosen_and_what_it_gained(chosen):
    scores = chosen.record.metrics
    assert f"{1 - scores.test.rmse / scores.line.rmse:.0%} below the plain line's" in choices(chosen)
    assert set(pairs(chosen)[0]) == {"heat", "water"}
    name, _, size, words = shape_table(chosen).rows[0].cells
    assert (name, float(size)) == ("age", pytest.approx(60, rel=0.1))
    assert re.fullmatch(r"rises until about 2\d(\.\d)?, then levels off", words)


def test_shapes_stand_in_for_their_coefficients(chosen):
    table = coefficient_table(chosen)
    assert "+ curve(age)" in equation(chosen)
    assert len(table.shown(whole=True)) < 5 < len(chosen.record.coefficients)


def monthly(seasonal):
    months = np.arange(96)
    sales = 100 + months + seasonal * np.cos((months - 6) * np.pi / 6) + np.random.default_rng(0).normal(size=96)
    return {"month": [date(2015 + each // 12, 1 + each % 12, 1) for each in months], "sales": sales}


def test_a_series_leads_with_its_backtest_and_tells_its_cycle_apart():
    fit = fit_of(monthly(40), "sales", term=("auto",))
    scores = fit.record.metrics
    assert verdict(fit).startswith("A useful forecast: in a backtest")
    assert f"repeating the last 12 months misses by {number(scores.last_season.mae, 3)}" in verdict(fit)
    words = {row.cells[0]: row.cells[3] for row in shape_table(fit).rows}
    assert re.fullmatch("is highest in (June|July), lowest in (December|January)", words["yearly(month)"])


def test_a_line_that_misses_the_cycle_is_said_not_to_beat_last_season():
    assert verdict(fit_of(monthly(40), "sales")).startswith("It does not beat repeating the last 12 months")
