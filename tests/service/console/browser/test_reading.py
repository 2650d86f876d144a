"""Predicting, and reading a version: in other scripts, on a phone and on paper."""

import csv
import re

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect

import fitline
from fitline_service.console.pages import report
from tests.support.browsing import PHONE, check_layout, choose_file, click, open_tab, visiting
from tests.support.building import fit_of, version_of, write_csv
from tests.support.serving import TOKEN

pytestmark = pytest.mark.slow

NOISE = np.random.default_rng(5).normal(size=300)
IS_ONE_PIECE = """(root, name) => [...root.querySelectorAll("bdi")].some((each) => each.textContent.includes(name))"""


def predicted(page, path, remedy=None):
    with page.expect_download() as download:
        page.locator("input[type=file]").set_input_files(path)
        if remedy:
            click(page, remedy)
    download.value.save_as(saved := path.with_name(download.value.suggested_filename))
    return saved


def test_a_file_comes_back_as_it_went_with_its_bad_rows_marked(visit, server, store, homes, tmp_path):
    page = visit.page
    store.publish("preis", fit_of({"Fläche": homes["area"], "Stadt": homes["city"], "Preis": homes["price"]}, "Preis"))
    page.goto(f"{server.url}/#/models/preis/versions/1/predict")
    expect(page.locator("h1")).to_have_text("preis version 1")
    (german := tmp_path / "german.csv").write_text("Fläche;Stadt\n56,5;Rome\nviel;Oslo\n80,25;Lima\n", "cp1252")
    with predicted(page, german).open(encoding="utf-8-sig") as file:
        good, bad, _ = csv.DictReader(file, delimiter=";")
    assert (good["Fläche"], good["error"], bad["prediction"]) == ("56,5", "", "")
    assert re.fullmatch(r"\d+,\d+", good["prediction"])
    assert "viel" in bad["error"]
    expect(page.locator("[data-predict-file] .notice").first).to_contain_text("1 row could not be predicted")

    book = openpyxl.Workbook()
    for sheet, area in ((book.active, 50), (book.create_sheet("April"), 150)):
        sheet.append(["Fläche", "Stadt"])
        sheet.append([area, "Rome"])
    book.save(tmp_path / "two.xlsx")
    saved = predicted(page, tmp_path / "two.xlsx", "Use the sheet “April”")
    visit.expect_refusal(422)
    names, row = openpyxl.load_workbook(saved).active.values
    assert (saved.name, names[:3], row[0]) == ("two-predictions.xlsx", ("Fläche", "Stadt", "prediction"), 150)


def test_the_form_starts_typical_keeps_what_was_typed_and_is_no_traffic(visit, server, store, tmp_path):
    page, temp, rain = visit.page, np.linspace(0, 30, 300).round(1), np.where(np.arange(300) % 10, 0, np.arange(300))
    columns = {"temp": temp, "rain": [f"{each} mm" for each in rain], "hpa": (1013 + temp / 99 + NOISE / 20).round(3)}
    fitline.train(write_csv(tmp_path / "pressure.csv", columns), target="hpa", store=store.location)
    page.goto(f"{server.url}/#/models/pressure/versions/1/predict")
    expect(page.get_by_label("rain (mm)")).to_have_value("0")
    expect(page.locator("[data-interval]")).to_contain_text(re.compile(r"between 1,013\.0\d* and 1,013\.2\d*\.$"))
    typical = page.get_by_label("temp").input_value()
    page.get_by_label("temp").fill("3.25")
    open_tab(page, "Versions")
    open_tab(page, "Predict")
    expect(page.get_by_label("temp")).to_have_value("3.25")
    expect(page.locator("[data-curl]")).to_contain_text("3.25")
    click(page, "Start again")
    expect(page.get_by_label("temp")).to_have_value(typical)
    assert server.request("GET", "/models/pressure/drift", token=TOKEN).json["rows"] == 0


def test_the_form_starts_on_a_row_that_could_exist(visit, server, store):
    page, (down, up) = visit.page, np.random.default_rng(2).lognormal(4, 1, (2, 300)).round()
    columns = {"down": down, "up": up, "total": down + up, "price": 9000 + 9 * down + 5 * up + 50 * NOISE}
    store.publish("floors", fit_of(columns, "price"))
    page.goto(f"{server.url}/#/models/floors/versions/1/predict")
    expect(page.locator("[data-interval]")).to_contain_text(re.compile(r"between (9|10),\d+ and (9|10),\d+"))
    expect(page.locator("[data-warnings]")).to_be_empty()
    down, up, total = (float(page.get_by_label(name, exact=True).input_value()) for name in ("down", "up", "total"))
    assert down + up == total


def test_coefficients_on_different_scales_are_not_subtracted(visit, server, store, homes):
    for options in ({}, {"loss": "huber"}, {"loss": "gamma"}):
        store.publish("scaled", fit_of({"area": homes["area"], "price": homes["price"]}, "price", **options))
    change = visit.page.locator("[aria-label=Coefficients] tbody td:last-child")
    visit.page.goto(f"{server.url}/#/models/scaled/compare/1/2")
    expect(change).to_have_text([re.compile(r"\d")] * 2)
    visit.page.goto(f"{server.url}/#/models/scaled/compare/1/3")
    expect(change).to_have_text(["–"] * 2)
    expect(visit.page.locator(".notice.warn")).to_contain_text("the logarithm of price")


def test_each_name_is_isolated_whole(visit, server, store, homes):
    area, rooms, city, price = 'שטח במ"ר', "מס' חדרים", "עיר/יישוב", 'מחיר בש"ח'
    columns = {area: homes["area"], rooms: homes["rooms"], city: homes["city"], price: homes["price"]}
    store.publish("hebrew", fit_of(columns, price))
    visit.page.goto(f"{server.url}/#/models/hebrew")
    places = {".verdict": [price], ".equation": columns, "[aria-label=Coefficients]": [area, rooms, city]}
    for place, names in places.items():
        assert all(visit.page.locator(place).evaluate(IS_ONE_PIECE, name) for name in names), place


def test_levels_that_start_alike_are_whole_bars_in_order_of_effect(browser, tmp_path):
    speed = np.arange(300) % 9
    cpus = [f"Intel Core i{3 + each % 3 * 2} {7200 + 100 * each}U 2.{each}GHz" for each in speed]
    columns = {"cpu": cpus, "ram": NOISE, "kg": NOISE[::-1], "price": 99 * (speed * 4 % 9) + NOISE + np.sin(NOISE * 99)}
    by_effect = [cpus[each] for each in np.argsort(-(np.arange(9) * 4 % 9))]
    for name, chosen in (("all", columns), ("alone", ("cpu", "price"))):
        version = version_of({each: columns[each] for each in chosen}, "price")
        (tmp_path / f"{name}.html").write_text(report(version), encoding="utf-8")
    with visiting(browser, tmp_path.as_uri(), viewport=PHONE) as visit:
        visit.page.goto((tmp_path / "all.html").as_uri())
        expect(visit.page.locator(".bars th")).to_have_text(by_effect)
        check_layout(visit.page)
        visit.page.goto((tmp_path / "alone.html").as_uri())
        ticks = visit.page.evaluate("() => Chart.getChart(document.querySelector('canvas')).scales.y.ticks")
        assert [re.sub("[\u2068\u2069]", "", " ".join(tick["label"])) for tick in ticks] == by_effect


def test_a_report_prints_in_light_colours_with_each_picture_in_its_place(browser, homes, tmp_path):
    (file := tmp_path / "report.html").write_text(report(version_of(homes, "price")), encoding="utf-8")
    with visiting(browser, file.as_uri(), color_scheme="dark") as visit:
        page = visit.page
        page.goto(file.as_uri())
        on_screen = page.evaluate("() => Chart.defaults.color")
        page.evaluate(
            """() => addEventListener("beforeprint", () => (window.printed = {
                ink: Chart.defaults.color,
                widths: [...document.querySelectorAll(".plot")].map((p) => [p.firstChild.offsetWidth, p.offsetWidth]),
            }))"""
        )
        assert page.pdf().startswith(b"%PDF")
        printed = page.evaluate("() => printed")
        assert page.evaluate("() => Chart.defaults.color") == on_screen != printed["ink"]
        page.emulate_media(media="print")
        assert printed["ink"] == page.evaluate("() => getComputedStyle(document.body).getPropertyValue('--muted')")
        assert all(0 <= room - width <= 1 and room < 700 for width, room in printed["widths"])


def test_a_report_of_curves_and_pairs_prints_on_a_few_pages_with_a_key_to_its_heat_map(browser, tmp_path):
    east, north, age, noise = np.random.default_rng(0).uniform(0, 10, (4, 6_000))
    columns = {"east": east, "north": north, "age": age, "price": 20 * np.sin(east) * np.sin(north) + age + noise}
    version = version_of(columns, "price", term=("auto",))
    (file := tmp_path / "report.html").write_text(report(version), encoding="utf-8")
    with visiting(browser, file.as_uri()) as visit:
        visit.page.goto(file.as_uri())
        expect(visit.page.locator("figure .key").first).to_have_text(re.compile(r"^-?[\d.]+-?[\d.]+$"))
        assert len(version.fit.record.coefficients) > 100
        assert 1 < len(re.findall(rb"/Type /Page\b", visit.page.pdf())) < 7


def test_large_text_on_a_phone_does_not_scroll_sideways(visit, server, store, homes, tmp_path):
    page = visit.page
    for _ in range(2):
        store.publish("a-model-with-a-long-name", fit_of(homes, "price"))
    store.publish("dear", fit_of({"area": homes["area"], "price": 1e6 * homes["price"]}, "price"))
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Train", exact=True).click()
    page.get_by_role("link", name="Models").click()
    expect(page.locator(".models li", has_text="dear")).to_be_visible()
    check_layout(page)
    page.goto(f"{server.url}/#/models/a-model-with-a-long-name/compare/1/2")
    page.evaluate("() => (document.documentElement.style.fontSize = '200%')")
    expect(page.locator("body")).to_have_css("font-size", "30px")
    for tab in ("Fit", "Predict", "Drift", "Accuracy", "Versions"):
        open_tab(page, tab)
        check_layout(page)
    page.get_by_role("link", name="Models").click()
    expect(page.locator("h1")).to_have_text("Models")
    check_layout(page)
    choose_file(page, write_csv(tmp_path / "homes.csv", homes))
    for summary in ("Choose among", "Options"):
        page.locator("summary", has_text=summary).click()
    check_layout(page)
