"""The whole path in Chromium, from a file to predictions."""

import codecs
import csv
import json
import os
import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

import fitline
from fitline.cli import run
from fitline_models.model.recipe import Recipe
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_models.reporting.wording import number
from fitline_service.console import sign_in_link
from fitline_service.console.pages import report
from tests.support.browsing import PHONE, check_layout, choose_file, click, open_tab, visiting
from tests.support.building import fit_of, version_of, write_csv
from tests.support.programs import require
from tests.support.serving import TOKEN, serving

pytestmark = pytest.mark.slow

READ_TOKEN = "a-read-token-for-the-tests"
DRAGGED = """() => {
    const dragged = new DataTransfer();
    dragged.items.add(new File(["x,y\\n1,2\\n3,5\\n"], "small.csv"));
    return dragged;
}"""


def run_curl(page, **variables):
    require("curl")
    command = page.locator("[data-curl]").text_content()
    environment = {**os.environ, "no_proxy": "127.0.0.1", **variables}
    return json.loads(subprocess.run(["sh", "-c", command], env=environment, capture_output=True, check=True).stdout)


def test_from_a_file_to_predictions(visit, server, awkward, tmp_path):
    page, (area, city, *_, target) = visit.page, awkward
    assert TOKEN not in page.url
    choose_file(page, write_csv(tmp_path / "דירות <i>.csv", awkward))
    expect(page.locator("[data-column] th")).to_have_text(list(awkward))
    expect(page.locator("[data-file-name]")).to_have_text("דירות <i>.csv")
    expect(page.get_by_label("Degree")).to_be_hidden()
    click(page, "Train")
    expect(page.locator("[data-field=target] .error")).to_have_text("Choose the column to predict.")

    page.get_by_label("Which column").select_option(target)
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Degree").fill("99")
    click(page, "Train")
    expect(page.locator("[data-field=degree] .error")).to_contain_text("20")
    expect(page.get_by_label("Degree")).to_be_focused()
    visit.expect_refusal(422)
    page.get_by_label("Degree").fill("")
    page.get_by_label("Model name").fill("flats")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text(target)
    expect(page.locator("[aria-label=Effects] tbody th").first).to_have_text(area)
    assert page.locator("main img, main b, main i").count() == 0
    check_layout(page)

    open_tab(page, "Predict")
    page.get_by_label(city).select_option(label="it's `id` $HOME")
    page.get_by_label(area).fill("100.5")
    expect(page.locator("[data-curl]")).to_contain_text("$HOME")
    page.keyboard.press("Enter")
    expect(page.locator("[data-curl]")).to_contain_text("100.5")
    answer = run_curl(page)
    assert answer["predictions"] == pytest.approx([30 * 100.5], rel=0.1)
    expect(page.locator("[data-prediction]")).to_have_text(number(answer["predictions"][0]))
    expect(page.locator("[data-interval]")).to_contain_text(f"{number(answer['lower'][0])} and")
    assert set(page.locator(".answer tbody th").all_text_contents()) > set(answer["contributions"][0])
    page.get_by_label(area).fill("")
    page.keyboard.press("Enter")
    expect(page.locator("[data-feature] .error")).to_have_count(1)

    page.get_by_label("Add a 95% interval").check()
    with page.expect_download() as download:
        page.locator("input[type=file]").set_input_files(tmp_path / "דירות <i>.csv")
    assert download.value.path().read_bytes().startswith(codecs.BOM_UTF8)  # Or Excel garbles it.
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 240
    assert all(float(row["lower"]) < float(row["prediction"]) < float(row["upper"]) for row in rows)
    assert TOKEN not in server.log()


def test_a_large_file_and_a_bad_cell(visit, tmp_path):
    page, x = visit.page, np.random.default_rng(0).normal(size=80_000)
    cells = [*x[:70_000].tolist(), "8o", *x[70_001:].tolist()]
    choose_file(page, write_csv(tmp_path / "big.csv", {"x": cells, "y": 2 * x}))
    page.get_by_label("Which column").select_option("y")
    click(page, "Train")
    expect(page.locator("[data-form-error]")).to_contain_text(re.compile("line 70,?002"))

    click(page, "Read “8o” as missing")
    expect(page.locator(".tiles")).to_contain_text("80,000")


def test_a_file_that_is_mended_after_its_error_must_be_chosen_again(visit, tmp_path):
    page, path = visit.page, write_csv(tmp_path / "mended.csv", {"x": [], "y": []})
    choose_file(page, path)
    page.get_by_label("Which column").select_option("y")
    click(page, "Train")
    expect(page.locator("[data-form-error]")).to_contain_text("no usable rows")

    write_csv(path, {"x": [1.5, 2, 4], "y": [2, 5, 7]})
    os.utime(path, (0, path.stat().st_mtime + 60))
    click(page, "Train")
    expect(page.locator("[data-field=file] .error")).to_contain_text("changed or moved")
    page.locator("input[type=file]").set_input_files(path)
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("mended version 1")


def test_two_of_eighty_columns_are_chosen_by_keyboard(visit, store, shapes, tmp_path):
    page = visit.page
    choose_file(page, write_csv(tmp_path / "narrowed.csv", shapes["wide"][0]))
    expect(page.get_by_label("Which column")).to_be_focused()
    leave_all_out, into_the_list, use = ["Tab", "Enter", "Tab", "Enter"], ["Tab"] * 4, ["Home"]
    back_to_skip, skip_and_train = ["Shift+Tab"] * 3, ["Enter", "Tab", "Tab", "Tab", "Enter"]
    for key in ["End", *leave_all_out, *into_the_list, *use, "Tab", *use, *back_to_skip, *skip_and_train]:
        page.keyboard.press(key)
    expect(page.locator(".verdict")).to_be_visible()
    assert list(store.load("narrowed").fit.record.coefficients) == ["x0", "x1"]


def test_a_long_form_leads_with_the_strongest_features(visit, server, store, shapes):
    page, (columns, _) = visit.page, shapes["wide"]
    store.publish("wide", fit_of({**columns, "price": columns["price"] + 9 * columns["x70"]}, "price"))
    page.goto(f"{server.url}/#/models/wide/versions/1/predict")
    expect(page.locator("[data-feature]:visible")).to_have_count(12)
    expect(page.locator("[data-feature] label").first).to_have_text("x70")
    expect(page.locator("[data-curl]")).to_contain_text("x79")
    assert len(run_curl(page)["contributions"][0]) == 80


def test_a_new_version_starts_from_the_live_options(visit, server, store, homes, tmp_path):
    page, options = visit.page, {"exclude": ("sold",), "categorical": ("rooms",), "loss": "huber", "log_target": True}
    fitline.train(write_csv(tmp_path / "tuned.csv", homes), "price", store=store.location, **options)
    page.goto(f"{server.url}/#/train?name=tuned")
    expect(page.locator("h1")).to_have_text("Train a new version of tuned")
    page.locator("input[type=file]").set_input_files(write_csv(tmp_path / "new.csv", homes))
    page.get_by_label("Degree").fill("2")
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("tuned version 2")
    options |= {"feature": ("area", "rooms", "city"), "categorical": ("rooms", "city"), "exclude": ()}
    assert store.load("tuned", 2).fit.record.recipe == Recipe(target="price", degree=2, **options)


def test_an_old_link_says_that_it_did_not_sign_in(visit, server):
    visit.page.goto(sign_in_link(server.url, "an-old-token"))
    expect(visit.page.get_by_role("dialog", name="Sign in")).to_contain_text("That link")


def test_the_api_explorer_needs_no_other_host(visit):
    page = visit.page
    page.get_by_role("link", name="API").click()
    operation = page.locator(".opblock-get", has=page.locator('[data-path="/models"]'))
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    page.get_by_role("link", name="Back to the console").click()
    expect(page.locator("#role")).to_have_text("Admin")


def test_holding_comparing_promoting_and_rolling_back(visit, server, store, homes, tmp_path):
    page, shuffled = visit.page, {**homes, "price": homes["price"][::-1]}
    run(["train", str(write_csv(tmp_path / "homes.csv", homes)), "--target", "price", "--store", store.location])
    page.goto(f"{server.url}/#/models/homes")
    page.get_by_role("link", name="Train a new version").click()
    expect(page.get_by_text("start as those of version 1")).to_be_visible()
    page.locator("input[type=file]").set_input_files(write_csv(tmp_path / "shuffled.csv", shuffled))
    click(page, "Train")
    expect(page.locator("main > .notice.warn")).to_contain_text("held back, and version 1 is live")

    open_tab(page, "Versions")
    reason = store.held(store.state("homes"), 2)
    expect(page.locator("th.version small")).to_have_text(reason)
    click(page, "Compare")
    expect(page.locator(".notice.warn")).to_contain_text(reason)
    click(page, "Promote")
    expect(page.locator("#confirm")).to_contain_text(reason)
    page.keyboard.press("Escape")
    expect(page.locator("[aria-label=Scores] tbody tr").first).to_contain_text(re.compile(r"R²\s+0\.9"))
    open_tab(page, "Versions")
    for action, live in (("Promote", 2), ("Roll back", 1)):
        expect(page.locator("[aria-label=History]")).to_be_visible()
        click(page, action)
        page.locator("#confirm").get_by_role("button", name=action).click()
        expect(page.locator("th.version:has(.good) a")).to_have_text(f"Version {live}")
        assert store.state("homes").live == live
    expect(page.locator("[aria-label=History] tbody tr").first).to_contain_text("Rolled back to version 1")

    click(page, "Delete")
    expect(page.locator("#confirm")).to_be_visible()
    page.keyboard.press("Escape")
    assert store.state("homes").versions == (1, 2)
    click(page, "Delete")
    page.locator("#confirm").get_by_role("button", name="Delete").click()
    expect(page.locator("th.version")).to_have_count(1)

    page.set_viewport_size(PHONE)
    for tab in ("Fit", "Predict", "Drift", "Accuracy", "Versions"):
        open_tab(page, tab)
        check_layout(page)


def test_drift_names_the_feature_that_moved(visit, server, store, homes):
    page, columns = visit.page, {name: homes[name] for name in ("area", "rooms", "price")}
    store.publish("moving", fit_of(columns, "price"))
    page.goto(f"{server.url}/#/models/moving/versions/1/drift")
    expect(page.locator("[data-standing]")).to_have_text("too few rows")
    rows = np.column_stack([homes["area"] + 100, homes["rooms"]]).tolist() * 7
    body = {"model": "moving", "columns": ["area", "rooms"], "rows": rows}
    assert server.request("POST", "/predict", json=body).status == 200
    expect(page.locator("[data-standing]")).to_have_text("drifted")
    expect(page.get_by_role("row", name="area")).to_contain_text("drifted")
    expect(page.get_by_role("row", name="area")).to_contain_text(re.compile(r"↑ \d+% of rows are above \d+"))
    expect(page.get_by_role("row", name="rooms")).to_contain_text("steady")
    page.get_by_role("link", name="Models").click()
    expect(page.locator(".models li", has_text="moving").locator(".bad")).to_have_text("drifted")
    assert server.request("POST", "/predict", json=body | {"rows": [["big", 1]] * 1000}).status == 422
    page.go_back()
    expect(page.locator("[data-standing]")).to_have_text("refusing rows")


def test_a_closed_server_takes_a_pasted_token(browser, tmp_path, homes):
    store = Store(tmp_path)
    store.publish("price", fit_of({"area": homes["area"], "price": homes["price"]}, "price", loss="huber", test_size=0))
    with serving(store, env={"FITLINE_READ_TOKEN": READ_TOKEN}) as server, visiting(browser, server.url + "/") as visit:
        page = visit.page

        def paste(token):
            expect(page.get_by_label("Token", exact=True)).to_be_visible()
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")

        page.goto(f"{server.url}/#/models/price")
        click(page, "Sign in")
        paste("wrong")
        expect(page.locator("#sign-in .error")).to_have_text("That is not this server's token.")
        paste(READ_TOKEN)
        expect(page.locator(".verdict")).to_be_visible()
        expect(page.get_by_role("heading", name="Residuals")).to_have_count(0)

        open_tab(page, "Predict")
        expect(page.locator("[data-interval]")).to_contain_text("held-out rows, and it has none")
        visit.expect_refusal(422)
        assert len(run_curl(page, FITLINE_TOKEN=READ_TOKEN)["predictions"]) == 1
        assert READ_TOKEN not in page.content()

        open_tab(page, "Fit")
        click(page, "Sign in with the admin token")
        paste(TOKEN)
        expect(page.get_by_role("heading", name="Residuals")).to_be_visible()
        with page.expect_download() as download:
            click(page, "Download report")
        assert download.value.path().read_text(encoding="utf-8") == report(store.load("price"))
        assert page.context.cookies() == []

        # This server has no trainer, so a dropped file's job waits until it is cancelled.
        page.get_by_role("link", name="Train", exact=True).click()
        page.locator("[data-train] .drop").dispatch_event("drop", {"dataTransfer": page.evaluate_handle(DRAGGED)})
        page.get_by_label("Which column").select_option("y")
        click(page, "Train")
        expect(page.locator("#stage")).to_contain_text(re.compile("waiting", re.IGNORECASE))
        click(page, "Cancel")
        expect(page.locator(".working")).to_be_hidden()
        expect(page.get_by_role("button", name="Train", exact=True)).to_be_focused()
        assert [job.state for job in Jobs(store).list()] == ["cancelled"]

        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in to Fitline")


def test_reports_and_sweeps_draw_from_one_file(browser, shapes, awkward, tmp_path):
    versions = [version_of(columns, "price", **options) for columns, options in shapes.values()]
    *features, target = awkward
    for names in (features, features[:2], features[2:4]):
        versions.append(version_of({name: awkward[name] for name in (*names, target)}, target))
    for index, version in enumerate(versions):
        (tmp_path / f"{index}.html").write_text(report(version), encoding="utf-8")
    data = write_csv(tmp_path / "data.csv", awkward)
    for option, values in (("--learning-rate", "0.0001,0.01,1"), ("--degree", "1,2,3,14")):
        output = tmp_path / f"sweep{option}.html"
        assert run(["sweep", str(data), "--target", target, option, values, "--output", str(output)]) == 0

    with visiting(browser, tmp_path.as_uri(), viewport=PHONE, color_scheme="dark") as visit:
        for file in sorted(tmp_path.glob("*.html")):
            visit.page.goto(file.as_uri())
            assert visit.page.locator("canvas").count() >= 2, file.name
            assert visit.page.locator("main img, main b").count() == 0, file.name
            check_layout(visit.page)


def test_the_replay_works_by_keyboard(browser, shapes, tmp_path):
    columns, options = shapes["textbook"]
    version = version_of(columns, "price", **options)
    (file := tmp_path / "report.html").write_text(report(version), encoding="utf-8")
    with visiting(browser, file.as_uri()) as visit:
        page, step = visit.page, version.fit.history[1]
        page.goto(file.as_uri())
        page.get_by_label("Step of the descent").focus()
        page.keyboard.press("Home")
        page.keyboard.press("ArrowRight")
        expect(page.locator("output")).to_contain_text(f"Epoch {step.epoch}:")
        line = page.evaluate(
            "() => Chart.getChart(document.querySelector('[data-replay] canvas')).data.datasets[0].data"
        )
        assert [end["y"] for end in line] == pytest.approx([step.bias + step.weights[0] * end["x"] for end in line])
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
        expect(page.locator("output")).not_to_contain_text(f"Epoch {step.epoch}:")
