"""Every way that the road to a service can fail gives one line, and none gives the token away."""

import getpass
import json
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import requests

import fitline
from fitline.cli import run
from fitline_models.registry.jobs import Jobs
from tests.support.programs import require
from tests.support.serving import TOKEN, eventually, serving
from tests.support.threaded_service import threaded_service

HOMES = Path(__file__).parents[3] / "examples" / "homes.csv"
NGINX = """
user %(user)s; daemon off; master_process off; pid nginx.pid; error_log error.log; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%(port)d ssl;
        ssl_certificate site.pem; ssl_certificate_key site.key;
        location /team/fitline/ { proxy_pass %(service)s/; }
        location /small/ { proxy_pass %(service)s/; client_max_body_size 1k; }
        location /down/ { proxy_pass http://127.0.0.1:%(closed)d/; }
    }
}
"""


@pytest.fixture
def failure(capsys, monkeypatch):
    """Runs a command that must fail, and gives its one line."""
    monkeypatch.setenv("FITLINE_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")

    def line(*words, code=1):
        assert run(list(map(str, words))) == code
        (said,) = capsys.readouterr().err.splitlines()
        assert TOKEN not in said
        return said

    return line


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@contextmanager
def answering(answer):
    """`answer` takes the request and its body, and gives a status, headers and a body; or None, to hang up."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            seen.append(self)
            if reply := answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0)))):
                self.send_response(reply[0])
                for name, value in {**reply[1], "Content-Length": len(reply[2])}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply[2])

        do_GET = do_POST = do_PUT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "reply", "said"),
    [
        ("homes", (200, {"Content-Type": "text/html"}, b"<h1>Sign in</h1>"), "answered with a web page"),
        ("homes", (403, {}, f"<pre>Bearer {TOKEN}</pre>".encode()), "answered 403, from a proxy"),
        ("homes", (200, {}, json.dumps({"versions": "laid out anew"}).encode()), "or upgrade"),
        ("homes:1", (200, {}, b'{"format": 99}'), "newer format than this release reads"),
    ],
)
def test_an_answer_that_is_not_this_releases_is_named(failure, name, reply, said):
    with answering(lambda *_: reply) as (url, _):
        assert said in failure("models", name, "--store", url)


def test_the_token_follows_no_redirect_and_passes_no_plain_proxy(failure, monkeypatch):
    with answering(lambda *_: None) as (elsewhere, there):
        monkeypatch.delenv("NO_PROXY")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.setenv("http_proxy", elsewhere)
        with answering(lambda *_: (307, {"Location": f"{elsewhere}/?key={TOKEN}"}, b"")) as (url, here):
            assert "redirects to http://127.0.0.1, where the token is not sent" in failure("models", "--store", url)
    assert ([each.headers["Authorization"] for each in here], there) == ([f"Bearer {TOKEN}"], [])


def test_a_wrong_address_or_token_is_named(failure, store, closed_port, monkeypatch):
    assert "cannot be reached: Connection refused" in failure("models", "--store", f"http://127.0.0.1:{closed_port}")
    assert "Give the address alone" in failure(
        "models", "--store", f"http://me:{TOKEN}@127.0.0.1:{closed_port}", code=2
    )
    with threaded_service(store) as url:
        assert "or upgrade" in failure("models", "--store", f"{url}/elsewhere")
        for token, said, code in (
            (f"{TOKEN}x", "refused the token in FITLINE_TOKEN", 1),
            (f"{TOKEN}\nx", "must be ASCII", 2),
            ("", "needs a token", 1),
        ):
            monkeypatch.setenv("FITLINE_TOKEN", token)
            assert said in failure("train", HOMES, "--target", "price", "--store", url, code=code)


def test_an_upload_whose_answer_is_lost_is_repeated_and_stores_one_version(failure, store):
    def losing(request, body):
        reply = requests.request(request.command, service + request.path, data=body, headers=dict(request.headers))
        if request.command == "PUT" and len(seen) == 2:
            eventually(store.models)
            return None
        return reply.status_code, {}, reply.content

    with threaded_service(store) as service, answering(losing) as (url, seen):
        assert fitline.train(HOMES, "price", store=url).version == 1
    assert [each.command for each in seen[:3]] == ["POST", "PUT", "PUT"]
    assert (store.state("homes").versions, len(Jobs(store).list())) == ((1,), 1)


@contextmanager
def nginx(folder, **settings):
    """Yields its address. Its certificate is `site.pem`, which names 127.0.0.1 and not localhost."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.key"
    request = f"req -x509 {key} -subj /CN=tests -addext subjectAltName=IP:127.0.0.1 -out site.pem"
    subprocess.run([require("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX % {"port": port, "user": getpass.getuser(), **settings})
    with subprocess.Popen([require("nginx"), "-p", folder, "-e", "error.log", "-c", folder / "nginx.conf"]) as process:
        try:
            eventually(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.mark.slow
def test_the_whole_path_through_nginx_with_tls_and_a_prefix(failure, store, tmp_path, closed_port, monkeypatch, capsys):
    train = ["train", str(HOMES), "--target", "price", "--store"]
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with serving(store, trainer=True) as server, nginx(tmp_path, service=server.url, closed=closed_port) as site:
        url = f"{site}/team/fitline/"
        assert "self-signed certificate" in failure("models", "--store", url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
        assert "mismatch" in failure("models", "--store", url.replace("127.0.0.1", "localhost"))
        assert "answered 502, from a proxy" in failure("models", "--store", f"{site}/down")
        assert "answered 413, from a proxy" in failure(*train, f"{site}/small")

        with subprocess.Popen(
            [sys.executable, "-m", "fitline", *train, url, "--optimizer", "sgd", "--epochs", "1000000"],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as endless:
            eventually(lambda: [job for job in Jobs(store).list() if job.state == "running"])
            endless.send_signal(signal.SIGINT)
            assert (endless.stderr.read(), endless.wait()) == ("\nInterrupted.\n", 1)
        assert [job.state for job in Jobs(store).list()] == ["cancelled"]

        assert run([*train, url]) == 0
        assert capsys.readouterr().out.startswith("homes:1 is live.")
        there, here = (fitline.load("homes", store=each).predict(HOMES) for each in (url, store.location))
        assert there == here
