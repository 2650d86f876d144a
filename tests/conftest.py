import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from flask import Flask
from flask.testing import FlaskClient

from fitline_models.registry.store import Store
from tests.support.serving import TOKEN

# Set for good, so that no thread or process that outlives its test can reach Amazon or a metadata service.
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_METADATA_ENDPOINT="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch: pytest.MonkeyPatch) -> None:
    """No test sees the store or the tokens of whoever runs it."""
    for name in list(os.environ):
        if name.startswith("FITLINE_") and name != "FITLINE_REFERENCE_DATA":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def reference_data() -> Path:
    """The folder that holds `tables/` and `nist/`."""
    if not (folder := os.environ.get("FITLINE_REFERENCE_DATA")):
        pytest.skip("Set FITLINE_REFERENCE_DATA to the folder of reference tables.")
    return Path(folder)


@pytest.fixture
def store(tmp_path: Path) -> Store:
    return Store(tmp_path / "store")


@pytest.fixture
def app(store: Store) -> Iterator[Flask]:
    from fitline_service.app import create_app
    from fitline_service.serving.service import service_of
    from fitline_service.settings import Settings

    app = create_app(Settings(store=store.location, host="127.0.0.1", token=TOKEN, access_log=False))
    yield app
    service_of(app).stop()


@pytest.fixture
def client(app: Flask) -> FlaskClient:
    """Anonymous, on loopback."""
    return app.test_client()


@pytest.fixture
def admin(app: Flask) -> FlaskClient:
    client = app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
    return client
