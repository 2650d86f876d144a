import pytest

import fitline


@pytest.fixture
def train(store):
    """Trains `m` on a table whose target is `sales`."""
    return lambda table, **options: fitline.train(table, "sales", name="m", store=store.location, **options)
