from pathlib import Path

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


def test_a_model_without_an_id_is_told_what_it_needs(fitline, homes):
    assert "--id" in fitline("actuals homes homes.csv", code=2).err
