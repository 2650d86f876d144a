"""The console does what its user confirmed, and nothing that an earlier file or an older page left behind."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from playwright.sync_api import expect

import fitline
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_service.console import sign_in_link
from tests.support.browsing import choose_file, click, confirm, drop, open_tab, visiting
from tests.support.building import fit_of, write_csv
from tests.support.serving import TOKEN, serving
from tests.support.workbooks import book_of

pytestmark = pytest.mark.slow

X = np.linspace(1, 9, 200).round(3)
Z = np.random.default_rng(0).normal(size=200).round(3)
LINE = {"x": X, "y": (2 * X + np.sin(40 * X)).round(3)}


def write_workbook(path, **sheets):
    book_of(**sheets).save(path)
    return path


def new_version(page, server, name, path):
    page.goto(f"{server.url}/#/train?name={name}")
    expect(page.locator("h1")).to_have_text(f"Train a new version of {name}")
    drop(page, path)


def test_advice_trains_on_its_own_versions_table_and_keeps_not_yet(visit, server, store, tmp_path):
    page, bent = visit.page, {"x": X, "y": (30 * np.sin(X) + X**2 + Z).round(3)}
    choose_file(page, write_csv(tmp_path / "advised.csv", bent))
    page.get_by_label("Which column").select_option("y")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Make it live").select_option("never")
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("advised version 1")

    new_version(page, server, "advised", write_csv(tmp_path / "other.csv", LINE))
    page.get_by_label("Which column").select_option("y")
    held = []
    page.route("**/jobs/ids/*", lambda route: held.append(route), times=1)  # The upload hangs.
    click(page, "Train")
    expect(page.locator("#stage")).to_have_text("Uploading")
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    with page.expect_event("dialog"):
        page.evaluate("() => setTimeout(() => location.reload())")
    click(page, "Cancel")
    expect(page.locator("[data-outcome]")).to_contain_text("Cancelled")
    assert asked == ["beforeunload"]
    held[0].abort()

    page.goto(f"{server.url}/#/models/advised/versions/1")
    click(page, "Fit the most accurate model")
    expect(page.locator("h1")).to_have_text("advised version 2")
    assert store.load("advised", 2).fit.record.provenance.sources == ("advised.csv",)
    assert store.state("advised").live is None


def test_deleting_a_model_cancels_its_job_and_failures_stay_listed(browser, tmp_path):
    store = Store(tmp_path / "store")
    store.publish("doomed", fit_of(LINE, "y"))
    path, jobs = write_csv(tmp_path / "rows.csv", LINE), Jobs(store)
    for index, state in enumerate(["failed", *["cancelled"] * 4]):
        with path.open("rb") as file:
            job = jobs.submit([(f"{index}.csv", file, None)], None, "doomed")
        jobs.end(job, state, error="It broke." if state == "failed" else None)
    with serving(store) as server, visiting(browser, server.url + "/") as visit:  # With no trainer, jobs wait.
        page = visit.page
        page.goto(sign_in_link(server.url, TOKEN))
        expect(page.locator(".jobs li")).to_have_count(4)
        expect(page.locator(".jobs li").last).to_contain_text("It broke.")
        new_version(page, server, "doomed", path)
        click(page, "Train")
        expect(page.locator("#stage")).to_contain_text("aiting")
        page.goto(f"{server.url}/#/models/doomed/versions")
        confirm(page, "Delete model")
        expect(page.locator(".jobs li", has_text="rows.csv")).to_contain_text("cancelled")
    assert (store.models(), jobs.open_parts()) == ([], {})


def test_an_old_page_neither_rolls_back_nor_deletes_more_than_it_said(visit, server, store):
    page, fit = visit.page, fit_of(LINE, "y")
    for _ in range(3):
        store.publish("stale", fit)
    page.goto(f"{server.url}/#/models/stale/versions")
    expect(page.locator("th.version")).to_have_count(3)
    store.delete("stale", 2)
    confirm(page, "Roll back")
    expect(page.locator("th.version")).to_have_count(2)
    assert store.state("stale").live == 3
    store.publish("stale", fit)
    confirm(page, "Delete model")
    expect(page.locator("th.version")).to_have_count(3)
    expect(page.locator("[data-news]")).to_contain_text("Nothing was changed")
    visit.expect_refusal(409)


def test_a_retraining_asks_for_the_sheet_and_no_header_row_sticks(visit, server, store, tmp_path):
    page, rows = visit.page, [["x", "y"], *np.column_stack([X, LINE["y"]]).tolist()]
    path = write_workbook(tmp_path / "monthly.xlsx", March=[["In", "Out"], *rows])
    fitline.train(path, target="y", sheet="March", header_row=2, store=store.location)
    new_version(page, server, "monthly", path)
    page.get_by_label("The names are in row 3").click()
    expect(page.locator(".names td").first).to_contain_text("1")

    drop(page, write_workbook(path, March=[["In", "Out"], *rows], April=rows[:151]))
    expect(page.get_by_label("Which sheet")).to_be_focused()
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_hidden()
    page.get_by_label("Which sheet").select_option("April")
    expect(page.get_by_label("The names are in row 1")).to_be_checked()
    page.get_by_label("Which column").select_option("y")
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("monthly version 2")
    assert store.load("monthly", 2).fit.record.rows.read == 150


def test_a_changed_or_mended_retraining_is_still_held_and_accepts_as_much(visit, server, store, homes, tmp_path):
    page, columns = visit.page, {name: homes[name] for name in ("area", "city", "price")}
    first = write_csv(tmp_path / "kept.csv", columns | {"age": Z[:150], "area": ["", *homes["area"][1:]]})
    for _ in range(2):
        fitline.train(first, target="price", promote="always", store=store.location)
    store.rollback("kept")
    columns["city"] = [each.replace("Lima", "Rome") for each in homes["city"]]
    spoilt = [*(f"{each}o" for each in range(7)), *homes["area"][7:]]
    tables = {3: columns | {"age": Z[:150], "area": spoilt}, 4: columns | {"age": Z[:150], "rooms": homes["rooms"]}}

    new_version(page, server, "kept", write_csv(tmp_path / "spoilt.csv", tables[3]))
    click(page, "Train")
    expect(page.locator("[data-form-error]")).to_contain_text("set “NA” to 0o and 1o")
    click(page, "Read all 7 as missing")
    expect(page.locator("h1")).to_have_text("kept version 3")

    new_version(page, server, "kept", write_csv(tmp_path / "lacking.csv", columns))
    expect(page.locator("[data-lacking]")).to_contain_text("no “age”")
    drop(page, write_csv(tmp_path / "wider.csv", tables[4]))
    expect(page.get_by_label("Use of rooms")).to_have_value("exclude")
    page.get_by_label("Use of rooms").select_option("use")
    page.get_by_label("Use of age").select_option("leave out")
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("kept version 4")
    for number, last in ((3, "age"), (4, "rooms")):
        area, city, other = store.load("kept", number).fit.model.features
        assert (area.nullable, city.retired, other.name) == (True, ("Lima",), last)
        assert "rolled back" in store.held(store.state("kept"), number)


def test_a_heading_on_two_lines_is_a_target_and_a_decimal_comma_is_read(visit, store, tmp_path):
    page, rows = visit.page, [["floor\narea", "sale\nprice"], *np.column_stack([20 * X, LINE["y"]]).tolist()]
    choose_file(page, write_workbook(tmp_path / "wrapped.xlsx", Homes=rows))
    page.get_by_label("Which column").select_option("sale\nprice")
    click(page, "Train")
    open_tab(page, "Predict")
    assert store.load("wrapped").fit.record.recipe.target == "sale\nprice"
    page.get_by_label("floor").fill("80,5")
    page.keyboard.press("Enter")
    expect(page.locator("[data-curl]")).to_contain_text(":80.5}")
    page.get_by_label("floor").fill("1,200")
    page.keyboard.press("Enter")
    expect(page.locator("[data-feature] .error")).to_contain_text("Type 1200 or 1.200")


def test_events_are_added_up_into_series(visit, store, tmp_path):
    page, random = visit.page, np.random.default_rng(1)
    times = [datetime(2025, 1, 1) + timedelta(minutes=int(each)) for each in np.sort(random.integers(0, 200_000, 3000))]
    columns = {"at": times, "shop": random.choice(["n", "s"], 3000).tolist(), "paid": random.gamma(9, size=3000)}
    choose_file(page, write_csv(tmp_path / "events.csv", columns))
    page.get_by_label("Which column").select_option("paid")
    page.locator("summary", has_text="Forecasting").click()
    page.get_by_label("Sum by").select_option("day")
    expect(page.get_by_label("The most accurate model")).to_be_checked()
    page.get_by_label("Key", exact=True).select_option("shop")
    page.get_by_label("Gaps").select_option("zero")
    expect(page.locator("[data-uses]")).to_be_hidden()
    assert not re.search("--[a-z]", page.locator("main").text_content())
    click(page, "Train")
    expect(page.locator("h1")).to_have_text("events version 1")
    series = store.load("events").fit.record.series
    assert (series.date, series.keys, series.absent_is_zero) == ("at", ("shop",), True)
    assert not re.search("--[a-z]", page.locator("main").inner_text())


def test_each_loss_brings_its_own_options_and_a_yes_or_no_is_a_probability(visit, store, tmp_path):
    page, state = visit.page, np.where(X + 3 * Z > 5, "left", "stayed").tolist()
    columns = {"year": [2000 + at % 2 for at in range(200)], "ref": [at // 2 for at in range(200)], "x": X}
    choose_file(page, write_csv(tmp_path / "churn.csv", columns | {"years": X[::-1], "state": state}))
    page.get_by_label("Which column").select_option("x")
    expect(page.get_by_label("Positive")).to_be_hidden()
    page.get_by_label("Loss").select_option("tweedie")
    page.get_by_label("Tweedie power").fill("1.2")
    page.get_by_label("Exposure").select_option("years")
    page.get_by_label("Loss").select_option("auto")  # Neither applies any more, so neither is sent.
    expect(page.get_by_label("Exposure")).to_be_hidden()
    page.get_by_label("Which column").select_option("state")
    page.get_by_label("Positive").fill("left")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Id", exact=True).select_option("ref")
    page.get_by_label("Another id").select_option("year")
    click(page, "Train")
    open_tab(page, "Predict")
    expect(page.get_by_role("heading", name="The probability that state is left")).to_be_visible()
    expect(page.locator("[data-prediction]")).to_have_text(re.compile(r"^[\d.]+%$"))
    recipe = store.load("churn").fit.record.recipe
    assert (recipe.loss, recipe.id, recipe.exposure, recipe.tweedie_power) == ("logistic", ("ref", "year"), None, None)
