import csv
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from fitline_service.serving.service import service_of
from tests.support.building import fit_of
from tests.support.journalling import journalled, line_fit, stop
from tests.support.serving import TOKEN, eventually, serving

X = np.arange(100.0)


@pytest.fixture
def start(store, client):
    """Version 1 is y = 2x. The candidate is y = 3x, unless another is given."""

    def start(percent=0, fit=None, live=None):
        store.publish("line", live or line_fit(2, 0))
        store.set_candidate("line", store.publish("line", fit or line_fit(3, 0), live=False).number, percent)
        client.get("/models")

    return start


def ask(client, id=None, x=1, **more):
    answer = client.post("/predict", json={"rows": [{"ref": id, "x": x}], **more}).json
    assert answer["predictions"] == pytest.approx([(answer["version"] + 1) * x])
    return answer["version"]


def candidate(client):
    return client.get("/models/line/accuracy").json["candidate"]


def test_the_shadow_shows_the_difference_first_and_then_which_is_better(start, client, admin):
    start()
    assert {ask(client, at, x=at) for at in range(40)} == {ask(client, x=40), ask(client, "pinned", version=1)} == {1}
    found = candidate(client)
    expected = {"rows": 41, "mean": 20, "mean_absolute": 20, "largest": 40, "refused": 0, "dropped": 0}
    assert (found["difference"], found["rows"], found["better"]) == (pytest.approx(expected), 0, None)
    rows = [{"ref": at, "y": 3 * at + 1} for at in range(40)] + [{"ref": "pinned", "y": 500}]
    admin.post("/models/line/actuals", json={"rows": rows})
    found = candidate(admin)
    assert (found["rows"], found["better"]) == (40, "candidate")
    assert (found["metrics"]["mae"], found["live_metrics"]["mae"]) == pytest.approx((1, 20.5))
    assert 'fitline_rows_total{model="line",route="/predict",version="2"}' not in client.get("/metrics").text


def test_a_share_follows_the_id_and_grows_by_adding_ids(start, client, store):
    start(30)
    chosen = {at for at in range(150) if ask(client, at) == 2}
    assert 30 < len(chosen) < 60
    assert {at for at in range(40) if ask(client, f"{at}.0", x=5) == 2} == chosen & set(range(40))
    assert {ask(client, at, version=1) for at in list(chosen)[:5]} == {1}
    assert {ask(client) for _ in range(60)} == {1, 2}
    assert (candidate(client)["difference"]["rows"], client.get("/models/line/drift").json["rows"]) == (250, 255)
    assert {(id, version) for id, version, _ in journalled(store)} == {
        (str(at), v) for at in range(150) for v in (1, 2)
    }
    assert client.get("/models/line/drift?version=2").json["rows"] > len(chosen)
    store.set_candidate("line", 2, 60)
    client.get("/models")
    assert {ask(client, at) for at in chosen} == {2}


def test_ids_decide_even_if_only_the_candidate_reads_them(start, client):
    start(50, live=line_fit(2, 0, id=None))
    first, again = ([ask(client, at) for at in range(30)] for _ in range(2))
    assert (first, set(first)) == (again, {1, 2})


def test_every_protocol_gets_the_candidate_and_names_it(start, client):
    start(100)
    table = client.post("/predict", data="x\n1\n", content_type="text/csv", headers={"Accept": "text/csv"})
    assert (table.headers["Fitline-Version"], float(table.text.split(",")[-1])) == ("2", pytest.approx(3))
    assert client.post("/invocations", json={"inputs": [[1]]}).json["predictions"] == pytest.approx([3])
    tensor = {"inputs": [{"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}]}
    assert client.post("/v2/models/line/infer", json=tensor).json["model_version"] == "2"
    assert client.post("/v2/models/line/versions/1/infer", json=tensor).json["model_version"] == "1"
    assert client.post("/score", json={"rows": [{"x": 1, "y": 2}]}).json["version"] == 1


def test_a_row_that_only_the_live_version_accepts_is_answered_by_it(start, client):
    start(100, fit_of({"x": X, "z": X % 7, "y": 3 * X + X % 7}, "y"))
    whole, partial = {"x": 1, "z": 0}, {"x": 1}
    for rows, on_error, version in (([whole], "error", 2), ([partial], "error", 1), ([whole, partial], "skip", 1)):
        answer = client.post("/predict", json={"rows": rows, "on_error": on_error}).json
        assert (answer["version"], answer["predictions"]) == (version, pytest.approx([version + 1] * len(rows)))
    assert client.post("/predict", json={"rows": [{"x": "8o"}]}).status_code == 422
    assert candidate(client)["difference"].items() >= {"rows": 2, "refused": 2}.items()


def test_a_bare_matrix_never_goes_to_a_candidate_with_other_features(start, client):
    start(100, fit_of({"z": X, "y": 3 * X}, "y"))
    assert client.post("/invocations", json={"inputs": [[1]]}).json["predictions"] == pytest.approx([2])


@pytest.mark.parametrize("percent", [0, 100])
def test_a_candidate_that_fails_reaches_no_client(start, app, client, monkeypatch, percent):
    start(percent)
    monkeypatch.setattr(service_of(app).cache.candidates["line"][0], "predict", lambda *_: 1 / 0)
    assert ask(client, 1) == 1
    assert candidate(client)["difference"]["refused"] == 1
    assert "fitline_errors_total{" not in client.get("/metrics").text


def test_a_shadow_that_hangs_holds_up_no_answer_and_no_more_than_its_bound(start, app, client, monkeypatch):
    start()
    model, free = service_of(app).cache.candidates["line"][0], threading.Event()
    predict = model.predict
    monkeypatch.setattr(model, "predict", lambda *given: free.wait(60) and predict(*given))
    with monkeypatch.context() as small:
        small.setattr("fitline_service.serving.candidate.MAX_SHADOW_BYTES", 10_000)
        assert {ask(client, at) for at in range(10)} == {1}
    free.set()
    assert candidate(client)["difference"].items() >= {"rows": 3, "dropped": 7}.items()


def test_what_the_shadow_never_reached_is_dropped_when_the_worker_stops(start, app, client, monkeypatch):
    start()
    model, free = service_of(app).cache.candidates["line"][0], threading.Event()
    monkeypatch.setattr(model, "predict", lambda *_: free.wait(60))
    monkeypatch.setattr("fitline_service.serving.candidate.CATCH_UP_SECONDS", 0.05)
    assert {ask(client, at) for at in range(10)} == {1}
    stop(app)
    free.set()
    assert candidate(client)["difference"].items() >= {"rows": 0, "refused": 0, "dropped": 10}.items()


@pytest.mark.slow
def test_a_candidates_whole_life_under_load(store, tmp_path):
    for slope in (1, 2, 3, 4):
        store.publish("line", line_fit(slope, 0), live=slope == 1)
    steps = [
        ("PUT", "candidate", {"version": 2}),
        ("PUT", "candidate", {"version": 2, "percent": 50}),
        ("DELETE", "candidate", None),
        ("PUT", "candidate", {"version": 3, "percent": 50}),
        ("DELETE", "versions/3", None),
        ("PUT", "candidate", {"version": 4, "percent": 50}),
        ("PUT", "live", {"version": 4}),
    ]
    with serving(store, "--workers", "2") as server:
        command = [sys.executable, "-m", "locust", "-f", Path(__file__).parents[1] / "locustfile.py", "WithIds"]
        command += ["--headless", "-H", server.url, "-u", "8", "-r", "8", "-t", "240"]
        command += ["--csv", tmp_path / "load", "--only-summary"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as load:
            eventually(lambda: "/predict" in server.log())
            for method, path, body in steps:
                assert server.request(method, f"/models/line/{path}", json=body, token=TOKEN).status in (200, 204)
                before = server.log().count("/predict")
                eventually(lambda: server.log().count("/predict") > before + 1000)  # noqa: B023
        assert load.returncode == 0
        model = server.request("GET", "/models/line").json
    assert [each["action"] for each in model["history"]] == [
        *("promote", "candidate", "candidate", "stop", "candidate", "stop", "candidate", "promote")
    ]
    stats = {row["Name"]: row for row in csv.DictReader((tmp_path / "load_stats.csv").read_text().splitlines())}
    assert stats.keys() == {"version 1", "version 2", "version 3", "version 4", "Aggregated"}
    assert stats["Aggregated"]["Failure Count"] == "0"
    assert len({id for id, *_ in journalled(store)}) >= int(stats["Aggregated"]["Request Count"])
