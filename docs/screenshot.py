"""Redraws docs/console.png from made-up house sales. It needs Playwright, and Chromium on PATH."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fitline
from fitline_service.console import sign_in_link
from tests.support.browsing import chromium, visiting
from tests.support.serving import TOKEN, serving


def sales(rows: int = 4000) -> pl.DataFrame:
    """Old and new homes are dearer than those between, and the centre adds most to a large home."""
    draw = np.random.default_rng(7)
    area, age, distance = 30 + draw.gamma(4, 16, rows), 110 * draw.beta(1.3, 1.8, rows), draw.gamma(2, 3.5, rows)
    city = draw.choice(4, rows)
    rate = np.array([1_900, 2_400, 3_600, 2_700])[city] + 2_200 * np.exp(-distance / 3)
    price = 50_000 + area * rate + 45 * (age - 55) ** 2 + draw.normal(0, 30_000, rows)
    cities = np.array(["Lisbon", "Madrid", "Oslo", "Rome"])[city]
    columns = {"area": area.round(), "age": age.round(), "km to centre": distance.round(1), "city": cities}
    return pl.DataFrame({**columns, "price": price.round(-2)})


def main() -> None:
    program = shutil.which("chromium") or sys.exit("chromium is not on PATH.")
    with TemporaryDirectory() as store:
        fitline.train(sales(), target="price", term=["auto"], name="homes", store=store)
        with (
            serving(store) as server,
            chromium(program) as browser,
            visiting(browser, server.url, viewport={"width": 1200, "height": 1500}) as visit,
        ):
            visit.page.goto(sign_in_link(server.url, TOKEN))
            visit.page.get_by_role("link", name="homes").click()
            visit.page.wait_for_selector("canvas[width]")
            visit.page.mouse.move(0, 0)
            pairs = visit.page.locator(".card:has(.multiples.large)").first
            height = pairs.evaluate("(card) => card.getBoundingClientRect().bottom + 12")
            view = {"x": 0, "y": 0, "width": 1200, "height": height}
            visit.page.screenshot(path=Path(__file__).with_name("console.png"), clip=view)


if __name__ == "__main__":
    main()
