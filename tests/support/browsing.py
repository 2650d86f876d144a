"""Headless Chromium, watched for errors and for requests that leave the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.support.serving import PATIENCE

PHONE = {"width": 360, "height": 740}
_DRAWN = """() => [...document.querySelectorAll("canvas")].map((canvas) => {
    const chart = Chart.getChart(canvas);
    const { left, right, top, bottom } = chart.chartArea;
    const inside = ({ x, y }) => x >= left && x <= right && y >= top && y <= bottom;
    const shown = chart.data.datasets.some((_, at) => chart.getDatasetMeta(at).data.some(inside));
    return shown && Boolean(canvas.ariaLabel);
})"""
_CUT = """() => [...document.querySelectorAll("td.figure:not(.words, .range), .tiles dd")].filter((cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    const boxes = [...range.getClientRects()], edge = cell.closest(".scroll, .card").getBoundingClientRect().right;
    const wraps = /^\\S+$/.test(cell.innerText) && boxes.some((box) => box.top >= boxes[0].bottom - 1);
    return /\\d/.test(cell.innerText) && (wraps || boxes.some((box) => box.left < edge && box.right > edge + 1));
}).map((cell) => cell.innerText)"""
_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@dataclass
class Visit:
    page: Page
    complaints: list[str] = field(default_factory=list)

    def expect_refusal(self, status: int) -> None:
        """Chromium logs every answer of 400 and up as an error, so a test owns up to those it provokes."""
        logged = [each for each in self.complaints if f"responded with a status of {status}" in each]
        assert logged, self.complaints
        self.complaints[:] = [each for each in self.complaints if each not in logged]


@contextmanager
def visiting(browser: Browser, home: str, **settings) -> Iterator[Visit]:
    """Fails on anything in the browser's console, and on any request to an address outside `home`."""
    with browser.new_context(**settings) as context:
        context.set_default_timeout(PATIENCE * 1000)
        visit = Visit(context.new_page())
        note, ours = visit.complaints.append, (home, f"blob:{home}", "data:")
        visit.page.on("console", lambda message: message.type in ("error", "warning") and note(message.text))
        visit.page.on("pageerror", lambda error: note(error.stack or error.message))
        visit.page.on("request", lambda request: request.url.startswith(ours) or note(request.url))
        yield visit
        assert not visit.complaints, visit.complaints


def click(page, name):
    page.locator("main").get_by_role("button", name=name, exact=True).first.click()


def confirm(page, action):
    click(page, action)
    page.locator("#confirm").get_by_role("button", name=action).click()


def drop(page, path):
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
    page.locator("input[type=file]").set_input_files(path)


def open_tab(page, name):
    page.locator(".tabs").get_by_role("link", name=name).click()
    expect(page.locator(".tabs [aria-current]")).to_have_text(name)


def choose_file(page, path):
    page.get_by_role("link", name="Train", exact=True).click()
    expect(page.locator("h1")).to_have_text("Train a model")
    drop(page, path)


def check_layout(page):
    """Every picture has something in view and a text alternative, no figure is cut, and nothing pokes out sideways."""
    assert all(page.evaluate(_DRAWN)), page.url
    assert not (cut := page.evaluate(_CUT)), (page.url, cut)
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), page.url
