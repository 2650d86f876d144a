"""Curves, cycles and pairs in words."""

import numpy as np
import pytest

from fitline_models.summary.probing import Grid
from fitline_models.summary.shapes import course, sparkline
from fitline_models.terms.features import NumberFeature

DAYS = Grid.of(NumberFeature("days", mean=50, low=0, high=100, centre=50, scale=32), 101)
X = DAYS.places


@pytest.mark.parametrize(
    ("heights", "words"),
    [
        (np.minimum(X, 30), "rises until about 27, then levels off"),
        (-X, "falls from 0 to 100"),
        (X + np.sin(X), "rises from 0 to 100"),
        (np.sqrt(X), "rises ever more slowly from 0 to 100"),
        (np.maximum(X - 60, 0), "is level until about 62, then rises"),
        (-np.abs(X - 40), "rises until about 40, then falls"),
        (np.sin(X / 4) * X, "goes up and down; highest near 82, lowest near 94"),
        (0 * X + 3, "is flat"),
    ],
)
def test_a_curve_in_words(heights, words):
    assert course(DAYS, heights) == words


def test_a_sparkline_spans_the_curves_own_height():
    assert sparkline(X, 1e6 + np.minimum(X, 50)) == "▁▂▄▅▆▇██████"
