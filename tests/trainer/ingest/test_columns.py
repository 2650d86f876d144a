"""Which columns become features, and the labels of the categories."""

import io

import pandas as pd
import pytest

from fitline_models.core.errors import InputError, Remedy
from fitline_models.io.sources.source import Upload
from fitline_trainer.ingest import vocabulary
from tests.support.building import fit_of
from tests.support.intaking import table_of, take

X = [3.5, 1.5, 4.5, 1.25, 5.5, 9.5]


@pytest.mark.parametrize("header", ["", "id", "PID", "Index", "No.", "Order", "row_number", "CustomerID", "Unnamed: 0"])
def test_an_identifier_is_skipped(header):
    taken = take(table_of(**{header: [7, 3, 90, 4, 5, 6]}, x=X))
    assert taken.names == ["x"]
    assert "identifier" in taken.finding("column_skipped")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("t", range(1, 7)), ("year", range(2001, 2007)), ("paid", range(6)), ("no of rooms", range(6)),
        ("price index", [100, 104, 109, 111, 120, 131]), ("week_id", [1, 1, 2, 2, 3, 3]), ("order", [1, 2] * 3),
        ("floor no", [1, 2] * 3), ("id", [1.5, 2.5] * 3), ("index", X),
    ],
)  # fmt: skip
def test_other_numbers_are_kept(header, cells):
    assert take(table_of(**{header: cells}, x=X)).names == [header, "x"]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("header", ["customer_id", "CustomerID", "customer number", "Store", "userid", "id"])
@pytest.mark.parametrize("spell", [int, "c{}".format, lambda number: 2**60 + number])
def test_ids_that_recur_are_levels_and_others_are_skipped(header, spell):
    ids = [spell(number) for number in (*range(300), *range(150))]
    assert take(table_of(**{header: ids}, x=range(450)))[header] == list(map(str, ids))
    assert take(table_of(**{header: ids[:305]}, x=range(305))).names == ["x"]


@pytest.mark.parametrize(
    ("header", "options", "named"),
    [("customer_id", {}, False), ("customer_id", {"categorical": ("Customer_ID",)}, True), ("store_id", {}, True)],
)
def test_a_plain_line_names_no_coefficient_after_one_of_many_ids(header, options, named):
    fit = fit_of({header: [f"c{row % 120}" for row in range(1_200)], "y": range(1_200)}, "y", **options)
    assert (f"{header}=c7" in fit.record.coefficients) == named


def test_more_levels_than_are_sampled_are_all_kept():
    levels = 3 * vocabulary.SAMPLED_VALUES
    ids = [f"c{row % levels}" for row in range(2 * levels)]
    taken = take(table_of(customer=ids, note=[f"n{row}" for row in range(2 * levels)]), cluster="note")
    assert (taken.names, taken["customer"]) == (["customer"], ids)
    assert len({key for block in taken.blocks for key in block.clusters.tolist()}) == 2 * levels


@pytest.mark.usefixtures("small_pieces")
def test_a_few_recurring_codes_are_a_category():
    grades = ["1", "2", "3"] * 200 + ["K"] * 5
    assert take(table_of(grade=grades))["grade"] == grades
    assert take(table_of(grade=grades, x=range(605)), exclude=("grade",)).keys == (
        take(table_of(grade=grades, x=range(605))).keys
    )
    for cells in (grades[:601], [*range(600), "K", "K"], [*grades[:600], "inf", "inf"]):
        with pytest.raises(InputError, match="line 602"):
            take(table_of(grade=cells))


def test_constant_and_empty_columns_are_skipped_unless_named():
    source = table_of(x=X, seven=[7] * 6, city=["Oslo", "oslo "] * 3, blank=["NA"] * 6, id=range(6))
    assert take(source).names == ["x"]
    assert take(source, no_intercept=True).names == ["x", "seven"]
    assert take(source, feature=("ID", "seven", "city")).names == ["seven", "city", "id"]
    with pytest.raises(InputError, match='"blank" cannot be a feature: it holds no values'):
        take(source, feature=("blank",))


def test_the_only_feature_is_kept():
    assert take(table_of(id=range(6))).names == ["id"]
    assert take(table_of(x=[7] * 6)).names == ["x"]
    assert take(table_of(x=[1], city=["Oslo"])).names == ["x", "city"]


@pytest.mark.parametrize(
    ("levels", "rows", "why"),
    [
        (2, 2, None), (3, 3, "identifier"), (20, 20, "identifier"), (17, 20, "identifier"), (10, 20, None),
        (90, 100, "free text"), (51, 101, None), (31, 124, None),
    ],
)  # fmt: skip
def test_text_that_hardly_repeats(levels, rows, why):
    taken = take(table_of(x=range(rows), text=[f"note {row % levels}" for row in range(rows)]))
    assert ("text" in taken.names) == (why is None)
    assert (why or "") in taken.finding("column_skipped")


def test_names_and_salaries_give_no_model_unless_asked():
    source = table_of(name=[f"Person {letter}" for letter in "ABCDEFGHIJKLMNOPQRST"])
    with pytest.raises(InputError, match='"name" holds an identifier') as caught:
        take(source)
    assert caught.value.remedies == (Remedy("feature", "name"),)
    assert take(source, feature=("name",)).names == take(source, categorical=("name",)).names == ["name"]


@pytest.mark.parametrize("options", [{"term": ("log(id)",)}, {"increasing": ("ID",)}, {"decreasing": ("id",)}])
def test_a_column_that_an_option_names_is_kept(options):
    assert take(table_of(id=range(1, 7), x=X), **options).names == ["id", "x"]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("blank", ["", "NA"])
def test_codes_with_leading_zeros_are_categories_wherever_the_zero_is(blank):
    cells = ["60614", "94110", blank] * 200 + ["02116"] * 5
    for each in (cells, cells[::-1]):
        taken = take(table_of(zip=each, x=range(605)))
        assert (taken.feature("zip").kind, taken["zip"].count("02116")) == ("category", 5)
        assert taken.feature("zip").spelling.label(2116) == "02116"


@pytest.mark.parametrize(
    "cells", [["0", "10", "20"], ["07", "8", "12", "130"], ["01.5", "02.5", "03"], ["0.5", "1", "2"]]
)
def test_other_zeros_make_no_code(cells):
    assert take(table_of(x=cells))["x"] == list(map(float, cells))


@pytest.mark.parametrize("options", [{"term": ("curve(hour)",)}, {"term": ("hour^2",)}, {"increasing": ("hour",)}])
def test_a_code_is_a_number_if_an_option_says_so(options):
    source = table_of(hour=["07", "08", "15"] * 2)
    assert take(source, **options)["hour"] == [7, 8, 15] * 2
    assert take(source, **options).keys == take(source).keys


def test_a_code_is_found_among_many_columns_of_whole_numbers():
    taken = take(table_of(**{f"n{at}": [1, 2, 3, 0] for at in range(150)}, zip=["60614", "02116"] * 2))
    assert [each.name for each in taken.dataset.features if each.kind == "category"] == ["zip"]


def test_a_frame_is_believed_about_its_categories_and_its_index():
    frame = pd.DataFrame({"store": pd.Categorical([3, 1, 3, 1, 2, 2]), "x": X, "y": range(6)})
    written = io.BytesIO()
    pd.concat([frame, frame]).to_parquet(written)
    for source in (frame, Upload("t.parquet", written.getvalue())):
        taken = take(source)
        assert [(each.name, each.kind) for each in taken.dataset.features] == [("store", "category"), ("x", "number")]


def test_retraining_reports_a_constant_once_it_varies():
    earlier = fit_of({"x": X, "y": X}, target="y").model.encoder.features
    assert take(table_of(x=X, tax=[7] * 6, id=range(6)), earlier=earlier).dataset.findings == ()
    taken = take(table_of(x=X, tax=[7] * 5 + [9], id=range(6)), earlier=earlier)
    assert taken.dataset.unused == ("tax",)
    assert '"tax"' in taken.finding("column_skipped")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "prise"}, 'Did you mean "price"'),
        ({"exclude": ("nothing",)}, "for --exclude"),
        ({"feature": ("y",)}, "both --target and --feature"),
        ({"feature": ("x",), "exclude": ("x",)}, "both --exclude and --feature"),
        ({"exclude": ("x", "price")}, "no column left"),
        ({"feature": ("x",), "categorical": ("price",)}, "not a --feature"),
    ],
)
def test_wrong_names(options, message):
    with pytest.raises(InputError, match=message):
        take(table_of(x=X, price=X), **options)


def test_one_label_for_each_folded_spelling_whatever_the_order():
    cells = ["ZÜRICH", "Zu\u0308rich ", "Zürich", "Zürich", "", "bern", "?"]
    for each in (cells, cells[::-1]):
        assert take(table_of(city=each)).blocks[0].rows.labels[0].values == ("bern", "Zürich", None)


def test_none_and_na_can_be_labels():
    cells = ["None", "NA", "EU", "", "N/A"] * 2
    assert take(table_of(x=cells))["x"] == ["None", "NA", "EU", None, None] * 2
    assert take(table_of(x=cells), na=("NA", "none"), keep=("n/a",))["x"] == [None, None, "EU", None, "N/A"] * 2
    assert take(table_of(x=["yes", "no", "NA"]))["x"] == ["yes", "no", None]


def test_numerals_keep_their_spelling_and_match_by_value():
    taken = take(table_of(x=["020", "2.0", "2", "1.10", "1.1"]), categorical=("x",))
    assert taken["x"] == ["020", "2", "2", "1.10", "1.1"]
    assert list(map(taken.feature("x").spelling.label, (20, 2, 1.1))) == ["020", "2", "1.1"]


@pytest.mark.parametrize("pair", [("no", "yes"), ("N", "Y"), ("FALSE", "TRUE"), ("FALSCH", "WAHR")])
def test_yes_and_no_accept_booleans(pair):
    spelling = take(table_of(x=pair)).feature("x").spelling
    assert (spelling.label(False), spelling.label(True)) == pair


def test_retraining_keeps_the_live_features():
    columns = {"id": [1.0, 1, 2, 3], "Code": ["a", "b", "a", "b"], "y": [1.0, 2, 3, 5]}
    earlier = fit_of(columns, target="y").model.encoder.features
    taken = take(table_of(code=[7, 7, "A"], extra=X[:3], ID=[1, 2, 3]), earlier=earlier)
    assert (taken.names, taken["Code"]) == (["id", "Code"], ["7", "7", "a"])
    assert [each.columns for each in taken.dataset.findings] == [("extra",)]
    with pytest.raises(InputError, match='no column "Code"'):
        take(table_of(id=[1, 2]), earlier=earlier)


def test_names_are_never_patterns():
    taken = take(table_of(**{"*": ["1,5", "2,5"], "^a$": ["b", "c"]}))
    assert (taken["*"], taken["^a$"]) == ([1.5, 2.5], ["b", "c"])


def test_a_few_dozen_customers_with_few_rows_each_are_not_pooled_into_one():
    rows = range(160)
    fit = fit_of(
        {"customer": [f"c{row % 40}" for row in rows], "y": [row % 40 + row / 160 for row in rows]}, target="y"
    )
    assert fit.record.metrics.train.r2 > 0.99
