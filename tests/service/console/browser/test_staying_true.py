"""Pages that were opened before something changed elsewhere."""

import pytest
from playwright.sync_api import expect

from fitline_models.registry.store import Store
from fitline_service.console import sign_in_link
from tests.support.browsing import confirm, open_tab, visiting
from tests.support.building import fit_of
from tests.support.serving import TOKEN, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fit(homes):
    return fit_of({"area": homes["area"], "price": homes["price"]}, "price")


def test_a_rollback_from_an_old_page_changes_nothing(visit, server, store, fit):
    for _ in range(3):
        store.publish("thrice", fit)
    visit.page.goto(f"{server.url}/#/models/thrice/versions")
    expect(visit.page.locator("th.version:has(.good) a")).to_have_text("Version 3")
    store.rollback("thrice")
    confirm(visit.page, "Roll back")
    expect(visit.page.locator("[data-news]")).to_contain_text("this page was out of date")
    expect(visit.page.locator("th.version:has(.good) a")).to_have_text("Version 2")
    assert store.state("thrice").live == 2
    visit.expect_refusal(409)


def test_an_open_drift_page_learns_that_its_version_was_replaced(visit, server, store, fit):
    store.publish("replaced", fit)
    visit.page.goto(f"{server.url}/#/models/replaced/versions/1/drift")
    expect(visit.page.locator("[data-title] .badge")).to_have_text("live")
    store.publish("replaced", fit)
    expect(visit.page.locator("[data-title] .badge")).to_have_text("not live")
    expect(visit.page.locator("[data-news]")).to_have_text("Version 2 went live while this page was open.")
    visit.page.get_by_role("link", name="See its drift").click()
    expect(visit.page.locator("h1")).to_have_text("replaced version 2")


def test_a_changed_token_is_asked_for_and_the_request_goes_on(browser, tmp_path, fit):
    store, new = Store(tmp_path), "another-admin-token-for-tests"
    store.publish("price", fit)
    with visiting(browser, "http://127.0.0.1:") as visit:
        page = visit.page
        with serving(store) as server:
            page.goto(sign_in_link(server.url, TOKEN))
            page.get_by_role("link", name="price").click()
            open_tab(page, "Predict")
            expect(page.locator("[data-curl]")).to_contain_text("area")
        with serving(store, "--port", str(server.port), env={"FITLINE_TOKEN": new}):
            page.get_by_label("area").fill("123")
            page.keyboard.press("Enter")
            expect(page.get_by_role("dialog", name="Sign in")).to_contain_text("token has changed")
            expect(page.locator("#role")).to_be_empty()
            page.get_by_label("Token", exact=True).fill(new)
            page.keyboard.press("Enter")
            expect(page.locator("#role")).to_have_text("Admin")
            expect(page.locator("[data-curl]")).to_contain_text("123")
            visit.expect_refusal(401)
