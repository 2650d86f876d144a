import math
from datetime import datetime, timedelta

import numpy as np
import pytest

from fitline_models.core.errors import InputError
from fitline_models.model.linear_model import LinearMap
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.numeric import Wave
from fitline_models.model.terms.features import NumberFeature
from fitline_models.model.terms.formula import Named, parse_reference, parse_term
from fitline_models.model.terms.term import Term

X, Z = (NumberFeature(name, mean=2.0, low=0.0, high=9.0, centre=2.0, scale=8.0) for name in "xz")
DATE = NumberFeature("d", "date", mean=0.0, low=0.0, high=1.0, centre=0.0, scale=1.0)
KNOTS = (0.0, 1.0, 4.0, 9.0)


def columns_of(features, term, numbers):
    encoder = Encoder(features, (term,))
    return LinearMap(encoder, 0.0, np.eye(encoder.size))(encoder.scaled(np.array(numbers, float).T), [])


def ramps(x):
    return np.clip((x[:, None] - KNOTS[:-1]) / np.diff(KNOTS), 0, 1)


@pytest.mark.parametrize("rows", [1, 5, 200])
def test_a_curves_columns_are_those_of_its_form(rows):
    x = np.append(KNOTS, np.random.default_rng(0).uniform(-5, 15, 200))[:rows]
    expected = {
        "rising": ramps(x),
        "falling": 1 - ramps(x),
        "hats": np.column_stack([np.interp(x, KNOTS, each) for each in np.eye(4)]),
        "hinges": np.maximum(np.clip(x, 0, 9)[:, None] - KNOTS[:-1], 0) / 9,
    }
    for form, columns in expected.items():
        assert columns_of((X,), Term.of(Curve(0, KNOTS, form)), [x]) == pytest.approx(columns, abs=1e-14)


def test_a_pair_has_the_product_of_each_two_columns():
    x, z = np.random.default_rng(0).uniform(-1, 10, (2, 50))
    found = columns_of((X, Z), Term.of(Curve(0, KNOTS), Curve(1, KNOTS)), [x, z])
    assert found == pytest.approx((ramps(x)[:, :, None] * ramps(z)[:, None]).reshape(50, 9), abs=1e-14)


def test_calendar_factors_agree_with_datetime_over_eight_centuries():
    hours = np.random.default_rng(0).integers(-3_000_000, 4_000_000, 5_000)
    moments = [datetime(1970, 1, 1) + timedelta(hours=int(each)) for each in hours]
    for unit, expected in {
        "hour": [each.hour for each in moments],
        "weekday": [each.weekday() for each in moments],
        "weekend": [int(each.weekday() > 4) for each in moments],
        "month": [each.month - 1 for each in moments],
    }.items():
        assert columns_of((DATE,), Term.of(Calendar(0, unit)), [hours / 24]).argmax(axis=1).tolist() == expected


def test_a_wave_repeats_each_year():
    days = np.array([10.0, 10 + 4 * 365.2425])
    assert columns_of((DATE,), Term.of(Wave(0, 2, True)), [days]) == pytest.approx(
        math.cos(4 * math.pi * 10 / 365.2425)
    )


@pytest.mark.parametrize(
    ("text", "factors"),
    [
        ("LOG( Price )", [Named("price", "log")]),
        ("price ^ 2", [Named("price", exponent=2)]),
        ("price**3", [Named("price", exponent=3)]),
        ("log(price) * city", [Named("price", "log"), Named("city")]),
        ("a*b", [Named("a*b")]),
        ("a*b*price", [Named("a*b"), Named("price")]),
        ("log(x)", [Named("log(x)")]),
        ("curve(size (m2))", [Named("size (m2)", "curve")]),
    ],
)
def test_a_term_is_read_against_the_columns(text, factors):
    assert list(parse_term(text, ["price", "city", "a*b", "a", "b", "log(x)", "x", "size (m2)"])) == factors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(prize)", 'no feature "prize". Did you mean "price"'),
        ("price*citi", 'no feature "citi". Did you mean "city"'),
        ("price*city*price", "a product takes two columns"),
        ("sqrt(price)", r"Write log\(x\)"),
        ("price:city", r"Write log\(x\)"),
        ("price^0", "a power goes from 2"),
    ],
)
def test_a_term_that_cannot_be_read_says_why(text, message):
    with pytest.raises(InputError, match=message):
        parse_term(text, ["price", "city"])


def test_a_reference_may_hold_equals_signs():
    assert parse_reference("a=b=>=5", ["a=b"]) == ("a=b", ">=5")
