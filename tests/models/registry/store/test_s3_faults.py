"""The S3 client, against a server on loopback that answers from a script."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fitline_models.core import s3
from fitline_models.core.errors import StoreError
from fitline_models.registry.store import Store


class Scripted(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((time.monotonic(), self.headers))
        status, code, delay = (*(self.server.script.pop(0) if self.server.script else (200, None)), 0)[:3]
        time.sleep(delay)
        body = f"<Error><Code>{code}</Code></Error>".encode() if code else b""
        if status == 200 and self.command == "POST":
            body = b"<Result><UploadId>1</UploadId><ETag>1</ETag></Result>"
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.script, server.requests = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()


@pytest.fixture
def objects(server):
    return Store("s3://bucket/prefix").objects


@pytest.mark.parametrize("size", [10, 6 << 20])
def test_a_slow_500_does_not_fail_a_write(server, objects, size):
    server.script += [(500, "InternalError", 2.1)]
    objects.put("key", [bytes(size)])
    assert len(server.requests) >= 2


@pytest.mark.parametrize("script", [[(503, "SlowDown")] * 3, [(409, "ConditionalRequestConflict"), (404, "NoSuchKey")]])
def test_a_busy_server_is_asked_again(server, objects, script):
    server.script += script
    assert objects.create("key", b"content")
    assert len(server.requests) == len(script) + 1


def test_a_creation_that_times_out_is_looked_up_and_repeated(server, objects, monkeypatch):
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 0.3)
    monkeypatch.setattr(server, "handle_error", lambda *_: None)  # The late answer meets a closed socket.
    server.script += [(200, None, 1), (404, "NoSuchKey")]
    assert objects.create("key", b"content")
    assert not server.script


def test_a_server_that_stays_busy_is_given_up_on(server, objects, monkeypatch):
    monkeypatch.setattr(s3, "RETRIES", 1)
    server.script += [(503, "SlowDown")] * 9
    with pytest.raises(StoreError, match="answered SlowDown"):
        objects.get("key")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((301, "PermanentRedirect"), "AWS_REGION to the bucket's"),
        ((400, "AuthorizationHeaderMalformed"), "AWS_REGION to the bucket's"),
        ((403, "AccessDenied"), "AccessDenied. Check the credentials"),
        ((404, "NoSuchBucket"), "NoSuchBucket"),
    ],
)
def test_a_refusal_is_named_at_once(server, objects, answer, words):
    for call in (objects.get, objects.list, objects.delete):
        server.script[:] = [answer]
        with pytest.raises(StoreError, match=words):
            call("key")
    assert len(server.requests) == 3


def test_a_delete_that_is_denied_inside_a_200_is_named(server, objects, monkeypatch):
    def denied(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        error = b"<Error><Key>prefix/key</Key><Code>AccessDenied</Code><Message>No</Message></Error>"
        body = b"<DeleteResult>%b</DeleteResult>" % error
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    monkeypatch.setattr(Scripted, "do_POST", denied)
    with pytest.raises(StoreError, match="cannot be deleted from: the server answered AccessDenied"):
        objects.delete("key")


def test_a_line_break_after_a_setting_is_dropped(server, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "dummy\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}\n")
    Store("s3://bucket").objects.put("key", [b"content"])
    assert "Credential=dummy/" in server.requests[0][1]["Authorization"]


def test_a_setting_that_cannot_be_sent_is_named(server, monkeypatch):
    for name, value in [("AWS_ENDPOINT_URL", f"127.0.0.1:{server.server_port}"), ("AWS_ACCESS_KEY_ID", "dum\nmy")]:
        with monkeypatch.context() as wrong:
            wrong.setenv(name, value)
            with pytest.raises(StoreError, match=f"{name} is not valid"):
                Store("s3://bucket").objects.get("key")
    assert not server.requests


def test_an_open_store_keeps_the_settings_that_it_was_opened_with(server, objects, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another-dummy")
    objects.put("key", [b"content"])
    assert "Credential=dummy-key/" in server.requests[0][1]["Authorization"]


def test_a_profile_is_not_silently_passed_over():
    with pytest.raises(s3.S3Error, match="export-credentials"):
        s3.settings_from({"AWS_PROFILE": "analyst"})
    assert s3.settings_from({"AWS_PROFILE": "analyst", "AWS_ACCESS_KEY_ID": "dummy"}) == {"access_key_id": "dummy"}
