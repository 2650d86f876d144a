"""Which columns become features, and the labels of the categories."""

import pytest

from fitline_models.errors import InputError
from fitline_trainer.intake import spread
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
        ("price index", [100, 104, 109, 111, 120, 131]), ("id", [1, 2, 3, 4, 5, 5]), ("index", X),
    ],
)  # fmt: skip
def test_other_numbers_are_kept(header, cells):
    assert take(table_of(**{header: cells}, x=X)).names == [header, "x"]


@pytest.mark.usefixtures("small_pieces")
def test_a_repeat_in_another_piece_is_noticed():
    assert take(table_of(id=[*range(600), 0], x=range(601))).names == ["id", "x"]
    assert take(table_of(id=range(601), x=range(601))).names == ["x"]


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


@pytest.mark.parametrize(("levels", "rows", "kept"), [(50, 50, True), (51, 101, False), (51, 102, True)])
def test_free_text(levels, rows, kept):
    source = table_of(x=range(rows), text=[f"note {row % levels}" for row in range(rows)])
    assert ("text" in take(source).names) == kept


def test_labels_past_the_limit(monkeypatch):
    monkeypatch.setattr(spread, "MAX_LABELS", 3)
    source = table_of(x=range(10), text=list("abcde") * 2)
    assert take(source).names == ["x"]
    with pytest.raises(InputError, match="different values"):
        take(source, feature=("text",))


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
    cells = ["None", "NA", "EU", "", "N/A"]
    assert take(table_of(x=cells))["x"] == ["None", "NA", "EU", None, None]
    assert take(table_of(x=cells), na=("NA", "none"), keep=("n/a",))["x"] == [None, None, "EU", None, "N/A"]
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
