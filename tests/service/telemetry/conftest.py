import pytest

from tests.support.building import fit_of


@pytest.fixture
def line(store):
    """The model `line`, where y = 2x for x from 0 to 199."""
    return store.publish("line", fit_of({"x": range(200), "y": range(0, 400, 2)}, "y", test_size=0))
