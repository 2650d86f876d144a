"""Headless Chromium, watched for errors and for requests that leave the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.support.serving import PATIENCE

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
