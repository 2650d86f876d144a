"""Every recipe holds out the same rows of a table, and a stored version can tell which rows it fitted."""

from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest

from fitline_models.model.holdout import Holdout, row_keys
from fitline_trainer.design.parallel import threads
from fitline_trainer.design.subset import HeldPart, Subset, join
from fitline_trainer.validation import splitters
from tests.support.intaking import table_of, take

HOLDOUT = Holdout("hash", 0.2)


def columns_of(rows, seed=0):
    random = np.random.default_rng(seed)
    return {
        "area": random.normal(100, 20, rows).round(2),
        "store": random.integers(1, 5, rows),
        "city": random.choice(["Oslo", "Bern", ""], rows),
        "sold": np.datetime64("2024-01-01") + random.integers(300, size=rows),
        "paid": [f"${each:,.2f}" for each in random.uniform(500, 5000, rows)],
        "id": np.arange(rows),
        "y": random.integers(1, 6, rows),
    }


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": ("area", "sold")}, {"feature": ("store",)}, {"categorical": ("store", "sold")}, {"id": ("paid",)},
        {"feature": ("id", "city")}, {"weight": "store"}, {"cluster": "city", "exclude": ("city",)},
    ],
)  # fmt: skip
def test_the_recipe_does_not_change_the_keys(options):
    source = table_of(**columns_of(200))
    assert take(source, **options).keys == take(source).keys


def test_a_recipe_without_options_hashes_its_features():
    taken = take(table_of(**columns_of(50)))
    assert taken.dataset.keyed_by_features
    assert taken.keys == row_keys(taken.dataset.features, taken.blocks[0].rows).tolist()


@pytest.mark.usefixtures("small_pieces")
def test_keys_survive_shuffles_appends_and_a_new_row_counter():
    columns, order = columns_of(300), np.random.default_rng(1).permutation(300)
    before = np.array(take(table_of(**{k: v[:200] for k, v in columns.items()}), feature=("store",)).keys)
    shuffled = {key: np.array(columns[key])[[*order, 0]] for key in reversed(columns)} | {"id": range(301)}
    after = np.array(take(table_of(**shuffled), exclude=("city",)).keys)
    assert after[np.argsort(order)][:200].tolist() == before.tolist()
    assert after[-1] == before[0]


def test_a_column_that_is_left_out_raises_no_question():
    source = table_of(x=[1, 2, 4], when=["01/02/2024"] * 2 + ["03/04/2024"], n=["1", "8o", "3"])
    assert take(source, feature=("x",)).names == ["x"]


def unseen_of(feature):
    """The held-out rows of a table, and a test of rows from a table that has only this feature."""
    taken = take(table_of(**columns_of(1000)), feature=(feature,))
    block = join(taken.blocks)
    with threads() as pool:
        stored = splitters.with_seen_rows(HOLDOUT, taken.dataset, Subset((HeldPart(block),), pool, 1000))

    def unseen(seed):
        columns = columns_of(1000, seed)
        later = join(take(table_of(**{feature: columns[feature]}, y=columns["y"])).blocks)
        return stored.unseen(taken.dataset.features, later.rows, later.positions)

    return HOLDOUT.holds(block.rows, block.keys, block.positions), partial(unseen, 0), partial(unseen, 1)


def test_fitted_rows_are_known_without_the_other_columns():
    held, same, fresh = unseen_of("paid")
    assert same().tolist() == held.tolist()
    assert fresh().mean() > 0.99


def test_rows_that_repeat_by_chance_stay_comparable():
    held, same, _ = unseen_of("store")
    assert same()[held].all()


def test_of_a_large_table_a_share_is_remembered(monkeypatch):
    monkeypatch.setattr(splitters, "MOST_REMEMBERED", 500)
    held, same, _ = unseen_of("paid")
    assert not same()[~held].any()
    assert same()[held].mean() == pytest.approx(0.5, abs=0.1)


def test_typed_values_are_hashed_alike_when_read_as_labels():
    engine, worked = pl.Series([1.8, 2.2, 0.1] * 2, dtype=pl.Float32), [timedelta(minutes=90), timedelta(hours=30)] * 3
    frame = pl.DataFrame({"engine": engine, "worked": worked, "y": range(6)})
    as_labels = take(frame, categorical=("engine", "worked"))
    assert as_labels["engine"][:3] == ["1.8", "2.2", "0.1"]
    assert as_labels.keys == take(frame).keys


def test_a_nested_column_that_is_left_out_is_not_read():
    frame = pl.DataFrame({"x": [1, 5, 2], "image": [b"a" * 2**21] * 3, "y": [1, 2, 4]})
    assert take(frame, exclude=("image",)).keys == take(frame.drop("image")).keys
