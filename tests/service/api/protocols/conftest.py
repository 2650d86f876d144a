from datetime import date

import pytest

from tests.support.building import fit_of


@pytest.fixture(scope="session")
def fits():
    plane = {"b": [1, 2, 3, 5], "a": [2, 1, 5, 3], "y": [12, 21, 35, 53]}
    homes = {
        "área": [50, 60, None, 80, 90, 70, 40, 65],
        "city": ["Oslo", "Malmö", "Oslo", "Malmö"] * 2,
        "sold": [date(2020, month, 1) for month in range(1, 9)],
        "price": [5, 7, 6, 9, 9, 8, 4, 8],
    }
    return {"plane": fit_of(plane, "y", test_size=0), "homes": fit_of(homes, "price", test_size=0)}


@pytest.fixture
def plane(store, fits):
    """The model `plane`, where y = 10b + a, with its features in that order."""
    return store.publish("plane", fits["plane"])


@pytest.fixture
def homes(store, fits):
    """Publishes the model `homes`, and gives two rows for it, as columns."""
    store.publish("homes", fits["homes"])
    return {"sold": ["2020-03-05", "2020-06-01"], "city": ["Malmö", "oslo"], "área": [55.5, None]}


@pytest.fixture
def predicted(client, homes):
    """What `/predict` says of those rows."""
    body = {"model": "homes", "columns": list(homes), "rows": list(zip(*homes.values(), strict=True))}
    return client.post("/predict", json=body | {"interval": 0.9}).json
