"""A real PostgreSQL server on loopback. Import the fixture, and mark the tests `slow`."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from adbc_driver_postgresql import dbapi

from tests.support.programs import require

PASSWORD = "dummy-password"
_URL = pytest.StashKey[str]()


@pytest.fixture(scope="session")
def postgres_url(pytestconfig: pytest.Config) -> str:
    """One server for the whole run, however many modules import this fixture."""
    if _URL not in pytestconfig.stash:
        stack = ExitStack()
        pytestconfig.stash[_URL] = stack.enter_context(running_postgres())
        pytestconfig.add_cleanup(stack.close)
    return pytestconfig.stash[_URL]


@contextmanager
def running_postgres() -> Iterator[str]:
    initdb, postgres = (Path(require(name)).resolve() for name in ("initdb", "postgres"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text(PASSWORD)
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        how = {"cwd": folder, "user": user, "stdout": log, "stderr": log}
        setup = ["-U", "tests", "--pwfile=password", "--auth=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, "data", *setup], check=True, **how)
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "timezone=UTC"]
        with subprocess.Popen(
            [postgres, "-D", "data", f"-p{port}", *(f"-c{each}" for each in settings)], **how
        ) as server:
            try:
                url = f"postgresql://tests:{PASSWORD}@127.0.0.1:{port}/postgres"
                _wait_for(url, Path(log.name))
                yield url
            finally:
                server.send_signal(signal.SIGINT)


def _wait_for(url: str, log: Path) -> None:
    deadline = time.monotonic() + 60
    while True:
        try:
            return dbapi.connect(url).close()
        except dbapi.Error as error:
            if time.monotonic() > deadline:
                pytest.fail(f"PostgreSQL did not start: {error}\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
