from functools import partial

import pytest

from tests.support import exporting
from tests.support.postgres import postgres_url  # noqa: F401


@pytest.fixture
def run(request):
    """Predicts rows with a version's export, in the engine that the parameter names."""
    if request.param == "postgresql":
        return partial(exporting.in_postgresql, request.getfixturevalue("postgres_url"))
    return getattr(exporting, f"in_{request.param}")
