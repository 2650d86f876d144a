from datetime import date, timedelta

import numpy as np
import pytest


@pytest.fixture(scope="session")
def homes():
    random = np.random.default_rng(7)
    area, rooms = random.uniform(30, 200, 150).round(3), random.integers(1, 7, 150)
    city = random.choice(["Oslo", "Rome", "Lima"], 150).tolist()
    price = 900 + 31 * area + 120 * rooms + 700 * (np.array(city) == "Oslo") + random.normal(0, 150, 150)
    sold = [date(2023, 1, 1) + timedelta(days=int(days)) for days in random.integers(0, 700, 150)]
    return {"area": area, "rooms": rooms, "city": city, "sold": sold, "price": price.round(3)}


@pytest.fixture(scope="session")
def awkward():
    """Text in several scripts, and some that looks like markup or shell. The last column is the target."""
    random = np.random.default_rng(3)
    labels = ["서울", "Москва", "İzmir", "תל אביב", "<img src=x onerror=alert(1)>", "it's `id` $HOME"]
    area, city = random.uniform(20, 200, 240).round(1), random.choice(labels, 240).tolist()
    return {
        "면적 (m²)": area,
        "עיר": city,
        "Işık <b>'$(id)'\"</b>": random.normal(5, 2, 240).round(2),
        "Площадь</script><!--": random.normal(size=240).round(2),
        "__proto__": random.normal(size=240).round(2),
        "מחיר (₪)": (30 * area + 900 * (np.array(city) == "서울") + random.normal(0, 300, 240)).round(),
    }


@pytest.fixture(scope="session")
def shapes(homes):
    """Columns and options that each take another way through the pictures."""

    def some(*names, **more):
        return {name: homes[name] for name in (*names, "price")} | more

    wide = np.random.default_rng(1).normal(size=(80, 150))
    gappy = np.where(np.arange(150) % 9, homes["area"], np.nan)
    bent = 3000 + 40 * np.minimum(homes["area"], 90) * homes["rooms"] + wide[0]
    months = [date(2015 + index // 12, 1 + index % 12, 1) for index in range(75)]
    sales = np.tile(200 + np.arange(75) + 30 * np.sin(np.arange(75) * np.pi / 6), 2) + wide[1]
    return {
        "chosen": (homes | {"price": bent}, {"term": ("auto",)}),
        "named": (homes, {"term": ("curve(area)", "log(rooms)", "weekday(sold)", "area*city")}),
        "counts": (some("area", price=homes["rooms"] - 1), {"loss": "poisson"}),
        "series": ({"month": months, "price": sales[:75]}, {"term": ("auto",)}),
        "stores": ({"month": months * 2, "store": ["a"] * 75 + ["b"] * 75, "price": sales}, {}),
        "line": (some("area"), {}),
        "textbook": (some("area"), {"optimizer": "batch", "learning_rate": 0.05, "epochs": 400}),
        "curve": (some("area"), {"degree": 3, "log_target": True}),
        "date": (some("sold"), {"loss": "huber"}),
        "category": (some("city"), {}),
        "yes-or-no": (some(big=[str(each > 99) for each in homes["area"]]), {"loss": "absolute"}),
        "plane": (some("area", "rooms"), {}),
        "surface": (some("sold", area=gappy), {"degree": 2, "interactions": True, "log_target": True}),
        "groups": (some("city", "area"), {"interactions": True}),
        "categories": (some("city", size=[f"{each} rooms" for each in homes["rooms"]]), {}),
        "all-rare": (some(street=[f"street {index % 40}" for index in range(150)]), {}),
        "mixed": (homes, {"degree": 2, "interactions": True, "l2": 0.1}),
        "wide": ({**{f"x{index}": each for index, each in enumerate(wide)}, "price": wide[:5].sum(0)}, {}),
        "weighted": (some("area", "rooms"), {"weight": "rooms", "loss": "quantile", "quantile": 0.9}),
        "origin": (some("area"), {"no_intercept": True, "no_points": True}),
        "two-rows": ({"area": [1.0, 2.0], "price": [3.0, 5.0]}, {}),
        "constant": (some("area", price=np.full(150, 7.0)), {"loss": "huber"}),
        "flat-feature": (some("area", rooms=np.full(150, 7.0)), {}),
        "huge": ({"area": homes["area"] * 1e-150, "price": homes["price"] * 1e150}, {}),
        "offset": (some(time=homes["area"] + 1.7e12), {"loss": "absolute"}),
    }
