"""Sets up uvicorn's gunicorn worker for the service."""

import gc
import logging
import os
import signal
import sys
from functools import partial
from types import FrameType
from typing import Any

from uvicorn_worker import UvicornWorker

from fitline_service.server.bridge import Bridge
from fitline_service.server.connection import DRAIN_SECONDS, Clients, Connection
from fitline_service.serving.service import service_of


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
        "timeout_graceful_shutdown": DRAIN_SECONDS + 2,  # By then, every connection has been dropped.
        "timeout_notify": 0,  # As often as uvicorn will: once a second.
    }

    def init_signals(self) -> None:
        super().init_signals()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A closed terminal signals every process. The master decides.

    def run(self) -> None:
        logging.getLogger("uvicorn.error").propagate = True  # To the handler that writes JSON.
        service = service_of(self.wsgi)
        self.wsgi = Bridge(self.wsgi, service.access.body_limit, self.wsgi.extensions["dispatcher"].queue_for)
        self.config.http = partial(Connection, Clients(service.settings))
        sys.setswitchinterval(0.001)  # The loop waits this long for a busy thread after each system call.
        gc.set_threshold(20_000)  # A batch's rows are freed without the collector, so should not set it off.
        # uvicorn drains on these, and then raises them again.
        signal.signal(signal.SIGTERM, self.handle_exit)
        signal.signal(signal.SIGINT, self.handle_exit)
        service.start()
        try:
            super().run()
        finally:
            service.stop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        sys.exit(0)

    async def callback_notify(self) -> None:
        self.notify()
        if self.ppid != os.getppid():  # The master was killed outright.
            signal.raise_signal(signal.SIGTERM)
