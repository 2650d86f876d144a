"""Which queue a request is given, and which requests wait for which."""

import asyncio
import threading

import pytest
from werkzeug.test import EnvironBuilder

from fitline_service.api.queues import Queue, queue_by_route
from fitline_service.server.bridge import Bridge
from fitline_service.server.connection import LEFT

ROW = {"x": 1}


@pytest.mark.parametrize(
    ("body", "first", "later"),
    [
        ({"rows": [ROW]}, Queue.LIGHT, Queue.LOOP),
        ({"rows": [ROW] * 1000, "interval": 0.9, "version": 1}, Queue.LIGHT, Queue.LOOP),
        ({"rows": [ROW] * 30_000, "explain": True}, Queue.HEAVY, Queue.LIGHT),
        ({"rows": [ROW] * 70_000}, Queue.HEAVY, Queue.HEAVY),
        ({"rows": [ROW, {"x": "8o"}], "on_error": "skip"}, Queue.LIGHT, Queue.LIGHT),
        ({"rows": [ROW], "model": "absent"}, Queue.LIGHT, Queue.LIGHT),
    ],
)
def test_only_small_clean_requests_of_a_known_kind_run_on_the_loop(lined, app, client, body, first, later):
    def queue():
        return app.extensions["dispatcher"].queue_for(
            EnvironBuilder("/predict", method="POST", json=body).get_environ()
        )

    client.get("/models")
    assert queue() == first
    client.post("/predict", json=body)
    assert queue() == later


@pytest.mark.parametrize(("slow", "size"), [("/predict", 10**6), ("/models/a/actuals", 0)])
def test_slow_work_holds_up_no_other_kind_and_is_dropped_when_its_client_leaves(slow, size):
    released, begun = threading.Event(), []

    def app(environ, start_response):
        if name := environ["QUERY_STRING"]:
            begun.append(name)
            assert released.wait(20)
        start_response("200 OK", [])
        return [b"done"]

    bridge = Bridge(app, lambda _: 10**7, lambda it: queue_by_route(it["PATH_INFO"], int(it["CONTENT_LENGTH"])))

    async def ask(path, left, name="", size=0):
        sent = []

        async def receive():
            return {"type": "http.request", "body": bytes(size), "more_body": False}

        async def send(message):
            sent.append(message.get("body", b""))

        scope = {"method": "POST", "raw_path": path.encode(), "query_string": name.encode(), "http_version": "1.0"}
        await bridge(scope | {"headers": [], "server": None, "state": {LEFT: left}}, receive, send)
        return b"".join(sent)

    async def scene():
        left = [asyncio.Future() for _ in range(20)]
        waiting = [asyncio.create_task(ask(slow, each, str(at), size)) for at, each in enumerate(left)]
        await asyncio.sleep(0)
        for path in ("/predict", "/metrics", "/models/b/live", "/healthz"):
            assert await ask(path, asyncio.Future()) == b"done"
        for each in left[:-1]:
            each.cancel()
        await asyncio.sleep(0)
        released.set()
        assert await asyncio.gather(*waiting) == [*[b""] * 19, b"done"]
        assert "18" not in begun

    asyncio.run(asyncio.wait_for(scene(), 60))
