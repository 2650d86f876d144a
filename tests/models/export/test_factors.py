"""Every kind of factor, alone and beside every other, is translated to what `/predict` computes."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from itertools import combinations
from typing import get_args

import numpy as np
import pytest

from fitline_models.model.families.link import Link
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Integers, Levels
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.factors.numeric import Blank, Log, Power, Wave
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.term import AnyFactor, Term
from tests.support.building import version_of
from tests.support.exporting import DATABASES, assert_agrees, engines, homes, records

AREA, CITY, SOLD, STREET, ROOMS = range(5)
FACTORS = [
    Power(ROOMS, 3),
    Log(AREA),
    Blank(AREA),
    Wave(SOLD, 3, cosine=True),
    Curve(AREA, (40.0, 55.5, 90.0, 180.0)),
    Curve(ROOMS, (-1.0, 3.0, 6.0), "hats"),
    Curve(SOLD, (17_900.0, 18_800.0), "falling"),
    Integers(ROOMS, 1, 4),
    Levels(CITY),
    Levels(STREET, only=("Main 1",)),
    *(Calendar(SOLD, unit) for unit in ("hour", "weekday", "weekend", "month")),
    Season(SOLD, "hour_of_week", tuple(range(168))),
    Season(SOLD, "month_end", (0, 4)),
    Season(SOLD, "day_of_year", tuple(range(0, 366, 5))),
    Season(SOLD, "period", tuple(range(13)), 13, 100.5),
    Holiday(SOLD, "Leap Day", (11_016, 18_322), 1, 3, (2, 3, 4)),
]
MEMBERS = SeriesKeys(
    CITY, (CITY, ROOMS), np.array([[city, rooms] for city in (1, 0) for rooms in (1.0, 2.5, 3.0, 4.0)])
)
everywhere = engines(*DATABASES, "duckdb_by_default", "onnx", "joblib")


@cache
def trained():
    return version_of(homes(), "price", test_size=0)


def version_with(terms, link):
    fit = trained().fit
    encoder = Encoder(fit.model.features, tuple(terms))
    coefficients = np.random.default_rng(0).normal(0, 0.1, encoder.size)
    return replace(trained(), fit=replace(fit, model=Model(encoder, 0.5, coefficients, link)))


def rows():
    """At whole hours and between them, at knots and far outside them, from 1890 to 2130."""
    rng = np.random.default_rng(1)
    moments = [datetime(1890, 1, 1) + timedelta(hours=each / 2) for each in rng.integers(0, 4_200_000, 60).tolist()]
    moments += [datetime(2020, 2, 29, 23), datetime(2000, 3, 1), datetime(2019, 12, 31, 13), datetime(1969, 12, 31)]
    found = records(homes(len(moments), seed=1) | {"sold": moments})
    return found + [found[0] | {"area": each} for each in (1e-3, 40.0, 55.5, 180.0, 1e9)]


def test_no_kind_of_factor_is_left_out():
    assert set(map(type, [*FACTORS, MEMBERS])) == set(get_args(AnyFactor))


@everywhere
def test_factors_and_their_pairs(run):
    terms = [*map(Term.of, FACTORS), *map(Term, combinations(FACTORS[:-4], 2))]
    terms += [Term.of(MEMBERS, each) for each in FACTORS]
    changes = [{"area": 0.0}, {"area": -1.0}, {"area": np.inf}, {"rooms": None}, {"sold": None}, {"city": "Paris"}]
    refused = [rows()[0] | change for change in changes]
    assert_agrees(run, version_with(terms, Link()), rows() + refused, len(refused))


@everywhere
@pytest.mark.parametrize("link", [Link("log", mean_factor=1.2, floor=2.0), Link(floor=0.5, ceiling=3.0), Link("logit")])
def test_links_and_features_with_no_term(run, link):
    version = version_with([Term.of(Blank(AREA)), Term.of(Calendar(SOLD, "month"))], link)
    refused = [rows()[0] | change for change in ({"area": np.inf}, {"rooms": None}, {"city": "Paris"})]
    assert_agrees(run, version, rows() + refused, len(refused))


@cache
def chosen(series):
    """What `--term auto` makes of a curve and a pair, or of a weekly series, with rows to predict."""
    rng = np.random.default_rng(0)
    if series:
        days = [date(2025, 1, 1) + timedelta(at) for at in range(150)]
        columns = {"day": days, "y": [at + 30 * (day.weekday() > 4) + rng.normal(9) for at, day in enumerate(days)]}
        new = [{"day": days[-1] + timedelta(at)} for at in range(1, 30)]
    else:
        a, b = rng.uniform(-2, 2, (2, 400))
        columns = {"a": a.tolist(), "b": b.tolist(), "y": np.sin(2 * a) + a * b + rng.normal(0, 0.1, 400)}
        new = records({"a": (2 * b[:50]).tolist(), "b": a[:50].tolist()})
    return version_of(columns, "y", term=("auto",)), new


@everywhere
@pytest.mark.parametrize("series", [False, True])
def test_chosen_terms_and_forecasts(run, series):
    version, new = chosen(series)
    terms = version.fit.model.encoder.terms
    assert version.fit.record.series if series else any(len(term.features) == 2 for term in terms)
    assert_agrees(run, version, new, refused=0)
