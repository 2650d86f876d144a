import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fitline_models.core.errors import StoreError
from fitline_models.registry.jobs import Jobs
from fitline_service.app import create_app
from fitline_service.settings import Settings
from tests.support.building import fit_of
from tests.support.programs import require
from tests.support.serving import eventually, serving

ALERTS = Path(__file__).parents[3] / "deploy" / "alerts.yml"


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(text, name, **labels):
    return sum(each.value for each in samples(text) if each.name == name and labels.items() <= each.labels.items())


def rows(count, start=0):
    return {"rows": [{"x": start + at % 200} for at in range(count)]}


def test_requests_errors_latency_and_rows(client, line):
    client.post("/predict", json=rows(3))
    client.post("/predict", data="x\n1\n2\n", content_type="text/csv")
    client.post("/predict", json={"rows": [{"x": "8o"}]})
    client.post("/score", json={"rows": [{"x": 1, "y": 2}]})
    client.post("/invocations", json={"inputs": [[1]]})
    text = client.get("/metrics").text
    predict = {"route": "/predict", "model": "line", "version": "1"}
    assert total(text, "fitline_requests_total", **predict, status="200") == 2
    assert total(text, "fitline_errors_total") == total(text, "fitline_errors_total", **predict, status="422") == 1
    assert total(text, "fitline_rows_total", **predict) == 5
    assert total(text, "fitline_rows_total", model="line") == 7
    assert total(text, "fitline_request_duration_seconds_count", **predict) == 3
    assert total(text, "fitline_request_duration_seconds_sum", **predict) > 0
    assert total(text, "fitline_drift_rows") == 6


def test_skipped_rows_are_counted_and_are_no_traffic(client, line):
    mixed = [{"x": 1, "y": 2}, {"x": "8o", "y": 2}, {"y": 2}]
    client.post("/predict", json={"rows": mixed, "on_error": "skip"})
    client.post("/predict", json={"rows": mixed[1:], "on_error": "skip"})
    client.post("/predict?on_error=skip", data="x,y\n1,2\n8o,2\n", content_type="text/csv")
    client.post("/score", json={"rows": mixed, "on_error": "skip"})
    text = client.get("/metrics").text
    assert total(text, "fitline_skipped_rows_total", model="line", version="1") == 7
    assert (total(text, "fitline_rows_total"), total(text, "fitline_drift_rows")) == (3, 2)


def test_the_live_version_and_jobs(admin, store, line):
    store.publish("line", line.fit)
    assert admin.post("/jobs", data={"file": (BytesIO(b"x,y\n1,2\n"), "a.csv"), "target": "y"}).status_code == 202
    text = admin.get("/metrics").text
    assert total(text, "fitline_live_version", model="line") == 2
    jobs = {each.labels["state"]: each.value for each in samples(text) if each.name == "fitline_jobs"}
    assert jobs == {"queued": 1, "running": 0, "succeeded": 0, "failed": 0, "cancelled": 0}
    assert total(text, "fitline_store_up") == 1


def test_a_scrape_outlives_the_store(client, line, monkeypatch):
    def out_of_reach(_):
        raise StoreError("The store cannot be read.")

    monkeypatch.setattr(Jobs, "counts", out_of_reach)
    text = client.get("/metrics").text
    assert "fitline_store_up 0.0" in text
    assert total(text, "fitline_live_version") == 1


def test_a_client_cannot_create_label_values(client, line):
    client.get("/zebra")
    client.get("/models/zebra/drift")
    client.open("/predict", method="ZEBRA")
    client.post("/predict", json=rows(1) | {"model": "zebra"})
    client.post("/predict", json=rows(1) | {"version": 987654})
    client.post("/v2/models/zebra/versions/987654/infer", json={})
    text = client.get("/metrics").text
    assert total(text, "fitline_errors_total") == 6
    assert not re.search("zebra|987654", str([each.labels for each in samples(text)]), re.IGNORECASE)


def test_metrics_and_drift_need_read_access(store, line):
    token = "a-read-token-for-tests"
    client = create_app(
        Settings(store=store.location, host="127.0.0.1", read_token=token, access_log=False)
    ).test_client()
    for path in ("/metrics", "/models/line/drift"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_promtool_accepts_the_output_and_the_alerts(client, admin, store):
    name = 'a "quoted\\ name\nin two lines'
    store.publish("odd", fit_of({name: range(200), "y": range(200)}, "y", test_size=0, id=("ref",)))
    client.post("/predict", json={"rows": [{name: at + 500, "ref": at} for at in range(200)]})
    client.post("/predict", json={})
    admin.post("/models/odd/actuals", json={"rows": [{"ref": at, "y": at} for at in range(200)]})
    text = client.get("/metrics").text
    assert total(text, "fitline_drift_feature_drifted", feature=name) == 1
    subprocess.run([require("promtool"), "check", "metrics"], input=text, text=True, check=True)
    subprocess.run([require("promtool"), "check", "rules", ALERTS], check=True)
    assert set(re.findall(r"fitline_\w+", ALERTS.read_text())) <= {each.name for each in samples(text)}


@pytest.mark.slow
def test_each_alert_fires_when_it_should():
    subprocess.run([require("promtool"), "test", "rules", Path(__file__).with_name("alert_cases.yml")], check=True)


@pytest.mark.slow
def test_counts_are_exact_across_workers_and_their_restarts(store, line):
    with serving(store, "--workers", "2") as server:

        def send_and_scrape():
            with ThreadPoolExecutor(8) as pool:
                replies = list(pool.map(lambda _: server.request("POST", "/predict", json=rows(10)), range(100)))
            assert {reply.status for reply in replies} == {200}
            text = server.request("GET", "/metrics").body.decode()
            drift = server.request("GET", "/models/line/drift").json
            return total(text, "fitline_requests_total", route="/predict"), drift["rows"]

        def workers():
            listed = subprocess.run([require("pgrep"), "-P", str(server.pid)], capture_output=True)
            return set(map(int, listed.stdout.split()))

        assert send_and_scrape() == (100, 1000)
        # They share nothing that a clean-up of /dev/shm could delete.
        opened = [str(each.readlink()) for each in Path(f"/proc/{server.pid}/fd").glob("*")]
        assert all(each.endswith("(deleted)") for each in opened if each.startswith("/dev/shm"))
        killed = workers()
        assert len(killed) == 2
        for pid in killed:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: len(workers() - killed) == 2)
        assert send_and_scrape() == (200, 2000)

        last = server.request("GET", "/healthz").headers["X-Request-ID"]
        server.process.terminate()
        server.process.wait(60)
        logged = [json.loads(each) for each in server.log().splitlines() if each.startswith("{")]
        assert last in {each.get("request_id") for each in logged}
