"""Results become frames, and a model displays itself."""

import gzip
import pickle
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from jupyter_client.manager import start_new_kernel

import fitline
from fitline.cli import run
from tests.support.browsing import check_layout, chromium, visiting
from tests.support.programs import require
from tests.support.serving import PATIENCE

HOMES = Path(__file__).parents[3] / "examples" / "homes.csv"
ROW = {"area": 80, "rooms": 3, "city": "Oslo", "sold": "2025-06-01"}


@pytest.fixture
def model(store):
    return fitline.train(HOMES, "price", store=store.location)


def test_a_tables_frame_is_what_the_command_writes(model, store, tmp_path):
    (packed := tmp_path / "homes.csv.gz").write_bytes(gzip.compress(HOMES.read_bytes()))
    written = tmp_path / "out.parquet"
    run(
        [
            "predict",
            "homes",
            str(packed),
            "--interval",
            "0.9",
            "--explain",
            "-o",
            str(written),
            "--store",
            store.location,
        ]
    )
    predictions = pickle.loads(pickle.dumps(model.predict(packed, interval=0.9, explain=True)))
    assert predictions.to_polars().equals(pl.read_parquet(written))


def test_a_pandas_frame_keeps_its_index_and_its_zones(model):
    homes = pd.read_csv(HOMES).iloc[[7, 3, 5]].assign(seen=pd.Timestamp("2026-01-01 08:00", tz="Asia/Tokyo"))
    predictions = model.predict(homes)
    homes["prediction"] = predictions
    frame = predictions.to_pandas()
    assert (list(frame.index), list(frame["prediction"])) == ([7, 3, 5], predictions)
    assert str(frame.loc[3, "seen"]) == "2026-01-01 08:00:00+09:00"


def test_rows_that_changed_are_not_put_beside_old_predictions(model, tmp_path):
    predictions = model.predict(path := Path(shutil.copy(HOMES, tmp_path)))
    header, *lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *lines[::-1]]))
    with pytest.raises(fitline.InputError, match="have changed since"):
        predictions.to_polars()


def test_records_come_back_beside_their_results(model):
    rows = [{**ROW, "prediction": 1, "area": np.int64(80)}, {**ROW, "area": "8o"}]
    predictions = model.predict(rows, on_error="skip")
    rows[0]["city"] = "Changed since"
    frame = predictions.to_polars()
    assert frame.columns == [*ROW, "prediction_input", "prediction", "error"]
    assert (frame["city"][0], frame["prediction"].to_list()) == ("Oslo", predictions)
    assert model.predict([list(ROW.values())], columns=list(ROW)).to_polars().row(0) == (*ROW.values(), predictions[0])


def test_a_forecast_has_its_dates_keys_and_bounds():
    frozen = Path(__file__).parents[2] / "models" / "registry" / "store" / "format_2" / "store"
    ahead = fitline.load("monthly", store=frozen).forecast(2, interval=0.8)
    assert ahead.to_polars().row(1) == (date(2024, 2, 1), "north", ahead[1], ahead.lower[1], ahead.upper[1])
    assert list(ahead.to_pandas()) == ["month", "shop", "prediction", "lower", "upper"]
    assert ahead.to_pandas()["month"][0] == pd.Timestamp("2024-01-01")


@pytest.mark.slow
def test_a_real_kernel_displays_the_verdict_and_pictures_that_need_no_network(store, tmp_path, monkeypatch):
    name = '"><img src=x onerror=alert(1)>'
    fitline.train(pl.read_csv(HOMES).rename({"price": name}), name, name="homes", store=store.location)
    for variable in ("JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    manager, kernel = start_new_kernel(PATIENCE, cwd=tmp_path)
    messages = []
    try:
        code = f"import fitline; fitline.load('homes', store={store.location!r})"
        kernel.execute_interactive(code, timeout=PATIENCE, output_hook=messages.append)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    (shown,) = (each["content"]["data"] for each in messages if each["msg_type"] == "execute_result")
    assert shown["text/plain"].startswith("<StoredModel homes:1, live")

    with chromium(require("chromium")) as browser, visiting(browser, "about:", offline=True) as visit:
        visit.page.set_content(shown["text/html"])
        assert "A close fit" in visit.page.locator("p").inner_text()
        (report,) = visit.page.main_frame.child_frames
        report.wait_for_selector("canvas[aria-label]")
        check_layout(report)
        assert (name in report.locator("main").inner_text(), visit.page.locator("img").count()) == (True, 0)
