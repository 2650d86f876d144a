"""Asking for a forecast, reading it and downloading it."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import fitline
from tests.support.browsing import PHONE, check_layout, click, open_tab, visiting
from tests.support.building import write_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shops(store, tmp_path_factory):
    """120 shops, of which one has lately changed."""
    rng = np.random.default_rng(0)
    shop, day = (each.ravel() for each in np.mgrid[:120, :140])
    sales = (50 + shop) * (1 + 0.2 * (day % 7 > 4)) * rng.normal(1, 0.03, len(day)) * (1 + (shop == 77) * (day > 120))
    dates = (np.datetime64("2024-01-01") + day).astype(str).tolist()
    path = tmp_path_factory.mktemp("shops") / "shops.csv"
    write_csv(path, {"date": dates, "shop": [f"Köln & {each}" for each in shop], "sales": sales})
    return fitline.train(path, "sales", store=store.location, term=["auto"])


def test_the_worst_series_come_first_and_others_are_found_and_downloaded(visit, server, shops, tmp_path):
    page = visit.page
    page.goto(f"{server.url}/#/models/shops")
    open_tab(page, "Forecast")
    expect(page.locator("figure h3").first).to_have_text("Köln & 77")
    check_layout(page)

    page.get_by_label("Periods").fill("3")
    page.get_by_label("Interval", exact=True).select_option("80")
    page.get_by_label("Search").fill("köln & 119")
    click(page, "Forecast")
    expect(page.locator("figure h3")).to_have_text(["Köln & 119"])
    ahead = shops.forecast(3, interval=0.8, where={"shop": "Köln & 119"})
    cells = np.reshape(page.locator("tbody td").all_inner_texts(), (3, 3))
    assert cells.astype(float) == pytest.approx(np.array([ahead, ahead.lower, ahead.upper]).T, abs=0.1)
    assert [each["label"] for each in page.locator("figure script").evaluate("e => JSON.parse(e.text).layers")] == [
        "Actual", "Forecast", "80% interval"
    ]  # fmt: skip

    page.get_by_label("Show").select_option("Grand total")
    click(page, "Forecast")
    expect(page.locator("figure h3")).to_have_text(["All 120 series"])
    with page.expect_download() as download:
        click(page, "Download all as CSV")
    with download.value.path().open() as file:
        totals = [float(row["prediction"]) for row in csv.DictReader(file)]
    assert totals == pytest.approx(np.reshape(shops.forecast(3), (120, 3)).sum(axis=0))


def test_a_panel_is_listed_by_its_scaled_error_and_predict_opens_on_a_real_series(visit, server, store, tmp_path):
    page, (item, day) = visit.page, (each.ravel() for each in np.mgrid[:3, :70])
    columns = {
        "date": (np.datetime64("2024-01-01") + day).astype(str).tolist(),
        "aisle": np.array(["x", "y", "y"])[item].tolist(),
        "item": np.array(["a", "b", "c"])[item].tolist(),
        "sold": 10**item * np.random.default_rng(0).normal(50 + 9 * (day % 7 > 4), 2),
    }
    path, options = write_csv(tmp_path / "aisles.csv", columns), {"key": ["aisle", "item"], "term": ["auto"]}
    for _ in range(2):
        fitline.train(path, "sold", store=store.location, **options)
    fitline.train(path, "sold", store=store.location, name="straight", key=options["key"])
    page.goto(f"{server.url}/#/models/straight/versions/1/forecast")
    expect(page.locator(".notice.warn")).to_contain_text("It does not beat")
    page.goto(f"{server.url}/#/models/aisles/versions/1/predict")
    expect(page.locator("[data-curl]")).to_contain_text('"aisle":"x","item":"a"')
    expect(page.locator("[data-warnings]")).to_be_empty()
    open_tab(page, "Fit")
    expect(page.get_by_role("heading", name="What matters most")).to_have_count(0)
    open_tab(page, "Versions")
    error = f"{store.load('aisles').fit.record.metrics.scaled.mase:.3g}"
    expect(page.locator("[aria-label=Versions]")).to_contain_text(re.compile(f"Scaled error.*{error}", re.S))
    click(page, "Compare")
    expect(page.get_by_role("link", name="its pictures")).to_have_count(2)
    expect(page.locator("main")).not_to_contain_text("curve(date)")


def test_a_reader_on_a_phone_gets_the_total_and_neither_labels_nor_the_past(browser, server, shops):
    with visiting(browser, server.url + "/", viewport=PHONE, color_scheme="dark") as visit:
        visit.page.goto(f"{server.url}/#/models/shops/versions/1/forecast?view=Each+series&periods=5")
        expect(visit.page.locator("figure h3")).to_have_text(["All 120 series"])
        check_layout(visit.page)
        assert "Köln" not in visit.page.content()
        assert "Actual" not in visit.page.content()
