"""After going live: a candidate, true values and promotion."""

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect

import fitline
from tests.support.browsing import PHONE, check_layout, click, drop, open_tab
from tests.support.building import write_csv
from tests.support.serving import TOKEN, eventually

pytestmark = pytest.mark.slow


def test_a_candidate_is_tried_compared_and_promoted(visit, server, store, tmp_path):
    page, (x, noise) = visit.page, np.random.default_rng(0).normal(size=(2, 300))
    ids = [f"<b>{index}" for index in range(300)]
    for slope, promote in ((2, "always"), (5, "never")):
        path = write_csv(tmp_path / "moved.csv", {"ref": ids, "x": x, "y": slope * x + noise})
        fitline.train(path, target="y", id="ref", promote=promote, store=store.location)
    store.hold("moved", 2, "It is far steeper.")
    page.goto(f"{server.url}/#/models/moved/versions")
    page.get_by_label("answering").fill("99,5")
    click(page, "Try it")
    expect(page.locator("#confirm")).to_contain_text("It was held back. It is far steeper.")
    page.locator("#confirm").get_by_role("button", name="Try it").click()
    expect(page.get_by_role("region", name="Candidate")).to_contain_text("answers 99.5% of the requests")
    expect(page.locator("[aria-label=History] tbody tr").first).to_contain_text("Version 2 became the candidate")

    ids = [f"new {each}" for each in ids]  # Rows that were trained on are not scored.
    rows = [{"ref": ref, "x": value} for ref, value in zip(ids, x.tolist(), strict=True)]
    for some in (rows[:150], rows[150:]):
        assert server.request("POST", "/predict", json={"model": "moved", "rows": some}).status == 200

    def journalled():
        found = server.request("GET", "/models/moved/accuracy", token=TOKEN).json
        return found["candidate"]["difference"]["rows"] == 300

    eventually(journalled)
    open_tab(page, "Accuracy")
    expect(page.locator(".card .heading .badge").first).to_have_text("not known yet")
    expect(page.locator(".lead")).to_contain_text("Add them below.")
    expect(page.get_by_role("region", name="Candidate").locator("dd")).to_contain_text(["99.5%", "300", "300"])

    book = openpyxl.Workbook()
    for sheet, count in ((book.active, 5), (book.create_sheet("All"), 300)):
        for row in [("ref", "y"), *zip(ids[:count], 5 * x + noise, strict=False)]:
            sheet.append(row)
    book.save(path := tmp_path / "true.xlsx")
    page.set_viewport_size(PHONE)
    for sheet, standing in (("Sheet", "not known yet"), ("All", "decayed")):
        drop(page, path)
        expect(page.locator("[data-actuals] .error")).to_be_in_viewport()
        expect(page.locator("[data-actuals] .error")).not_to_contain_text("--sheet")
        click(page, f"Use the sheet “{sheet}”")
        expect(page.locator("[data-actuals] .error")).to_be_empty()
        expect(page.locator("[data-actuals] [role=status]")).to_be_empty()
        expect(page.locator("[data-news] .notice")).to_be_in_viewport()
        expect(page.locator(".card .heading .badge").first).to_have_text(standing)
    visit.expect_refusal(422)
    expect(page.get_by_role("heading", name="Error over time")).to_be_visible()
    expect(page.locator("[aria-label='Largest misses'] tbody th").first).to_contain_text("<b>")
    check_layout(page)

    page.get_by_role("link", name="Models").click()
    expect(page.locator(".models li", has_text="moved").locator(".bad").last).to_have_text("decayed")
    page.goto(f"{server.url}/#/models/moved/versions/1/predict")
    expect(page.locator("[data-predict-file]")).to_contain_text("The candidate, version 2, takes no part.")
    open_tab(page, "Accuracy")
    page.get_by_role("region", name="Candidate").get_by_role("button", name="Promote").click()
    expect(page.locator("#confirm")).to_contain_text("It is far steeper.")
    page.locator("#confirm").get_by_role("button", name="Promote").click()
    expect(page.get_by_role("region", name="Candidate")).to_have_count(0)
    assert (store.state("moved").live, store.state("moved").candidate) == (2, None)


def test_a_yes_or_no_is_judged_by_its_deviance_and_no_figure_is_cut_on_a_phone(visit, server, store, tmp_path):
    page, random = visit.page, np.random.default_rng(0)
    x, refs = random.normal(size=600), [f"r{index}" for index in range(600)]
    left = np.where(x + random.logistic(size=600) > 0, "yes", "no").tolist()
    path = write_csv(tmp_path / "left.csv", {"ref": refs[:300], "x": x[:300], "left": left[:300]})
    for promote in ("always", "never"):
        fitline.train(path, target="left", id="ref", promote=promote, store=store.location)
    assert server.request("PUT", "/models/left/candidate", json={"version": 2}, token=TOKEN).status == 200
    rows = [{"ref": ref, "x": value} for ref, value in zip(refs[300:], x[300:].tolist(), strict=True)]
    assert server.request("POST", "/predict", json={"model": "left", "rows": rows}).status == 200
    eventually(lambda: server.request("GET", "/models/left/accuracy", token=TOKEN).json["versions"][1:])

    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/#/models/left/accuracy")
    expect(page.locator("h1")).to_have_text("left")
    drop(page, write_csv(tmp_path / "true.csv", {"ref": refs[300:], "left": left[300:]}))
    card = page.get_by_role("region", name="Candidate")
    expect(card).to_contain_text("Its deviance on 300 rows")
    deviance = page.locator("[data-label=Deviance]").first
    assert card.locator("dd").last.inner_text() == deviance.inner_text()
    check_layout(page)
    page.set_viewport_size({"width": 1200, "height": 800})
    expect(page.get_by_role("columnheader", name="Deviance")).to_be_visible()
