"""`format_2/` was written by 0.2.0, beside what it answered. Every release must open it whole and answer the same."""

import json
import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
import time_machine

import fitline
from fitline_models.registry.store import Store
from fitline_service.console.pages import report
from tests.support.exporting import in_duckdb, in_joblib, in_onnx

FOLDER = Path(__file__).with_name("format_2")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
MODELS = EXPECTED["models"]

each_model = pytest.mark.parametrize("name", MODELS)
pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(FOLDER / "store", tmp_path / "store"))


def assert_holds(found, expected, path=""):
    """A later release may add keys and reword a message, but must keep every other value.

    Decay's threshold now follows the gate's policy.
    """
    if isinstance(expected, dict):
        for key in expected.keys() - {"message", "as_of"} - ({"threshold"} if path.endswith("/recent") else set()):
            assert key in found, f"{path}/{key}"
            assert_holds(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{path}/{index}")
    else:
        assert found == (pytest.approx(expected, rel=1e-9, abs=1e-9) if isinstance(expected, float) else expected), path


def assert_answers(answer, expected):
    assert_holds({key: list(answer) if key == "predictions" else getattr(answer, key) for key in expected}, expected)


@each_model
def test_it_predicts_as_it_did(name):
    model, expected = fitline.load(name, store=FOLDER / "store"), MODELS[name]["predict"]
    assert_answers(model.predict(MODELS[name]["rows"], interval=expected["lower"] and 0.8, explain=True), expected)


@pytest.mark.parametrize("name", ["daily", "monthly"])
def test_it_forecasts_as_it_did(name):
    model = fitline.load(name, store=FOLDER / "store")
    assert_answers(model.forecast(5, interval=0.8, explain=True), MODELS[name]["forecast"])


@each_model
def test_its_record_is_the_same_and_its_report_opens(name):
    record = fitline.load(name, store=FOLDER / "store").record
    record["recipe"]["id"] = next(iter(record["recipe"]["id"]), None)  # It is now a list, as --id is repeatable.
    spans = [(each, key) for each in record["features"] if each["kind"] == "date" for key in ("low", "high")]
    for each, key in spans + [(record["series"], "last")] * bool(record["series"]):  # Dates are now ISO text.
        each[key] = (datetime.fromisoformat(each[key]) - datetime(1970, 1, 1)) / timedelta(days=1)
    for each, was in zip(record["features"], MODELS[name]["record"]["features"], strict=True):
        if each["kind"] == "date":
            assert each["mean"] == str(date(1970, 1, 1) + timedelta(was["mean"]))
            each["mean"] = was["mean"]
    assert_holds(record, MODELS[name]["record"])
    assert MODELS[name]["record"]["target"] in report(Store(FOLDER / "store").load(name))


@pytest.mark.parametrize("name", ["auto", "monotone", "poisson", "redundant"])
@pytest.mark.parametrize("run", [in_duckdb, in_onnx, in_joblib])
def test_its_exports_predict_as_it_did(name, run):
    found = run(Store(FOLDER / "store").load(name), MODELS[name]["rows"])
    assert found == pytest.approx(MODELS[name]["predict"]["predictions"], rel=1e-9)


@pytest.mark.parametrize("path", EXPECTED["routes"])
def test_its_history_jobs_accuracy_and_drift_are_the_same(admin, path):
    with time_machine.travel(EXPECTED["at"] + 60):  # Journals and drift counts expire.
        assert_holds(admin.get(path).json, EXPECTED["routes"][path])


def test_its_accuracy_is_the_same_when_the_journal_is_joined_again(store, admin):
    (store.folder / "models/watched/monitoring/1/accuracy.json").unlink()
    path = "/models/watched/accuracy"
    with time_machine.travel(EXPECTED["at"] + 60):
        assert_holds(admin.get(path).json, EXPECTED["routes"][path])


@pytest.mark.parametrize("name", ["named", "poisson", "monthly"])
def test_it_can_be_retrained(name, store):
    table = FOLDER / MODELS[name]["record"]["provenance"]["sources"][0]
    retrained = fitline.retrain(name, table, store=store.location)
    assert (retrained.version, retrained.held) == (2, None)
    expected = MODELS[name]["predict"]["predictions"][:2]
    assert list(retrained.predict(MODELS[name]["rows"][:2])) == pytest.approx(expected, rel=0.1)
