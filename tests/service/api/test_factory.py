"""The app under a server that is not ours."""

import io
import os
import socket
import sys

import pytest
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.test import Client

import fitline_service
from fitline_service.settings import Settings, read_settings
from fitline_service.tokens import admin_token
from scripts.servers import running
from tests.support.serving import TOKEN, Server, eventually

READ = "a-read-token-for-tests"
ROW = {"rows": [{"x": 1}]}


@pytest.mark.parametrize("settings", [read_settings, Settings])
def test_any_settings_heed_the_environments_tokens(lined, monkeypatch, settings):
    monkeypatch.setenv("FITLINE_TOKEN", TOKEN)
    monkeypatch.setenv("FITLINE_READ_TOKEN", READ)
    client = fitline_service.create_app(settings(store=lined.location, host="localhost")).test_client()
    assert client.get("/models").status_code == 401
    assert client.get("/models", headers={"Authorization": f"Bearer {READ}"}).status_code == 200
    assert client.post("/models/line/rollback", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_under_a_path_prefix(app, lined):
    client = Client(DispatcherMiddleware(NotFound(), {"/ml": app}))
    assert client.post("/ml/predict", json=ROW).json["version"] == 3
    assert client.get("/ml").location == "http://localhost/ml/"
    assert client.get("/ml/openapi.json").json["servers"] == [{"url": "/ml"}]
    file = (io.BytesIO(b"x,y\n1,2\n"), "line.csv")
    job = client.post("/ml/jobs", data={"file": file, "target": "y"}, headers={"Authorization": f"Bearer {TOKEN}"})
    assert client.get(job.location).json["id"] == job.json["id"]


def test_plain_gunicorn_serves_the_factory(lined, tmp_path):
    settings = {"FITLINE_STORE": lined.location, "FITLINE_MAX_BODY_MB": "0.01", "SCRIPT_NAME": "/ml"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--no-control-socket", "--bind", f"fd://{listener.fileno()}"]
        command.append("fitline_service:create_app()")
        with running(command, tmp_path / "log", env=os.environ | settings, pass_fds=[listener.fileno()]) as process:
            server = Server(process, listener.getsockname()[1], None, tmp_path / "log")
            assert server.request("GET", "/ml/readyz").status == 200
            assert server.request("POST", "/ml/predict", json=ROW).status == 401

            token = admin_token(lined)
            assert server.request("POST", "/ml/predict", json=ROW, token=token).json["version"] == 3
            lined.rollback("line")
            eventually(lambda: server.request("POST", "/ml/predict", json=ROW, token=token).json["version"] == 2)

            for rows, status in ((10, 200), (9000, 413)):
                chunks, kind = iter([b"x\n", b"1\n" * rows]), {"Content-Type": "text/csv"}
                assert server.request("POST", "/ml/predict", body=chunks, token=token, headers=kind).status == status
