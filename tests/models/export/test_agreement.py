"""Every format gives what `/predict` gives, and refuses what it refuses."""

import unicodedata
from functools import cache

import numpy as np
import pytest

from fitline_models.core.literals.spelling import Spelling
from tests.support.building import version_of
from tests.support.exporting import DATABASES, assert_agrees, engines, homes, one_feature, records

pytestmark = engines(*DATABASES, "onnx", "joblib")

RECIPES = {
    "plain": {},
    "powers": {"degree": 3},
    "interactions": {"degree": 2, "interactions": True},
    "log target": {"degree": 2, "log_target": True},
    "no intercept": {"no_intercept": True, "interactions": True},
}


@cache
def price(recipe):
    return version_of(homes(), "price", test_size=0, **RECIPES[recipe])


def rows_of(values):
    return [{"x": each} for each in values]


@pytest.mark.parametrize("recipe", RECIPES)
def test_models(run, recipe):
    version, rows = price(recipe), records(homes(60, seed=1))
    assert version.fit.model.encoder.categories[1].pooled
    accepted = [{"street": "Never seen"}, {"city": " MÜNCHEN "}, {"city": "n/a"}, {"rooms": 1.5}]
    refused = [{"city": "Paris"}, {"street": None}, {"street": "NA"}, {"rooms": None}, {"sold": None}]
    refused += [{"area": np.inf}, {"area": -np.inf}]
    assert_agrees(run, version, rows + [rows[0] | change for change in accepted + refused], len(refused))


@pytest.mark.parametrize("recipe", [{}, {"degree": 2}, {"log_target": True}])
def test_overflow(run, recipe):
    version = version_of({"x": [1, 2, 3, 4, 5], "y": [10, 21, 30, 44, 50]}, "y", test_size=0, **recipe)
    assert_agrees(run, version, rows_of([2.5, 1e308, -np.inf]), refused=2)


def test_retired_labels_and_nulls(run):
    earlier = version_of(homes(), "price", test_size=0).fit.model.features
    columns = homes() | {"city": ["Oslo", "Rome"] * 100, "street": ["Main 0"] * 50 + ["Main 1"] * 150}
    version = version_of(columns, "price", test_size=0, interactions=True, earlier=earlier)
    assert version.fit.model.encoder.categories[0].retired == ("München",)
    rows = records(homes(30, seed=2))
    assert_agrees(run, version, [*rows, rows[0] | {"street": "New"}, rows[0] | {"city": "New"}], refused=1)


@pytest.mark.parametrize("accepts_unseen", [False, True])
def test_letter_case_spaces_and_accents(run, accepts_unseen):
    labels = ["Москва", "İzmir", "Straße", "ΟΔΟΣ", "São Paulo", "東京", "서울", "None", "a.c", "Đà Nẵng"]
    forms = [str, str.upper, str.lower, str.swapcase, "\t{}\u00a0".format]
    texts = [form(label) for label in labels for form in forms if "\u0307" not in form(label)]
    texts += [unicodedata.normalize("NFD", label) for label in labels if label != "İzmir"] + ["izmir", "strasse"]
    version = one_feature(labels, accepts_unseen=accepts_unseen)
    rows = rows_of([*texts, "abc", "Sao Paulo", "", "#Н/Д"])
    assert_agrees(run, version, rows, refused=2 if accepts_unseen else 4)


@pytest.mark.parametrize(
    ("values", "refused"),
    [([2, 10, -3, 7], 1), ([2.0, 2.5, -3.0, 2.25], 1), (["02", "+2", "2.50", "10.0", "2x", "1", "-2"], 3)],
)
def test_numerals_as_labels(run, values, refused):
    assert_agrees(run, one_feature(["-3", "10", "2", "2.5"]), rows_of(values), refused)


def test_numerals_that_stay_as_written(run):
    version = one_feature(["007", "020", "20"], spelling=Spelling(numerals=("007", "020", "20")))
    assert_agrees(run, version, rows_of(["007", "7", "7.0", "020", "20", "20.0", "8"]), refused=1)


def test_long_ids_are_not_rounded_into_each_other(run):
    version = one_feature(["9007199254740992", "9007199254740995"])
    assert_agrees(run, version, rows_of([2**53, 2**53 + 1, 2**53 + 3]), refused=1)


@pytest.mark.parametrize(("values", "refused"), [([True, False], 0), (["YES", "true", "n", "maybe"], 1)])
def test_yes_and_no(run, values, refused):
    assert_agrees(run, one_feature(["N", "Y"], spelling=Spelling(truth=("N", "Y"))), rows_of(values), refused)


@pytest.mark.parametrize("nullable", [False, True])
def test_a_number_that_stands_for_missing(run, nullable):
    version = one_feature([1.0, 2.0, 4.0], spelling=Spelling(na=("-999",)), nullable=nullable)
    assert_agrees(run, version, rows_of([3.0, -999.0, None]), refused=0 if nullable else 2)


def test_names_and_labels_stay_text(run):
    labels = ["O'Brien", "'); DROP TABLE data; --", 'say "hi"', "a\\", "100%", "(a|b)*", "two\nlines", "?1"]
    rng = np.random.default_rng(0)
    names = ['a"; DROP TABLE data; --', "select", "prediction", "x0", "c0", "total", "source", "constant0", "a.b"]
    columns = {name: rng.normal(size=40).tolist() for name in [*names, "y"]} | {"it's": labels * 5}
    assert_agrees(run, version_of(columns, "y", test_size=0), records(columns), refused=0)


def test_a_category_of_one_level(run):
    assert_agrees(run, one_feature(["only"]), rows_of(["only", "other"]), refused=1)


@cache
def wide():
    rng = np.random.default_rng(0)
    columns = {f"x{at}": rng.normal(size=8).tolist() for at in range(47)}
    return version_of(columns, "x0", test_size=0, interactions=True, l2=1.0), records(columns)


@pytest.mark.slow
def test_more_terms_than_sqlite_can_nest(run):
    version, rows = wide()
    assert version.fit.model.encoder.size > 1000
    assert_agrees(run, version, rows, refused=0)
