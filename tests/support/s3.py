"""A real S3 server, SeaweedFS, on loopback.

Import both fixtures into a test module or a conftest, and mark the tests `slow`:

    from tests.support.s3 import s3_server, s3_url
"""

import json
import secrets
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.programs import require

BUCKET = "fitline"
_KEY, _SECRET = "dummy-key", "dummy-secret"
_PORTS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@dataclass(frozen=True)
class S3Server:
    process: subprocess.Popen
    endpoint: str

    @property
    def environment(self) -> dict[str, str]:
        """All that a client needs, so that it looks nowhere else."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """The worst outage: connections are accepted, and never answered."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


_SERVER = pytest.StashKey[S3Server]()


@pytest.fixture(scope="session")
def s3_server(pytestconfig: pytest.Config) -> S3Server:
    """One server for the whole run, however many modules import this fixture."""
    if _SERVER not in pytestconfig.stash:
        stack = ExitStack()
        pytestconfig.stash[_SERVER] = stack.enter_context(running_s3())
        pytestconfig.add_cleanup(stack.close)
    return pytestconfig.stash[_SERVER]


@pytest.fixture
def s3_url(s3_server: S3Server, monkeypatch: pytest.MonkeyPatch) -> str:
    """An empty prefix. This process, and those it starts, are pointed at the server."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{secrets.token_hex(6)}"


@contextmanager
def running_s3() -> Iterator[S3Server]:
    weed, ports = require("weed"), _free_ports()
    with TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(weed, "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"),
            *(f"{option}={port}" for option, port in ports.items()),
            *(f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")),
            *("-s3.port.iceberg=0", "-master.peers=none", "-master.volumeSizeLimitMB=2048", "-volume.max=32"),
            "-volume.minFreeSpace=0",
        ]

        environment = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1", "HOME": folder}
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process:
            try:
                server = S3Server(process, f"http://127.0.0.1:{ports['-s3.port']}")
                _make_bucket(server, ports["-filer.port"], Path(log.name))
                yield server
            finally:
                process.kill()
                for port in ports.values():  # It also listens on sockets that it has no option for.
                    for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        left.unlink()


def _free_ports() -> dict[str, int]:
    with ExitStack() as stack:
        return {
            option: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for option in _PORTS
        }


def _make_bucket(server: S3Server, filer_port: int, log: Path) -> None:
    """A bucket is a folder of the filer. Returns once an object can be written to it."""
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    client = S3Store(
        BUCKET, endpoint=server.endpoint, access_key_id=_KEY, secret_access_key=_SECRET, region="us-east-1",
        client_options={"allow_http": True}, retry_config={"max_retries": 0},
    )  # fmt: skip
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    folder = urllib.request.Request(f"http://127.0.0.1:{filer_port}/buckets/{BUCKET}/", method="POST")
    write = partial(client.put, "ready", b"ready")
    # A new server takes one write, and then none for 15 seconds while it warms up.
    steps = [lambda: direct.open(folder, timeout=10).close(), write, write]
    deadline = time.monotonic() + 120
    while steps:
        try:
            steps[0]()
            steps.pop(0)
        except (OSError, BaseError) as error:
            if time.monotonic() > deadline or server.process.poll() is not None:
                pytest.fail(f"SeaweedFS did not start: {error}\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
