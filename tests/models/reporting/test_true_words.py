"""What the summary says of each feature is what `predict` answers."""

import re

import numpy as np
import pytest

from fitline_models.inference.prediction import Predictor
from fitline_models.reporting.shapes import shape_table
from fitline_models.reporting.wording import printable
from tests.support.building import rows_of, version_of

SHAPES = [
    np.exp,
    np.negative,
    np.square,
    lambda x: np.minimum(x, 0),
    lambda x: np.sin(3 * x),
    lambda x: -np.abs(x - 0.5),
]
SIGNS = {"rises": 1, "falls": -1, "is level": 0, "levels off": 0}


@pytest.mark.parametrize("seed", range(8))
def test_each_sentence_holds_for_the_predictions(seed):
    rng = np.random.default_rng(seed)
    labels = [f"S{at}" for at in range(rng.integers(5, 90))]
    x, stores = rng.uniform(-2, 2, (2, 3_000)), rng.choice(len(labels), 3_000, p=rng.dirichlet([3] * len(labels)))
    y = sum(3 * SHAPES[(seed + at) % 6](each) for at, each in enumerate(x)) + rng.normal(0, 3, len(labels))[stores]
    columns = {"a": x[0], "b": x[1], "store": [labels[at] for at in stores], "y": y + rng.normal(0, 0.5, 3_000)}
    version = version_of(columns, "y", term=("auto",))
    a, b, store = version.fit.model.features

    def predicted(name, values):
        usual = {"a": a.mean, "b": b.mean, "store": store.levels[0]}
        rows = {key: [value] * len(values) for key, value in usual.items()} | {name: list(values)}
        return Predictor(version).predict(rows_of(rows, version.fit.model.features)).predictions

    table = shape_table(version.fit)
    assert len(table.rows) == 3
    for row in table.rows:
        name, _, moves, words = (re.sub("[\u2066-\u2069]", "", printable(cell)) for cell in row.cells)
        values = store.levels if name == "store" else np.linspace(-2, 2, 401)
        heights = predicted(name, values)
        assert float(moves) == pytest.approx(np.ptp(heights), rel=0.03)
        if found := re.search(r"highest (?:for|near) (\S+), lowest (?:for|near) (\S+)", words):
            named = predicted(name, found.groups() if name == "store" else [float(each) for each in found.groups()])
            assert named == pytest.approx([heights.max(), heights.min()], abs=0.02 * np.ptp(heights))
            continue
        edges = [-2, *map(float, re.findall(r"until about ([-\d.]+)", words)), 2]
        changes = np.diff(predicted(name, edges)) / np.ptp(heights)
        assert [SIGNS[verb] for verb in re.findall("|".join(SIGNS), words)] == [
            *np.sign(changes) * (np.abs(changes) > 0.12)
        ]
