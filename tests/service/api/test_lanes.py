"""Which requests wait for which, in front of an app that the test can hold."""

import asyncio
import threading

from fitline_service.server.bridge import Bridge
from fitline_service.server.connection import LEFT
from fitline_service.serving import pace


class Held:
    """An app whose heavy requests run until they are released."""

    def __init__(self):
        self.released, self.begun, self.finished = threading.Event(), [], []

    def __call__(self, environ, start_response):
        pace.may_be_slow()
        if (name := environ["QUERY_STRING"]) != "light":
            pace.is_heavy()
            self.begun.append(name)
            assert self.released.wait(20)
            pace.stop_if_abandoned()
        self.finished.append(name)
        start_response("200 OK", [])
        return [name.encode()]


async def ask(bridge, name, left):
    sent = []

    async def receive():
        return {"type": "http.request", "body": b"", "more_body": False}

    async def send(message):
        sent.append(message.get("body", b""))

    scope = {"method": "POST", "raw_path": b"/predict", "query_string": name.encode(), "http_version": "1.1"}
    await bridge(scope | {"headers": [(b"host", b"localhost")], "server": None, "state": {LEFT: left}}, receive, send)
    return b"".join(sent).decode()


def test_heavy_work_holds_up_no_light_work_and_ends_when_its_client_leaves(monkeypatch):
    monkeypatch.setattr(pace.this_thread, "lane", pace.Lane.LOOP)

    async def scene():
        app = Held()
        bridge, names = Bridge(app, lambda _: 100), [f"heavy-{number}" for number in range(8)]
        left = {name: asyncio.Future() for name in names}
        heavy = [asyncio.create_task(ask(bridge, name, left[name])) for name in names]
        while len(app.begun) < 2:
            await asyncio.sleep(0.01)
        assert await ask(bridge, "light", asyncio.Future()) == "light"

        staying = next(name for name in names if name not in app.begun)
        for name in set(names) - {staying}:
            left[name].cancel()
        await asyncio.sleep(0)
        app.released.set()
        assert list(filter(None, await asyncio.gather(*heavy))) == [staying]
        assert (len(app.begun), app.finished) == (3, ["light", staying])

    asyncio.run(asyncio.wait_for(scene(), 60))
