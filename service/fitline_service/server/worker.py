"""uvicorn's gunicorn worker, set up for the service."""

import gc
import os
import shutil
import signal
import sys
from functools import partial
from types import FrameType
from typing import Any

from uvicorn_worker import UvicornWorker

from fitline_service.server.bridge import Bridge
from fitline_service.server.connection import Clients, Connection
from fitline_service.serving import pace
from fitline_service.serving.service import service_of

DRAIN_SECONDS = 25


class Worker(UvicornWorker):  # type: ignore[misc]
    wsgi: Any

    CONFIG_KWARGS = {  # noqa: RUF012 - uvicorn's convention.
        "loop": "uvloop",
        "ws": "none",
        "lifespan": "off",
        "interface": "asgi3",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "headers": [("x-content-type-options", "nosniff")],
        "timeout_graceful_shutdown": DRAIN_SECONDS,
        "timeout_notify": 0,  # As often as uvicorn will: once a second.
    }

    def run(self) -> None:
        service = service_of(self.wsgi)
        self._clients = Clients(service.settings.client_timeout)
        self.wsgi = Bridge(self.wsgi, service.access.body_limit)
        self.config.http = partial(Connection, self._clients)
        sys.setswitchinterval(0.001)  # The loop waits this long for a busy thread after each system call.
        gc.set_threshold(20_000)  # A batch's rows are freed without the collector, so should not set it off.
        # uvicorn drains on these, and then raises them again.
        signal.signal(signal.SIGTERM, self.handle_exit)
        signal.signal(signal.SIGINT, self.handle_exit)
        service.start()
        pace.this_thread.lane = pace.Lane.LOOP
        try:
            super().run()
        finally:
            pace.this_thread.lane = pace.Lane.HEAVY
            service.stop()
            sys.stderr.flush()
            if self.ppid != os.getppid() and service.settings.scratch:  # The master was killed outright.
                shutil.rmtree(service.settings.scratch, ignore_errors=True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        sys.exit(0)

    async def callback_notify(self) -> None:
        self.notify()
        self._clients.sweep()
        if self.ppid != os.getppid():
            signal.raise_signal(signal.SIGTERM)
