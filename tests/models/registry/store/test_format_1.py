"""`format_1/` was written by the first release, from made-up data. Every release must open it as it is."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fitline_models.core.documents import as_json
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.inference.records.reader import RecordReader
from fitline_models.model.holdout import row_keys
from fitline_models.registry.store import Store, documents
from tests.support.stores import some_fit

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("number", [1, 2])
def test_it_predicts_and_splits_as_it_did(number):
    version, expected = Store(FOLDER / "store").load("homes", number), EXPECTED["versions"][str(number)]
    features = version.fit.model.features
    rows = RecordReader(features, version.fit.record.target).read(EXPECTED["rows"])
    answer = as_json(Predictor(version).predict(rows, PredictOptions(interval=0.8)).document())
    for key in ("predictions", "lower", "upper"):
        assert answer[key] == pytest.approx(expected[key], rel=1e-11)
    assert version.fit.record.effects_omit_pairs
    keys = row_keys(features, rows)
    assert [f"{key:016x}" for key in keys.tolist()] == expected["row_keys"]
    assert version.fit.evaluation.holdout.holds(rows, keys, np.arange(3)).tolist() == expected["held_out"]


def test_its_history_reads_and_goes_on(tmp_path):
    store = Store(shutil.copytree(FOLDER / "store", tmp_path / "store"))
    model = as_json(documents.model_document(store, "homes"))
    assert [(each["version"], each["live"], bool(each["held"])) for each in model["versions"]] == [
        (1, True, False),
        (2, False, False),
        (3, False, True),
    ]
    assert [(each["action"], each["version"]) for each in model["history"]] == [
        ("promote", 1),
        ("promote", 2),
        ("rollback", 1),
    ]
    assert store.publish("homes", some_fit()).number == 5
    assert store.rollback("homes") == 1
