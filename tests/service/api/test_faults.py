"""What goes wrong around a running service."""

import csv
import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

from fitline_models.registry.store import Store
from fitline_service.tokens import admin_token
from tests.support.journalling import journalled, line_fit
from tests.support.s3 import s3_server, s3_url  # noqa: F401 - Fixtures.
from tests.support.serving import TOKEN, eventually, serving

pytestmark = pytest.mark.slow


def predict(server, model="line", **options):
    return server.request("POST", "/predict", json={"model": model, "rows": [{"x": 1}], **options})


def serves(server, version, model="line"):
    return predict(server, model).json.get("version") == version


def models(server):
    return server.request("GET", "/models").json


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def upload(server, content, **form):
    with requests.Session() as session:
        session.trust_env, session.headers["Authorization"] = False, f"Bearer {TOKEN}"
        return session.post(f"{server.url}/jobs", form, files={"file": ("line.csv", content)}, timeout=90)


def test_200_promotions_and_rollbacks_under_load(lined, tmp_path):
    with serving(lined, "--workers", "2") as server:
        command = [
            sys.executable,
            "-m",
            "locust",
            "-f",
            Path(__file__).parents[1] / "locustfile.py",
            "WithoutIds",
            "--headless",
        ]
        command += [
            "-H",
            server.url,
            "-u",
            "8",
            "-r",
            "8",
            "-t",
            "240",
            "--csv",
            tmp_path / "load",
            "--only-summary",
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as load:
            eventually(lambda: "/predict" in server.log())
            for turn in range(100):
                promoted = server.request("PUT", "/models/line/live", json={"version": 1 + turn % 2}, token=TOKEN)
                assert promoted.json["live_version"] == 1 + turn % 2
                assert server.request("POST", "/models/line/rollback", token=TOKEN).json["live_version"] == 3
            assert load.poll() is None
        assert load.returncode == 0
    stats = {row["Name"]: row for row in csv.DictReader((tmp_path / "load_stats.csv").read_text().splitlines())}
    assert stats.keys() == {"version 1", "version 2", "version 3", "Aggregated"}
    assert stats["Aggregated"]["Failure Count"] == "0"


def test_a_corrupt_or_newer_version_leaves_the_old_one_serving(store, lines, tmp_path):
    def damage(text):
        return text[: len(text) // 2]

    def newer(text):
        return json.dumps(json.loads(text) | {"format": 99})

    for name in ("corrupt", "newer", "line"):
        store.publish(name, lines[1])
    with serving(store) as server:
        for name, spoil, cause in (("corrupt", damage, "damaged"), ("newer", newer, "format 99")):
            assert serves(server, 1, name)
            store.publish(name, lines[2], live=False)
            fit = store.folder / "models" / name / f"fit-{store.manifest(name, 2).fit_id}.json"
            whole = fit.read_text()
            fit.write_text(spoil(whole))
            assert server.request("PUT", f"/models/{name}/live", json={"version": 2}, token=TOKEN).status == 409
            store.promote_from(store.state(name), 2, "Without the check that it loads.")
            shown = eventually(lambda n=name: {each["name"]: each for each in models(server)["models"]}[n]["error"])
            assert cause in shown
            assert serves(server, 1, name)
            assert predict(server, name, version=2).status == 503
        store.publish("line", lines[2])
        eventually(lambda: serves(server, 2))
        fit.write_text(whole)
        eventually(lambda: serves(server, 2, "newer"))
        assert (server.log().count("damaged"), server.log().count("format 99")) == (1, 1)


def test_a_vanished_store(lined, tmp_path):
    with serving(lined) as server:
        assert serves(server, 3)
        lined.folder.rename(tmp_path / "away")
        assert "has vanished" in eventually(lambda: models(server).get("store_error"))
        assert serves(server, 3)
        assert (predict(server, version=1).status, server.request("GET", "/readyz").status) == (503, 200)
        assert upload(server, b"x,y\n", target="y").status_code == 503
        (tmp_path / "away").rename(lined.folder)
        lined.rollback("line")
        eventually(lambda: serves(server, 2))
        assert "store_error" not in models(server)
        assert server.log().count("has vanished") == 1


def test_a_disk_that_takes_no_more(lined):
    """A limit on file size makes the kernel refuse writes as a full disk does, and needs no privilege."""
    with serving(lined) as server:
        assert serves(server, 3)
        (worker,) = psutil.Process(server.pid).children()
        unlimited = worker.rlimit(psutil.RLIMIT_FSIZE)
        worker.rlimit(psutil.RLIMIT_FSIZE, (200_000, unlimited[1]))
        for size in (300_000, 300_000, 3_000_000):  # The last cannot even be spooled.
            refused = upload(server, b"1" * size, target="y")
            assert (refused.status_code, "File too large" in refused.json()["detail"]) == (503, True)
        assert "cannot be written" in models(server)["store_error"]
        assert serves(server, 3)
        assert server.log().count("cannot be written") == 1
        worker.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        assert upload(server, b"1" * 300_000, target="y").status_code == 202
        assert "store_error" not in models(server)


def test_an_s3_outage(s3_server, s3_url, lines):  # noqa: F811
    store = Store(s3_url)
    store.publish("line", lines[1])
    with serving(store) as server, ThreadPoolExecutor(20) as clients:
        assert serves(server, 1)
        with s3_server.frozen():
            stuck = [clients.submit(server.request, "GET", "/models/line") for _ in range(20)]
            time.sleep(0.5)
            assert serves(server, 1)
            assert not any(each.done() for each in stuck)
            assert s3_url in eventually(lambda: models(server).get("store_error"))
            assert serves(server, 1)
        assert {each.result().status for each in stuck} <= {200, 503}
        store.publish("line", lines[2])
        eventually(lambda: serves(server, 2))


def test_the_trainer_is_started_again_and_stops_with_the_service(store):
    def trainers():
        return [int(pid) for pid in re.findall(r"trainer worker has pid (\d+)", server.log())]

    with serving(store, trainer=True) as server:
        os.kill(eventually(trainers)[0], signal.SIGKILL)
        job = upload(server, "x,y\n" + "".join(f"{x / 2},{x}\n" for x in (3, 1, 4, 15, 9, 2, 6)), target="y")
        eventually(lambda: server.request("GET", job.headers["Location"]).json["ended_at"])
        assert predict(server).json["predictions"] == pytest.approx([2])
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert not psutil.pid_exists(trainers()[-1])


def test_a_killed_service_leaves_nothing_running(store):
    with serving(store, trainer=True) as server:
        eventually(lambda: "trainer worker has pid" in server.log())
        children = psutil.Process(server.pid).children()
        server.process.kill()
        eventually(lambda: not any(map(is_running, children)))


@pytest.mark.parametrize("wrapper", [[], ["nohup"]])
def test_a_closed_terminal_loses_no_journalled_row_and_nohup_outlives_it(store, wrapper):
    store.publish("line", line_fit(2, 0))
    with serving(store, wrapper=wrapper) as server:
        workers = psutil.Process(server.pid).children()
        for at in range(10):
            if wrapper:
                os.killpg(server.pid, signal.SIGHUP)
            assert server.request("POST", "/predict", json={"rows": [{"ref": at, "x": 1}]}).status == 200
        assert psutil.Process(server.pid).children() == workers
        os.killpg(server.pid, signal.SIGTERM if wrapper else signal.SIGHUP)
        assert server.process.wait(60) == 0
    assert len(journalled(store)) == 10


def test_only_a_terminal_is_shown_the_generated_token(store):
    with serving(store, env={"FITLINE_TOKEN": None}) as server:
        token = admin_token(store)
        assert server.request("POST", "/models/none/rollback", token=token).status == 404
        assert token not in server.log()
    command = [sys.executable, "-m", "fitline", "serve", "--store", store.location, "--port", "0", "--no-trainer"]
    for variables, advice in (({}, f"/#token={token}"), ({"FITLINE_CONTAINER": "1"}, "run: fitline token")):
        ours, theirs = pty.openpty()
        with subprocess.Popen(command, stderr=theirs, env=os.environ | variables) as process, os.fdopen(ours) as screen:
            os.close(theirs)
            try:
                shown = screen.readline() + screen.readline()
            finally:
                process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        assert advice in shown
        assert (token in shown) == (not variables)


def test_schemathesis_finds_no_5xx_and_no_answer_off_its_schema(lined, homes, tmp_path):
    lined.publish("price", homes)
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "line"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with serving(lined, "--default-model", "line") as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += ["--seed", "1", "--max-examples", "15", "--checks", checks, "--generation-database", "none"]
        command += ["--phases", "examples,coverage,fuzzing", "-H", f"Authorization: Bearer {TOKEN}"]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stdout[-6000:]
