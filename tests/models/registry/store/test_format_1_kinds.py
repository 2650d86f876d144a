"""One version of each kind of model, which the first release fitted to `kinds.csv`, and what it answered."""

import json
import re
import shutil
from datetime import date
from pathlib import Path

import pytest

import fitline
from fitline_models.registry.store import Store
from fitline_service.console.pages import report
from tests.support.exporting import in_duckdb, in_joblib, in_onnx, in_sqlite

FOLDER = Path(__file__).with_name("format_1")
KINDS = json.loads((FOLDER / "kinds.json").read_text())
ROWS, ANSWERS = KINDS["rows"], KINDS["models"]

pytestmark = [pytest.mark.parametrize("name", ANSWERS), pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")]


def test_it_answers_as_it_did(name):
    expected = ANSWERS[name]
    model = fitline.load(name, store=FOLDER / "store")
    answer = model.predict(ROWS, interval=expected["lower"] and 0.8, explain=True)
    assert list(answer) == pytest.approx(expected["predictions"], rel=1e-11)
    for key in ("lower", "upper", "base"):
        assert getattr(answer, key) == (expected[key] and pytest.approx(expected[key], rel=1e-10))
    assert answer.contributions == [pytest.approx(each, rel=1e-9, abs=1e-9) for each in expected["contributions"]]


def test_its_record_and_report_say_what_they_did(name):
    expected, record = ANSWERS[name]["record"], fitline.load(name, store=FOLDER / "store").record
    for key in ("intercept", "coefficients", "standard_errors", "interval_method"):
        assert record[key] == expected[key]
    assert list(record["coefficients"]) == list(expected["coefficients"])
    assert record["metrics"]["test"].items() >= expected["metrics"]["test"].items()
    page = report(Store(FOLDER / "store").load(name))
    shown = [
        float(each.replace(",", "")) for each in re.findall(r'<td class="figure[^>]*>\s*(-?[0-9][0-9,.e+-]*)\s*<', page)
    ]
    for value in expected["coefficients"].values():
        assert any(each == pytest.approx(value, rel=0.05, abs=1e-3) for each in shown), value


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb, in_onnx, in_joblib])
def test_its_exports_predict_as_it_did(name, run):
    plain = [{**row, "sold": date.fromisoformat(row["sold"])} for row in ROWS]
    plain = [
        row | {"plot": plot, "fee": fee}
        for row, plot, fee in zip(plain, (300, 500, 900), (1200, 900, 4000), strict=True)
    ]
    assert run(Store(FOLDER / "store").load(name), plain) == pytest.approx(ANSWERS[name]["predictions"], rel=1e-9)


def test_it_can_be_retrained(name, tmp_path):
    shutil.copytree(FOLDER / "store" / "models" / name, tmp_path / "models" / name)
    retrained = fitline.retrain(name, FOLDER / "kinds.csv", store=tmp_path)
    assert (retrained.version, retrained.held) == (2, None)
    assert list(retrained.predict(ROWS[:2])) == pytest.approx(ANSWERS[name]["predictions"][:2], rel=0.01)
