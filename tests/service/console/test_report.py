import re
from html import unescape

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.cli import run
from fitline_models.reporting.verdict import verdict
from fitline_models.reporting.wording import isolate, printable
from fitline_service.console.pages import report
from fitline_service.console.rendering import prose
from tests.support.building import fit_of, version_of


def test_every_shape_of_model_has_a_report_that_leads_with_its_verdict(shapes):
    for shape, (columns, options) in shapes.items():
        version = version_of(columns, "price", **options)
        body = report(version).partition("<main>")[2].partition("</main>")[0]
        words = unescape(re.sub("<[^>]*>", "", body))
        assert 0 < words.index(verdict(version.fit)) < words.index("The equation"), shape
        assert not re.search(r"\b(nan|inf|None)\b", words), shape


def test_no_points_leaves_the_rows_out(store, homes, tmp_path, capsys):
    store.publish("price", fit_of({"area": homes["area"], "price": homes["price"]}, "price"))
    command = ["report", "price:1", "--store", store.location, "--output", str(tmp_path / "out.html")]

    def rows_shown():
        html = (tmp_path / "out.html").read_text(encoding="utf-8")
        return sum(f"{price}," in html or f"{price}]" in html for price in homes["price"])

    assert (run(command), rows_shown()) == (0, 150)
    assert "150 training rows" in capsys.readouterr().err
    assert (run([*command, "--no-points"]), rows_shown()) == (0, 0)


def test_a_series_history_is_withheld_with_the_points(shapes):
    columns, options = shapes["series"]
    version = version_of(columns, "price", **options)
    assert all(str(each) in report(version) for each in columns["price"][-2:].tolist())
    shared = report(version, with_points=False)
    assert "The forecast" in shared
    assert not any(str(each) in shared for each in columns["price"].tolist())


def test_an_unknown_model_writes_nothing(store, tmp_path):
    assert run(["report", "price", "--store", store.location, "--output", str(tmp_path / "out.html")]) == 2
    assert not (tmp_path / "out.html").exists()


def test_a_report_does_not_grow_with_the_rows():
    def size(rows):
        x, noise = np.random.default_rng(0).normal(size=(2, rows))
        return len(report(version_of({"x": x, "y": x + noise}, "y")))

    assert size(100_000) < 1.03 * size(1_000)


def test_right_to_left_text_and_options_are_set_apart():
    assert prose(f'"חדר 2" in {isolate("מחיר (₪)")} 3; try --l2') == (
        "&#34;<bdi>חדר 2</bdi>&#34; in <bdi>מחיר (₪)</bdi> 3; try <code>--l2</code>"
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("<>&\"'- a1אב()\u202e\n"))
def test_prose_adds_only_its_own_tags_and_loses_no_text(text):
    bare = re.sub("</?(bdi|code)>", "", prose(text))
    assert not set(bare) & set("<>\"'\u202e")
    assert unescape(bare) == printable(text)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("+ 15 × " + isolate("מס' חדרים/קומה 2"), "+ 15 × <bdi>מס&#39; חדרים/קומה 2</bdi>"),
        ('Skipped "שטח במ"ר".', "Skipped &#34;<bdi>שטח במ&#34;ר</bdi>&#34;."),
        ("Try --loss huber, or --l2 0.5.", "Try <code>--loss huber</code>, or <code>--l2 0.5</code>."),
        ("Use --exclude instead", "Use <code>--exclude</code> instead"),
    ],
)
def test_names_and_options_are_set_apart_whole(text, html):
    assert prose(text) == html


def test_the_level_that_the_others_are_measured_from_is_named(homes):
    columns = {"city": homes["city"], "price": homes["price"]}
    assert re.search(r'Lima</th>\s*<td class="figure">reference<', report(version_of(columns, "price")))
    assert ">reference<" not in report(version_of(columns, "price", no_intercept=True))
