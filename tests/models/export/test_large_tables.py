"""Tables of thousands of levels are looked up, and give what `/predict` gives."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fitline_models.export.sql import to_sql
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.numeric import Power
from fitline_models.model.terms.term import Term
from tests.support.building import version_of
from tests.support.exporting import DATABASES, assert_agrees, engines, in_onnx

LABELS = (*(f"C{at}" for at in range(1_500)), *map(str, range(1_500)), "München", "o'Neil")


@cache
def version(accepts_unseen=True):
    rng = np.random.default_rng(0)
    small = version_of({"x": rng.random(30), "customer": list("abc") * 10, "y": rng.random(30)}, "y", test_size=0)
    x, customer = small.fit.model.features
    shares = (1 / len(LABELS),) * len(LABELS)
    customer = replace(customer, levels=LABELS, shares=shares, accepts_unseen=accepts_unseen, many_levels=True)
    random = [Term.of(Levels(1)), Term.of(Power(0), Levels(1)), Term.of(Curve(0, (0.2, 0.5, 0.7), "hats"), Levels(1))]
    encoder = Encoder((x, customer), (Term.of(Power(0)), *random), random_terms=3)
    coefficients = rng.normal(size=encoder.size) * (rng.random(encoder.size) < 0.8)
    return replace(small, fit=replace(small.fit, model=Model(encoder, 0.5, coefficients), support=None))


def rows(*labels):
    return [{"x": x, "customer": label} for label in labels for x in (0.1, 0.3, 0.7, 0.9)]


@engines(*DATABASES, "duckdb_by_default", "onnx", "joblib")
def test_levels_are_found_in_any_case_and_a_new_one_is_the_average(run):
    assert_agrees(run, version(), rows("C1499", "c7", "12", "MÜNCHEN", "O'NEIL", "nobody", "9999", None), refused=4)


@engines("sqlite", "duckdb", "onnx")
def test_a_new_level_is_refused_where_the_version_refuses_it(run):
    assert_agrees(run, version(accepts_unseen=False), rows("C3", "nobody"), refused=4)


@engines(*DATABASES)
def test_sql_trims_and_respells(run):
    assert_agrees(run, version(), rows(" C12 ", "012", "12.0", "12.5", "1e400"), refused=0)


@pytest.mark.parametrize("label", [" C12", "C12\t", "012", "12.0"])
def test_onnx_refuses_what_it_cannot_trim_or_respell(label):
    assert np.isnan(in_onnx(version(), rows(label))).all()


def test_sqlite_scans_no_table_of_levels_for_each_row():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (x, customer)")
        plan = [row[3] for row in database.execute(f"EXPLAIN QUERY PLAN {to_sql(version())}")]
    joins = [step for step in plan if step.startswith(("SCAN", "SEARCH")) and step.split()[1][:-1] == "fitline_table"]
    assert joins
    assert all("INDEX" in step for step in joins), joins


def test_random_effects_have_no_names():
    assert version().fit.model.encoder.term_names == ("x",)
