import pytest

from fitline_models.monitoring.segments import ModelPaths
from tests.support.journalling import line_fit
from tests.support.s3 import s3_server, s3_url  # noqa: F401


@pytest.fixture
def version(store):
    return store.publish("line", line_fit())


@pytest.fixture
def home(store, version):
    return ModelPaths(store, version.name, version.identity)
