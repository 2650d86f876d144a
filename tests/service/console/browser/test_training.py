"""From a file as people save it to a version, with jobs that can be followed and stopped."""

import re
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect

from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_service.console import sign_in_link
from tests.support.browsing import choose_file, click, visiting
from tests.support.building import fit_of, write_csv
from tests.support.serving import PATIENCE, TOKEN, eventually, serving

pytestmark = pytest.mark.slow

X = np.linspace(1, 9, 300).round(3)
LINE = {"x": X, "y": (2 * X + np.sin(40 * X)).round(3)}


def start(page, path, target="y"):
    choose_file(page, path)
    page.get_by_label("Which column").select_option(target)
    click(page, "Train")


def job_of(page, model):
    return page.locator(".jobs li", has_text=f"{model} from")


def test_a_job_is_found_again_and_outlasts_a_failed_poll(browser, tmp_path):
    store = Store(tmp_path / "store")
    store.publish("other", fit_of(LINE, "y"))
    with serving(store) as server, visiting(browser, server.url + "/") as visit:  # With no trainer, jobs wait.
        page = visit.page
        page.goto(sign_in_link(server.url, TOKEN))
        page.route(re.compile("/jobs/[0-9a-f]{24}$"), lambda route: route.fulfill(status=502), times=1)
        start(page, write_csv(tmp_path / "waits.csv", LINE))
        expect(page.locator("#stage")).to_contain_text("may still be running")
        expect(page.locator("#stage")).to_contain_text("aiting")
        expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
        expect(page.locator(".error:visible")).to_have_count(0)
        visit.expect_refusal(502)

        page.get_by_role("link", name="Models").click()
        expect(job_of(page, "waits").get_by_role("progressbar")).to_be_visible()
        page.get_by_role("link", name="Train", exact=True).click()
        expect(page.locator("h1")).to_have_text("Train a model")
        job_of(page, "waits").get_by_role("button", name="Cancel").click()
        expect(job_of(page, "waits")).to_contain_text("cancelled Nothing was stored.")
    assert [job.state for job in Jobs(store).list()] == ["cancelled"]


def test_a_failed_job_is_listed_with_its_remedy(visit, store, tmp_path):
    page, path = visit.page, write_csv(tmp_path / "typo.csv", {"x": [*X[:-1], "8o"], "y": LINE["y"]})
    start(page, path)
    expect(page.locator(".error .remedy").first).to_be_visible()
    page.get_by_role("link", name="Models").click()
    expect(page.locator(".error .remedy")).to_have_count(0)
    expect(job_of(page, "typo")).to_contain_text('"8o" is not a number')
    job_of(page, "typo").get_by_role("button", name="Read “8o” as missing").click()
    expect(page.locator("h1")).to_have_text("typo version 1")
    assert store.load("typo").fit.record.recipe.na == ("8o",)
    page.get_by_role("link", name="Models").click()
    expect(job_of(page, "typo").first).to_contain_text("Version 1 went live.")


@contextmanager
def buffering_proxy(server, prefix):
    """It takes a whole upload, holds it until told, and then passes it on though the client has gone."""
    held, release, passed = threading.Event(), threading.Event(), threading.Event()

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if is_upload := self.command == "PUT" and "/jobs/ids/" in self.path:
                held.set()
                release.wait(PATIENCE)
            reply = server.request(self.command, self.path.removeprefix(prefix), body=body, headers=dict(self.headers))
            if is_upload:
                passed.set()
                return
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = do_PUT = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}{prefix}/", held, release, passed
        finally:
            release.set()
            proxy.shutdown()


def test_cancel_stops_an_upload_that_a_proxy_holds_under_a_prefix(browser, server, store, tmp_path):
    with buffering_proxy(server, "/team/fitline") as (home, held, release, passed), visiting(browser, home) as visit:
        visit.page.goto(sign_in_link(home, TOKEN))
        start(visit.page, write_csv(tmp_path / "proxied.csv", LINE))
        assert held.wait(PATIENCE)
        click(visit.page, "Cancel")
        expect(visit.page.locator("[data-outcome]")).to_have_text("Cancelled. Nothing was stored.")
        release.set()
        assert passed.wait(PATIENCE)
    assert [job.state for job in Jobs(store).list() if job.model == "proxied"] == ["cancelled"]
    assert "proxied" not in store.names()


def test_cancel_as_the_bar_fills_stores_nothing(visit, store, tmp_path):
    page = visit.page
    choose_file(page, write_csv(tmp_path / "hasty.csv", LINE))
    page.get_by_label("Which column").select_option("y")
    page.locator("[data-start] progress").evaluate(
        """(bar) => new MutationObserver((_, watcher) => {
            if (bar.value === 1) watcher.disconnect(), bar.parentNode.querySelector("button").click();
        }).observe(bar, { attributes: true })"""
    )
    click(page, "Train")
    expect(page.locator("[data-outcome]")).to_have_text("Cancelled. Nothing was stored.")
    eventually(lambda: all(job.ended_at for job in Jobs(store).list()))
    assert "hasty" not in store.names()


def test_the_sheet_and_the_header_are_picked_from_what_is_there(visit, store, tmp_path):
    page, book = visit.page, openpyxl.Workbook()
    sheets = {
        book.active: [["Sales report", None, date(2026, 3, 1)], [], ["area", "sold", "city"]]
        + [[50 + row, date(2025, 1, 1 + row), "Oslo"] for row in range(20)],
        book.create_sheet("Prices"): [
            ["Inputs", "Outputs"],
            ["x", "y"],
            *([row, 2 * row + row % 3] for row in range(9)),
        ],
    }
    for sheet, rows in sheets.items():
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "two.xlsx")
    choose_file(page, tmp_path / "two.xlsx")
    expect(page.locator(".names td")).to_have_text(["areanumbers", "solddates", "citytext"])
    expect(page.get_by_label("The names are in row 3")).to_be_checked()
    page.get_by_label("Which sheet").select_option("Prices")
    expect(page.get_by_role("cell", name="Outputs")).to_be_visible()
    page.get_by_label("The names are in row 2").click()
    expect(page.locator(".names td")).to_have_text(["xnumbers", "ynumbers"])
    page.get_by_label("Which column").select_option("y")
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("two version 1")
    assert store.load("two").fit.record.rows.used == 9


def test_a_title_with_commas_is_no_header(visit, tmp_path):
    (path := tmp_path / "titled.csv").write_text("Sales, by region, 2026\n\nx,z,y\n1,2,3\n2,1,5\n3,7,8\n")
    choose_file(visit.page, path)
    expect(visit.page.locator(".names td bdi")).to_have_text(["x", "z", "y"])


def test_a_findings_advice_is_one_click(visit, store, tmp_path):
    page = visit.page
    start(page, write_csv(tmp_path / "bent.csv", {"x": X, "y": (30 * np.sin(X) + X**2 + np.sin(40 * X)).round(3)}))
    click(page, "Fit the most accurate model")
    expect(page.locator("h1")).to_have_text("bent version 2")
    assert store.load("bent").fit.record.recipe.term == ("auto",)
    expect(page.get_by_text("The most accurate model chose 1 curve")).to_be_visible()

    page.goto(page.url.replace("versions/2", "versions/1"))
    page.reload()  # The tab forgets the file.
    click(page, "Fit the most accurate model")
    expect(page.locator("[data-errand]")).to_be_visible()
    page.locator("input[type=file]").set_input_files(tmp_path / "bent.csv")
    expect(page.get_by_label("The most accurate model")).to_be_checked()
    expect(page.get_by_label("Which column")).to_have_value("y")


def test_a_name_in_use_is_told_of_before_training_and_a_model_can_be_deleted(visit, server, store, tmp_path):
    page, notice = visit.page, visit.page.locator("[data-replaces]")
    store.publish("taken", fit_of(LINE, "y"))
    choose_file(page, write_csv(tmp_path / "taken.csv", LINE))
    expect(notice).to_contain_text("“taken” exists, and its version 1 is live")
    page.get_by_label("Which column").select_option("y")
    page.get_by_label("Model name").fill("late")
    expect(notice).to_be_hidden()
    store.publish("late", fit_of(LINE, "y"))
    eventually(lambda: "late" in [each["name"] for each in server.request("GET", "/models").json["models"]])
    click(page, "Train")
    expect(notice).to_contain_text("“late” exists")
    assert not [job for job in Jobs(store).list() if job.model == "late"]

    page.goto(f"{server.url}/#/models/taken/versions")
    click(page, "Delete model")
    page.locator("#confirm").get_by_role("button", name="Cancel").click()
    assert store.state("taken").live == 1
    click(page, "Delete model")
    page.locator("#confirm").get_by_role("button", name="Delete model").click()
    expect(page.locator("h1")).to_have_text("Models")
    assert server.request("GET", "/models/taken").status == 404
