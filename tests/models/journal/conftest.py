import pytest

from fitline_models.journal.home import Home
from tests.support.journalling import line_fit
from tests.support.s3 import s3_server, s3_url  # noqa: F401


@pytest.fixture
def version(store):
    return store.publish("line", line_fit())


@pytest.fixture
def home(store, version):
    return Home(store, version.name, version.identity)
