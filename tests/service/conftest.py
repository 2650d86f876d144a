from datetime import date, timedelta

import numpy as np
import pytest

from tests.support.building import fit_of


@pytest.fixture(scope="session")
def homes():
    """A number, a number with gaps, a category and a date."""
    random = np.random.default_rng(0)
    area, age, city = random.uniform(30, 150, 80), random.uniform(0, 50, 80), ["Oslo", "Rome"] * 40
    return fit_of(
        {
            "area": area,
            "age": [None, *age[1:]],
            "city": city,
            "sold": [date(2026, 1, 1) + timedelta(int(day)) for day in random.integers(0, 300, 80)],
            "price": 30 * area - 5 * age + 400 * np.equal(city, "Oslo") + random.normal(0, 20, 80),
        },
        "price",
    )


@pytest.fixture(scope="session")
def lines():
    """`lines[n]` is y = n · x, so an answer tells which version gave it."""
    return {n: fit_of({"x": np.arange(20.0), "y": n * np.arange(20.0)}, "y") for n in (1, 2, 3)}


@pytest.fixture
def priced(store, homes):
    store.publish("price", homes)
    return store


@pytest.fixture
def lined(store, lines):
    """Version 3 of `line` is live."""
    for fit in lines.values():
        store.publish("line", fit)
    return store
