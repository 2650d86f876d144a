"""Asking for a forecast, reading it and downloading it."""

import csv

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
    cells = np.reshape(page.locator("tbody td").all_inner_texts(), (3, 4))
    assert cells[:, 1:].astype(float) == pytest.approx(np.array([ahead, ahead.lower, ahead.upper]).T, abs=0.1)
    assert [each["label"] for each in page.locator("figure script").evaluate("e => JSON.parse(e.text).series")] == [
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


def test_a_reader_on_a_phone_gets_the_total_and_neither_labels_nor_the_past(browser, server, shops):
    with visiting(browser, server.url + "/", viewport=PHONE, color_scheme="dark") as visit:
        visit.page.goto(f"{server.url}/#/models/shops/versions/1/forecast?view=Each+series&periods=5")
        expect(visit.page.locator("figure h3")).to_have_text(["All 120 series"])
        check_layout(visit.page)
        assert "Köln" not in visit.page.content()
        assert "Actual" not in visit.page.content()
