"""Redraws docs/console.png from the example table. It needs Playwright, and Chromium on PATH."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import fitline
from fitline_service.console import sign_in_link
from tests.support.browsing import chromium, visiting
from tests.support.serving import TOKEN, serving

DOCS = Path(__file__).parent


def main() -> None:
    program = shutil.which("chromium") or sys.exit("chromium is not on PATH.")
    with TemporaryDirectory() as store:
        fitline.train(DOCS.parent / "examples/homes.csv", target="price", feature=["area", "city"], store=store)
        with (
            serving(store) as server,
            chromium(program) as browser,
            visiting(browser, server.url, viewport={"width": 1200, "height": 1182}) as visit,
        ):
            visit.page.goto(sign_in_link(server.url, TOKEN))
            visit.page.get_by_role("link", name="homes").click()
            visit.page.wait_for_selector("canvas[width]")
            visit.page.mouse.move(0, 0)
            visit.page.screenshot(path=DOCS / "console.png")


if __name__ == "__main__":
    main()
