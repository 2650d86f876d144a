import re
import tempfile

import pytest

from fitline.cli import run
from fitline_models.core.errors import InputError
from fitline_models.registry.store import Store
from fitline_service.app import create_app
from fitline_service.settings import Settings, read_settings
from fitline_service.tokens import admin_token
from tests.support.serving import TOKEN

READ = "a-read-token-for-tests"
WIDE = {"host": "0.0.0.0"}  # Only a setting: the test client opens no socket.


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def app_with(store, **settings):
    return create_app(
        Settings(store=store.location, access_log=False, **{"host": "127.0.0.1", "token": TOKEN, **settings})
    )


@pytest.mark.parametrize(
    ("settings", "headers", "read", "write"),
    [
        ({}, {}, 200, 401),
        ({}, bearer(TOKEN), 200, 200),
        ({}, bearer("wrong-é"), 401, 401),
        ({"token": None}, bearer(""), 401, 401),
        ({}, {"Host": "[::1]:8000"}, 200, 401),
        ({}, {"Host": "localhost.example"}, 403, 401),
        ({}, {"Host": "192.0.2.1"}, 403, 401),
        ({}, {"Origin": "http://localhost"}, 200, 401),
        ({}, {"Origin": "http://localhost:3000"}, 403, 401),
        ({}, {"Origin": "null"}, 403, 401),
        ({}, {"X-Forwarded-For": "192.0.2.1"}, 403, 401),
        ({}, {"Forwarded": "for=192.0.2.1"}, 403, 401),
        ({}, {"Host": "api.example", "Via": "1.1 proxy", **bearer(TOKEN)}, 200, 200),
        ({"allowed_hosts": ("service",)}, {"Host": "service:8000"}, 200, 401),
        ({"read_token": READ}, {}, 401, 401),
        ({"read_token": READ}, bearer(READ), 200, 403),
        (WIDE, {}, 401, 401),
        ({"host": None}, {}, 401, 401),
        (WIDE | {"open_reads": True}, {"Host": "192.0.2.1"}, 200, 401),
        (WIDE | {"open_reads": True}, {"Host": "api.example"}, 403, 401),
        (WIDE | {"open_reads": True, "read_token": READ}, {}, 401, 401),
    ],
)
def test_who_may_read_and_write(lined, settings, headers, read, write):
    client = app_with(lined, **settings).test_client()
    assert client.get("/models", headers=headers).status_code == read
    assert client.post("/predict", json={"rows": [{"x": 1}]}, headers=headers).status_code == read
    assert client.put("/models/line/live", json={"version": 1}, headers=headers).status_code == write
    assert client.get("/healthz", headers=headers).status_code == 200


def test_only_probes_and_pages_without_data_are_public(lined):
    app = app_with(lined, **WIDE)
    public = re.compile(r"/(health|healthz|readyz|ping|v2/health/\w+|docs.*|console/(static/.*|access)|)")
    for rule in app.url_map.iter_rules():
        for method in () if public.fullmatch(rule.rule) else rule.methods:
            answer = app.test_client().open(re.sub("<.*?>", "1", rule.rule), method=method)
            assert answer.status_code == 401, (method, rule.rule)
            assert answer.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("settings", [{"token": ""}, {"token": "short"}, {"read_token": ""}, {"read_token": TOKEN}])
def test_weak_tokens_are_refused(store, settings):
    with pytest.raises(InputError, match="TOKEN"):
        app_with(store, **settings)


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("FITLINE_MAX_BODY_MB", "0.5")
    monkeypatch.setenv("FITLINE_ALLOWED_HOSTS", "Service, api")
    assert read_settings() == Settings(max_body=2**19, allowed_hosts=("service", "api"))
    monkeypatch.setenv("FITLINE_OPEN_READS", "perhaps")
    with pytest.raises(InputError, match="FITLINE_OPEN_READS"):
        read_settings()


@pytest.fixture
def blocked(tmp_path, monkeypatch):
    """A path under which nothing can be written, even by root."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "file").touch()
    return tmp_path / "file"


def test_the_token_is_generated_once_for_its_owner_alone(store, capsys):
    token = admin_token(store)
    assert (store.folder / ".admin-token").stat().st_mode & 0o777 == 0o600
    assert run(["token", "--store", store.location]) == 0
    assert capsys.readouterr().out == f"{token}\n"


def test_a_token_that_others_can_read_is_not_used(store, blocked):
    exposed = admin_token(store)
    (store.folder / ".admin-token").chmod(0o644)
    assert admin_token(store) == admin_token(store) != exposed


def test_a_bucket_or_a_read_only_store_keeps_its_token_elsewhere(blocked, tmp_path, monkeypatch):
    stores = [Store("s3://bucket/prefix"), Store(blocked / "store")]
    tokens = [admin_token(each) for each in stores]
    assert [admin_token(each) for each in stores] == tokens
    assert len(set(tokens)) == len(list(tmp_path.glob("state/fitline/*"))) == 2
    monkeypatch.setenv("XDG_STATE_HOME", str(blocked))
    assert admin_token(stores[0]) == next(tmp_path.glob("fitline-token-*")).read_text().strip()
    monkeypatch.setattr(tempfile, "tempdir", str(blocked))
    assert admin_token(stores[0]) is None
