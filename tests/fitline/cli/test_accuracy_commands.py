from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline_models.core.errors import StoreError
from fitline_models.registry.store.folder import FolderObjects


@pytest.fixture
def sales(fitline):
    homes = pl.read_csv("homes.csv").with_row_index("ref")
    homes[:160].write_csv("old.csv")
    homes[160:].drop("price").write_csv("new.csv")
    fitline("train old.csv --target price --id ref --name homes")
    return homes[160:].select("ref", "price")


@pytest.mark.on_both_stores
def test_predict_then_actuals_then_accuracy(fitline, sales):
    predictions = pl.Series(fitline("predict homes new.csv --json").json["predictions"])
    sales.write_parquet("sold.parquet")
    assert "80 new, 0 corrected and 0 unchanged. 80 matched" in fitline("actuals homes sold.parquet").prose
    (version,) = fitline("accuracy homes --json").json["versions"]
    assert version["metrics"]["mae"] == pytest.approx((predictions - sales["price"]).abs().mean())
    assert not version["decayed"]

    sales.with_columns(pl.col("price") * 2).write_csv("sold.csv", separator=";", decimal_comma=True)
    assert fitline("actuals homes sold.csv --json").json["corrected"] == 80
    assert "1, live, decayed 80 80" in fitline("accuracy homes --period month").prose


@pytest.mark.on_both_stores
def test_the_training_rows_say_nothing_of_accuracy(fitline, sales):
    fitline("predict homes new.csv")
    sales.with_columns(pl.col("price") * 2).write_csv("sold.csv")
    fitline("actuals homes sold.csv")
    fitline("predict homes old.csv")
    fitline("actuals homes old.csv")
    report = fitline("accuracy homes --json").json
    assert (report["decayed"], report["versions"][0]["rows"], report["actuals"]["trained_on"]) == (True, 80, 160)

    pl.read_csv("old.csv").with_columns(pl.col("price") + 7).write_csv("again.csv")  # The same homes, sold anew.
    fitline("predict homes again.csv")
    fitline("actuals homes again.csv")
    assert fitline("accuracy homes --json").json["versions"][0]["rows"] == 240


@pytest.mark.on_both_stores
def test_a_passing_command_never_trims(fitline, sales, monkeypatch):
    fitline("predict homes new.csv")
    monkeypatch.setenv("FITLINE_JOURNAL_MB", "0.0001")
    fitline("predict homes old.csv")
    assert fitline("accuracy homes --json").json["versions"][0]["predictions"] == 240


@pytest.mark.on_both_stores
def test_an_id_may_have_several_columns(fitline):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    lines = pl.DataFrame({"order": np.arange(200) // 2, "line": ["a", "b"] * 100, "x": x, "y": x + noise})
    lines[:100].write_csv("old.csv")
    lines[100:].write_csv("new.csv")
    fitline("train old.csv --target y --id order --id line --name m")
    assert fitline("predict m new.csv --json").json["ids"][:2] == [["50", "a"], ["50", "b"]]
    assert fitline("actuals m new.csv --json").json["matched"] == 100
    report = fitline("accuracy m --json").json
    assert (report["id"], report["versions"][0]["rows"], len(report["worst"][0]["id"])) == (["order", "line"], 100, 2)


@pytest.mark.parametrize("options", ["", "--id date --id store"])
@pytest.mark.on_both_stores
def test_a_series_is_followed_by_its_date_and_keys_against_the_backtest_as_far_ahead(fitline, options):
    rng, days = np.random.default_rng(0), np.arange(400)
    stores = [
        pl.DataFrame({"date": days, "store": name, "sales": size * (10 + days % 7 + rng.normal(size=400))})
        for name, size in (("North", 1), ("South", 2), ("West", 30))
    ]
    table = pl.concat(stores).with_columns(pl.col("date").cast(pl.Date) + pl.duration(days=19_000)).sort("date")
    table[: 3 * 372].write_csv("past.csv")
    fitline(f"train past.csv --target sales --name m --term auto {options}")
    fitline("forecast m --periods 28")
    fitline("predict m past.csv")
    table.filter(store="West").with_columns(store=pl.lit("west")).write_csv("sold.csv", date_format="%d/%m/%Y")
    assert fitline("actuals m sold.csv --json").json["matched"] == 400
    report = fitline("accuracy m --json").json
    (version,) = report["versions"]
    assert (report["id"], report["decayed"], version["rows"]) == (["date", "store"], False, 28)
    assert version["expected"]["mae"] == pytest.approx(30 * 0.8, rel=0.3)
    assert report["worst"][0]["id"][1] == "West"


@pytest.mark.on_both_stores
def test_a_yes_or_no_target_is_judged_by_its_deviance(fitline):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    table = pl.DataFrame({"x": x, "left": rng.random(3000) < 1 / (1 + np.exp(-2 * x))}).with_row_index("ref")
    table[:2000].write_csv("old.csv")
    table[2000:].write_csv("new.csv")
    fitline("train old.csv --target left --id ref --name m --loss logistic")
    chances, left = np.array(fitline("predict m new.csv --json").json["predictions"]), table["left"][2000:].to_numpy()
    fitline("actuals m new.csv")
    (version,) = fitline("accuracy m --json").json["versions"]
    assert version["metrics"]["deviance"] == pytest.approx(-2 * np.log(np.where(left, chances, 1 - chances)).mean())
    assert version["metrics"]["auc"] == pytest.approx((chances[left][:, None] > chances[~left]).mean(), abs=1e-3)
    assert (version["decayed"], len(version["tenths"])) == (False, 10)
    table[2000:].with_columns(pl.col("left").shuffle(0)).write_csv("new.csv")
    fitline("actuals m new.csv")
    assert (
        "has decayed. On the latest 1,000 rows with a true value, version 1 had a mean deviance"
        in fitline("accuracy m").prose
    )


@pytest.mark.on_both_stores
def test_a_run_that_fails_or_is_told_not_to_journals_nothing(fitline, sales):
    Path("bad.csv").write_text(Path("new.csv").read_text() + "999" + ",8o" * (len(pl.read_csv("new.csv").columns) - 1))
    fitline("predict homes bad.csv", code=2)
    fitline("predict homes new.csv --no-journal")
    assert fitline("accuracy homes").prose.startswith("No prediction is journalled")


def test_a_read_only_store_still_predicts_and_says_what_was_not_journalled(fitline, sales, monkeypatch):
    def refuse(*_):
        raise StoreError("The store is read-only.")

    monkeypatch.setattr(FolderObjects, "put", refuse)
    ran = fitline("predict homes new.csv")
    assert (len(ran.out.splitlines()), "80 predictions could not be journalled" in ran.err) == (81, True)


@pytest.mark.on_both_stores
def test_a_model_without_an_id_is_told_what_it_needs(fitline, homes):
    assert "--id" in fitline("actuals homes homes.csv", code=2).err
