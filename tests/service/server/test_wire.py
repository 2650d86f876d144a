"""The worker's HTTP, over real sockets."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from http.client import parse_headers

import pytest

from fitline.cli.commands import serve
from fitline_models.registry.store import Store
from tests.support.serving import TOKEN, eventually, serving

BODY = b'{"rows": [{"x": 2}]}'
LIMIT = 2**20


def head(*headers, path="/predict"):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def whole(body=BODY, *headers):
    return head(f"Content-Length: {len(body)}", *headers) + body


def read_reply(stream):
    status, headers = int(stream.readline().split()[1]), parse_headers(stream)
    return status, json.loads(stream.read(int(headers["Content-Length"])))


def exchange(server, sent):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(sent)
        return read_reply(stream)


@pytest.fixture(scope="module")
def server(tmp_path_factory, lines):
    store = Store(tmp_path_factory.mktemp("store"))
    store.publish("line", lines[1])
    store.publish("line", lines[3])
    others = {"WEB_CONCURRENCY": "auto", "FORWARDED_ALLOW_IPS": "proxy"}
    with serving(store, env={"FITLINE_MAX_BODY_MB": "1", **others}) as running:
        yield running
        assert "Traceback" not in running.log()
        assert "uvicorn.error" not in running.log()


@pytest.mark.parametrize(
    "sent",
    [
        whole(),
        whole(BODY + b" " * 900_000),
        whole(BODY, "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA"),
        head("Transfer-Encoding: chunked") + b"4\r\n%s\r\n10\r\n%s\r\n0\r\nVia: a\r\n\r\n" % (BODY[:4], BODY[4:]),
        whole().replace(b"HTTP/1.1", b"HTTP/1.0"),
        whole().replace(b"/predict", b"http://localhost/pr%65dict"),
    ],
    ids=["plain", "spooled", "h2c", "chunked", "1.0", "absolute"],
)
def test_ways_to_send_a_request(server, sent):
    assert exchange(server, sent)[1]["predictions"] == pytest.approx([6])


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (head("Content-Length: -1"), 400),
        (whole().replace(b"Host: localhost\r\n", b""), 400),
        (whole(BODY, "Host: localhost"), 400),
        (head("Content-Length: 5", "Transfer-Encoding: chunked"), 400),
        (head("Transfer-Encoding: gzip, chunked"), 400),
        (head("Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (b"GET /" + b"a" * 100_000, 431),
        (head(*["A: b"] * 200), 431),
        (head(f"Content-Length: {LIMIT + 1}"), 413),
        (head(f"Content-Length: {LIMIT + 1}", f"Authorization: Bearer {TOKEN}", "Expect: 100-continue"), 413),
        (whole(b" " * 8 * LIMIT), 413),
        (whole(b" " * 8 * LIMIT, "Connection: close"), 413),
        (head("Transfer-Encoding: chunked") + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 17, 413),
        (head("Content-Length: 999999999", path="/jobs"), 401),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals_are_json_and_wait_for_no_body(server, sent, status):
    got, problem = exchange(server, sent)
    assert got == problem["status"] == status


def test_pipelined_answers_keep_their_order_between_loop_and_threads(server):
    asked = [{"rows": [{"x": x}], "version": 1 + x % 2, "interval": 0.5 if x == 7 else None} for x in range(50)]
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(b"".join(whole(json.dumps(each).encode()) for each in asked))
        answers = [read_reply(stream)[1]["predictions"][0] for _ in asked]
    assert answers == pytest.approx([x * (3 if x % 2 else 1) for x in range(50)], abs=1e-9)


@pytest.mark.parametrize(("count", "last", "status"), [(2, b"not HTTP\r\n\r\n", 400), (101, whole(), 429)])
def test_a_refusal_waits_for_the_answers_before_it(server, count, last, status):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(whole() * count + last)
        assert [read_reply(stream)[0] for _ in range(count + 1)] == [*[200] * count, status]
        assert stream.read() == b""


def test_no_header_comes_twice(server):
    for path in ("/", "/docs", "/healthz"):
        names = [name.lower() for name in server.request("GET", path).headers]
        assert len(set(names)) == len(names)
        assert {"date", "x-content-type-options"} <= set(names)


def test_a_client_that_expects_to_be_asked_for_its_body(server):
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(head(f"Content-Length: {len(BODY)}", "Expect: 100-continue"))
        assert stream.readline() + stream.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(BODY)
        assert read_reply(stream)[0] == 200


def test_slow_and_idle_clients_stall_nobody(server):
    """Far more than there are threads: silent, mid-head, mid-body, and not reading a large answer."""
    large = json.dumps({"columns": ["x"], "rows": [[1]] * 150_000, "explain": True}).encode()
    with ExitStack() as stack:
        for sent in [b"", whole()[:30], whole()[:-5], whole()] * 40 + [whole(large)] * 6:
            stack.enter_context(server.connect()).sendall(sent)
        slow = stack.enter_context(server.connect())
        for byte in whole():
            slow.sendall(bytes([byte]))
            assert server.request("GET", "/healthz").status == 200
        assert read_reply(stack.enter_context(slow.makefile("rb")))[0] == 200
        assert server.request("POST", "/score", json={"rows": [{"x": 1, "y": 3}]}).status == 200


def test_tokens_and_rows_stay_out_of_the_log(server):
    server.request("POST", "/predict", json={"rows": [{"x": "private-value"}]}, token=TOKEN)
    server.request("GET", "/models/last-request", token="a-wrong-secret")
    eventually(lambda: "last-request" in server.log())
    assert not any(secret in server.log() for secret in (TOKEN, "private-value", "a-wrong-secret"))


@pytest.mark.parametrize(("variable", "port"), [("tcp://127.0.0.1:80", 8000), ("9000", 9000)])
def test_the_url_that_kubernetes_calls_a_port_is_ignored(monkeypatch, variable, port):
    monkeypatch.setenv("FITLINE_PORT", variable)
    assert serve.serve.make_context("serve", []).params["port"] == port


def test_requests_whose_client_has_left_are_not_answered(server):
    large = whole(
        json.dumps({"columns": ["x"], "rows": [[1]] * 150_000, "explain": True}).encode(), "X-Request-ID: left"
    )
    for _ in range(10):
        with server.connect() as client:
            client.sendall(large)
    assert exchange(server, large.replace(b"left", b"stay"))[0] == 200
    eventually(lambda: '"stay"' in server.log())
    assert server.log().count('"left"') < 10


def test_a_busy_port_is_explained(server, store):
    command = [sys.executable, "-m", "fitline", "serve", "--store", store.location, "--port", str(server.port)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=90, env=os.environ)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "--port" in ended.stderr


@pytest.mark.slow
def test_a_stalled_client_is_dropped_and_a_full_server_makes_room(lined):
    few_files = ["sh", "-c", 'ulimit -n 200; exec "$@"', "sh"]
    with serving(lined, env={"FITLINE_CLIENT_TIMEOUT": "2"}, wrapper=few_files) as server, ExitStack() as stack:
        assert exchange(server, whole()[:-5])[0] == 408
        for _ in range(210):
            client = stack.enter_context(server.connect())
            client.sendall(whole())
            with client.makefile("rb") as stream:
                assert read_reply(stream)[0] == 200


@pytest.mark.slow
def test_a_steady_reader_gets_its_answer_and_a_stalled_one_does_not(lined):
    """At this pace, the kernel's own buffer would take several timeouts to make room."""
    large = json.dumps({"columns": ["x"], "rows": [[1.1]] * 200_000, "explain": True}).encode()
    with serving(lined, env={"FITLINE_CLIENT_TIMEOUT": "2"}) as server, ExitStack() as stack:
        steady, stalled = (stack.enter_context(server.connect()) for _ in range(2))
        for client in (steady, stalled):
            client.sendall(whole(large, "Connection: close"))
        received = []
        for _ in range(60):
            received.append(steady.recv(16_000))
            time.sleep(0.1)
        received += iter(lambda: steady.recv(LIMIT), b"")
        answer = b"".join(received).partition(b"\r\n\r\n")[2]
        assert len(json.loads(answer)["predictions"]) == 200_000
        assert sum(map(len, iter(lambda: stalled.recv(LIMIT), b""))) < len(answer)


@pytest.mark.slow
def test_sigterm_finishes_requests_in_flight(lined):
    large = json.dumps({"columns": ["x"], "rows": [[1]] * 200_000, "explain": True}).encode()
    with serving(lined, "--workers", "2") as server, ExitStack() as stack:
        idle, sending, waiting = (stack.enter_context(server.connect()) for _ in range(3))
        sending.sendall(whole()[:-5])
        waiting.sendall(whole(large))
        for _ in range(3):  # Connections are accepted in order.
            assert exchange(server, whole())[0] == 200
        server.process.terminate()
        assert idle.recv(1) == b""
        sending.sendall(whole()[-5:])
        assert read_reply(stack.enter_context(sending.makefile("rb")))[0] == 200
        assert len(read_reply(stack.enter_context(waiting.makefile("rb")))[1]["contributions"]) == 200_000
        assert server.process.wait(60) == 0


@pytest.mark.slow
def test_idle_connections_close_and_a_body_that_stalls_at_shutdown_leaves_only_json(lined):
    with serving(lined, env={"FITLINE_KEEP_ALIVE": "0.1", "FITLINE_CLIENT_TIMEOUT": "2"}) as server:
        with server.connect() as idle, idle.makefile("rb") as stream:
            idle.sendall(whole())
            assert (read_reply(stream)[0], stream.read()) == (200, b"")
        with server.connect() as stalled, stalled.makefile("rb") as stream:
            stalled.sendall(whole()[:-5])
            assert exchange(server, whole())[0] == 200
            server.process.terminate()
            assert read_reply(stream)[0] == 408
        assert server.process.wait(60) == 0
        assert {json.loads(line)["level"] for line in server.log().splitlines()[2:]} == {"info"}
