"""What a nightly retraining may meet: exports that are broken, and data that has only moved on."""

import csv
import re
from datetime import timedelta

import numpy as np
import pytest

from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import retrain, train
from tests.support.building import write_csv
from tests.support.stores import homes


def table(seed=0, rows=2000):
    columns = {name: np.array(values) for name, values in homes(seed, rows).items()}
    return columns | {"city": columns["city"].astype(object)}


LIVE, FRESH = table(), table(1)
LATER = FRESH | {"sold": FRESH["sold"] + timedelta(days=700), "price": FRESH["price"] + 35}


def take(columns, which):
    return {name: values[which] for name, values in columns.items()}


def joined(*tables):
    return {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}


def swapped(columns, a, b):
    return columns | {a: columns[b], b: columns[a]}


def blank(columns, name, value=None):
    return columns | {name: np.full(len(columns[name]), value)}


@pytest.fixture
def held(store, tmp_path):
    def run(live, new, target="price", **options):
        train(store, [write_csv(tmp_path / "table.csv", live)], Recipe(target=target, **options), promote="always")
        return retrain(store, "table", [write_csv(tmp_path / "table.csv", new)]).held

    return run


BROKEN = {
    '"price" is 100 times what it was': LIVE | {"price": LIVE["price"] * 100},
    '"price" is -1 times what it was': LIVE | {"price": -LIVE["price"]},
    '"area" now gives "price" almost exactly': FRESH | {"price": FRESH["area"]},
    '"age" is 12 times what it was': LIVE | {"age": LIVE["age"] * 12},
    '"area" is 10.8 times what it was': LIVE | {"area": LIVE["area"] * 10.764},
    '"area" is 0.09': FRESH | {"area": FRESH["area"] / 10.764},
    '"age" averages 1': FRESH | {"age": FRESH["age"] + 80},
    '"area" and "age" have changed places': swapped(FRESH, "area", "age"),
    '"age" is blank in 100% of the rows': blank(FRESH, "age"),
    '"city" is blank in 100% of the rows': blank(FRESH, "city"),
    '"age" has one value in 100% of the rows': blank(FRESH, "age", 0),
    '"city" has lost': FRESH | {"city": np.char.add(FRESH["city"].astype(str), "!")},
    "it has 90 rows, and had 2,000": take(LIVE, np.arange(90)),
    "it has 5 rows": take(LIVE, np.arange(5)),
    "it has 6 distinct rows, and had 2,000": take(LIVE, np.tile(np.arange(6), 800)),
    "it has 400 rows": take(LIVE, np.argsort(LIVE["city"])[:400]),
    "on the newer rows": joined(LIVE, take(LATER | {"price": LATER["price"] * 100}, np.arange(200))),
    "shuffled": LATER | {"price": LATER["price"][::-1]},
}
GOOD = {
    "fresh": FRESH,
    "appended": joined(LIVE, LATER),
    "sliding": joined(take(LIVE, np.argsort(LIVE["sold"])[1000:]), take(LATER, np.argsort(LATER["sold"])[:1000])),
    "later": LATER,
    "up 8%": FRESH | {"price": FRESH["price"] * 1.08},
    **{
        f"area from {low}": take(many := table(2, 12_000), (many["area"] > low) & (many["area"] < low + 30))
        for low in (30, 100, 170)
    },
    "young": take(many := table(3, 12_000), many["age"] < 12),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_export_is_held_and_the_reason_says_what_moved(held, reason):
    assert reason in held(LIVE, BROKEN[reason])


@pytest.mark.parametrize("case", GOOD)
def test_good_data_goes_live(held, case):
    assert held(LIVE, GOOD[case]) is None


@pytest.mark.slow
def test_a_model_with_curves_meets_the_same_gate(store, tmp_path):
    def held(columns):
        store.promote("table", 1)
        return retrain(store, "table", [write_csv(tmp_path / "table.csv", columns)]).held

    train(store, [write_csv(tmp_path / "table.csv", LIVE)], Recipe(target="price", term=("auto",)))
    assert [case for case, columns in GOOD.items() if held(columns)] == []
    assert [reason for reason, columns in BROKEN.items() if not held(columns)] == []


def test_one_wild_target_is_held_on_whichever_side_of_the_split_it_falls(held):
    for row in range(8):
        assert held(LIVE, LIVE | {"price": np.where(np.arange(2000) == row, 1e8, LIVE["price"])})


def test_a_table_that_always_had_few_distinct_rows_goes_live(held):
    def counts(seed):
        flags = np.random.default_rng(seed).integers(0, 2, (3, 2000))
        return {"a": flags[0], "b": flags[1], "price": flags.sum(axis=0)}

    assert held(counts(0), counts(1)) is None


def test_a_flag_swapped_with_a_share_is_held(held):
    random = np.random.default_rng(0)
    flag, share = random.integers(0, 2, 2000), random.uniform(size=2000)
    live = {"flag": flag, "share": share, "price": 3 * flag + 4 * share + random.normal(size=2000)}
    assert "changed places" in held(live, swapped(live, "flag", "share"))


def test_other_units_and_a_leak_are_held_though_the_live_version_still_predicts_the_rows(held):
    random = np.random.default_rng(0)
    months, idle, noise = random.uniform(0, 120, 2000), random.normal(size=2000), random.normal(size=2000)
    live = {"months": months, "idle": idle, "price": months / 60 + noise}
    assert '"months" is 0.0833 times what it was' in held(live, live | {"months": months / 12})
    assert "leakage" in held(live, live | {"idle": live["price"]})


def test_a_useless_feature_may_go_blank(held):
    noise = {"noise": np.random.default_rng(5).normal(size=2000)}
    assert held(LIVE | noise, blank(FRESH | noise, "noise")) is None


def read(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    columns = dict(zip(header, np.array(rows).T, strict=True))
    return {
        name: values.astype(float) if values[0].replace(".", "").isdigit() else values
        for name, values in columns.items()
    }


def test_insurance(held, reference_data):
    live = read(reference_data / "tables/insurance.csv")
    broken = {
        '"charges" is 100 times': live | {"charges": live["charges"] * 100},
        '"charges" is -1 times': live | {"charges": -live["charges"]},
        "leakage": live | {"charges": live["bmi"]},
        '"age" is 12 times': live | {"age": live["age"] * 12},
        '"age" and "bmi" have changed places': swapped(live, "age", "bmi"),
        '"smoker" has lost': swapped(live, "sex", "smoker"),
        '"bmi" is blank': blank(live, "bmi"),
        "60 rows, and had 1,338": take(live, np.arange(60)),
        "267 rows": take(live, np.argsort(live["region"])[:267]),
    }
    for reason, new in broken.items():
        assert reason in held(live, new, "charges")
    first = take(live, np.arange(800))
    for new in (
        live,
        take(live, np.arange(500, 1338)),
        first | {"charges": first["charges"] * 1.08},
        take(live, live["age"] > 45),
    ):
        assert held(first, new, "charges") is None


def test_following_the_leakage_advice_goes_live(store, reference_data, tmp_path):
    source = reference_data / "tables/bike_day.csv"
    honest = {name: values for name, values in read(source).items() if name not in ("casual", "registered")}
    for sources, exclude in (([source], ("casual", "registered")), ([write_csv(tmp_path / "honest.csv", honest)], ())):
        leaking = train(store, [source], Recipe(target="cnt"), "bike", "always")
        assert leaking.version.fit.record.findings[0].code == "leakage"
        assert train(store, sources, Recipe(target="cnt", exclude=exclude), "bike").held is None


def customers(seed, prefix="c"):
    """Most customers come once or twice, so each table has few of another's."""
    random = np.random.default_rng(seed)
    ids, (x, noise) = random.zipf(1.1, 3000) % 20_000, random.normal(size=(2, 3000))
    return {"customer": np.char.add(prefix, ids.astype(str)), "x": x, "price": x + 2 * np.sin(ids) + noise}


def test_customers_may_come_and_go_but_not_all_be_renamed_and_none_is_named(held):
    options = {"term": ("auto",), "feature": ("customer", "x")}
    assert held(customers(0), customers(1), **options) is None
    reason = held(customers(0), customers(1, prefix="k"), **options)
    assert re.search(r'"customer" has lost [\d,]+ labels, which 100% of the rows had', reason)
