"""After going live: a candidate, true values and promotion."""

import numpy as np
import pytest
from playwright.sync_api import expect

import fitline
from tests.support.browsing import check_layout, click, open_tab
from tests.support.building import write_csv
from tests.support.serving import TOKEN, eventually

pytestmark = pytest.mark.slow


def test_a_candidate_is_tried_compared_and_promoted(visit, server, store, tmp_path):
    page, (x, noise) = visit.page, np.random.default_rng(0).normal(size=(2, 300))
    ids = [f"<b>{index}" for index in range(300)]
    for slope, promote in ((2, "always"), (5, "never")):
        path = write_csv(tmp_path / "moved.csv", {"ref": ids, "x": x, "y": slope * x + noise})
        fitline.train(path, target="y", id="ref", promote=promote, store=store.location)
    page.goto(f"{server.url}/#/models/moved/versions")
    page.get_by_label("answering").fill("10")
    click(page, "Try it")
    page.locator("#confirm").get_by_role("button", name="Try it").click()
    expect(page.get_by_role("region", name="Candidate")).to_contain_text("answers 10% of the requests")
    expect(page.locator("[aria-label=History] tbody tr").first).to_contain_text("Version 2 became the candidate")

    rows = [{"ref": ref, "x": value} for ref, value in zip(ids, x.tolist(), strict=True)]
    for some in (rows[:150], rows[150:]):
        assert server.request("POST", "/predict", json={"model": "moved", "rows": some}).status == 200

    def journalled():
        found = server.request("GET", "/models/moved/accuracy", token=TOKEN).json
        return found["candidate"]["difference"]["rows"] == 300

    eventually(journalled)
    open_tab(page, "Accuracy")
    expect(page.locator(".card .heading .badge").first).to_have_text("not known yet")
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".card .heading .badge").first).to_have_text("decayed")
    expect(page.get_by_role("heading", name="Error over time")).to_be_visible()
    expect(page.locator("[aria-label='Largest misses'] tbody th").first).to_contain_text("<b>")
    check_layout(page)

    page.get_by_role("region", name="Candidate").get_by_role("button", name="Promote").click()
    page.locator("#confirm").get_by_role("button", name="Promote").click()
    expect(page.get_by_role("region", name="Candidate")).to_have_count(0)
    assert (store.state("moved").live, store.state("moved").candidate) == (2, None)
