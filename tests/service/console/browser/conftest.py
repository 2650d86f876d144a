"""One Chromium, and one server with a trainer. `visiting` fails a test on any console error or outside request."""

import pytest
from playwright.sync_api import expect

from fitline_models.registry.store import Store
from fitline_service.console import sign_in_link
from tests.support.browsing import chromium, visiting
from tests.support.programs import require
from tests.support.serving import TOKEN, serving


@pytest.fixture(scope="module")
def browser():
    with chromium(require("chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def server(store):
    with serving(store, trainer=True) as server:
        yield server


@pytest.fixture
def visit(browser, server):
    with visiting(browser, server.url + "/") as visit:
        visit.page.goto(sign_in_link(server.url, TOKEN))
        expect(visit.page.locator("#role")).to_have_text("Admin")
        yield visit
