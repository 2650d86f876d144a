import json
import subprocess
import sys

import numpy as np
import pytest

from fitline.cli.commands.serve import TABLE, curl_command, demo_version
from tests.support.programs import require


def test_the_table_is_scikit_learns():
    from sklearn.datasets import load_diabetes

    expected = np.column_stack(load_diabetes(scaled=False, return_X_y=True))
    assert np.loadtxt(TABLE, delimiter=",", skiprows=1) == pytest.approx(expected, rel=1e-14)


def test_the_model_has_the_reference_values(store):
    record = demo_version(store).fit.record
    figures = record.metrics.train.r2, record.intercept, record.coefficients["BMI"]
    assert figures == pytest.approx((0.517748, -334.567139, 5.602962), abs=1e-6)
    assert record.estimates["BMI"].standard_error == pytest.approx(0.717106, abs=1e-6)


def test_a_second_demo_adds_no_version(store):
    demo_version(store)
    before = store.models()
    assert demo_version(store).name == "diabetes"
    assert store.models() == before


@pytest.mark.parametrize("own", ["homes.csv --target price", "table.csv --target Y --l1 1", "some.csv --target Y"])
def test_a_users_model_of_the_same_name_is_left_alone(fitline, store, tmp_path, own):
    (tmp_path / "table.csv").write_text(TABLE.read_text())
    (tmp_path / "some.csv").write_text("\n".join(TABLE.read_text().splitlines()[:300]))
    fitline(f"train {own} --name diabetes --store store")
    before = store.state("diabetes")
    assert {(each.name, each.number) for each in map(demo_version, [store] * 2)} == {("diabetes-demo", 1)}
    assert store.state("diabetes") == before


def test_a_read_token_is_named_but_not_printed(monkeypatch):
    monkeypatch.setenv("FITLINE_READ_TOKEN", "a-secret-of-some-length")
    command = curl_command("http://127.0.0.1:8000", "diabetes")
    assert "$FITLINE_READ_TOKEN" in command
    assert "a-secret" not in command


@pytest.mark.slow
def test_the_printed_request_works(store):
    require("curl")
    command = [sys.executable, "-m", "fitline", "demo", "--port", "0", "--store", store.location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            curl = next(line for line in demo.stdout if line.startswith("curl "))
            answer = json.loads(subprocess.check_output(f"{curl.strip()} --noproxy '*'", shell=True, timeout=120))
        finally:
            demo.terminate()
    figures = answer["predictions"] + answer["lower"] + answer["upper"]
    assert figures == pytest.approx([206.116677, 98.742566, 313.490788], abs=1e-6)
    assert demo.returncode == 0
