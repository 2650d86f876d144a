import json
import logging
import sys

import pytest

from fitline_service.app import create_app
from fitline_service.serving.service import service_of
from fitline_service.settings import Settings
from fitline_service.telemetry.logs import REQUEST_ID, JsonFormatter
from tests.support.serving import TOKEN


def test_a_line_for_each_request_without_tokens_or_values(store, line, capsys):
    app = create_app(Settings(store=store.location, host="127.0.0.1", token=TOKEN))
    client, headers = app.test_client(), {"Authorization": f"Bearer {TOKEN}"}
    replies = [
        client.post("/predict", json={"rows": [{"x": 31415.9}] * 2}, headers=headers),
        client.post("/predict", json={"rows": [{"x": "private"}]}, headers=headers),
        *(client.get(f"/nowhere%0A%FF?token={TOKEN}") for _ in range(50)),
    ]
    service_of(app).stop()
    log = capsys.readouterr().err
    lines = {each["request_id"]: each for each in map(json.loads, log.splitlines())}
    found = [lines[reply.headers["X-Request-ID"]] for reply in replies]
    assert len({each["request_id"] for each in found}) == 52
    assert [each["status"] for each in found] == [200, 422, *[404] * 50]
    assert found[0].items() >= {"route": "/predict", "model": "line", "version": 1, "rows": 2}.items()
    assert not any(secret in log for secret in (TOKEN, "31415.9", "private"))


@pytest.mark.parametrize(
    ("sent", "kept"), [("Root=1-5759e988", True), ("a" * 129, False), ('"a b', False), ("", False)]
)
def test_a_clients_request_id_is_echoed_if_it_is_plain(client, sent, kept):
    echoed = client.get("/healthz", headers={"X-Request-ID": sent}).headers["X-Request-ID"]
    assert echoed == sent if kept else len(echoed) == 16


def test_other_messages_are_json_and_carry_the_request_id(app):
    try:
        raise ValueError("two\nlines")
    except ValueError:
        record = logging.LogRecord("fitline", logging.ERROR, "", 0, "In %s", ("\udcff",), sys.exc_info())
    with app.test_request_context(environ_base={REQUEST_ID: "abc"}):
        (line,) = JsonFormatter().format(record).splitlines()
    assert json.loads(line).items() >= {"level": "error", "message": "In \\udcff", "request_id": "abc"}.items()
    assert "ValueError" in json.loads(line)["exception"]
