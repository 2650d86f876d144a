import json
import math
import struct
from dataclasses import dataclass, fields, is_dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline_models.core.tags import stored_as
from fitline_models.model.terms.features import CategoryFeature
from fitline_models.model.version import Fit
from fitline_models.registry.store.codec import DamagedError, NewerFormatError, checksum, decode, encode
from fitline_models.registry.store.entries import Hold, numbers_in, ranges_of
from tests.support.building import fit_of
from tests.support.stores import homes


@stored_as("Box")
@dataclass(frozen=True)
class Box:
    value: object
    added_later: int = 7


def bits(value):
    """Equal only for values that are the same to the last bit."""
    match value:
        case np.ndarray():
            return value.dtype, value.shape, value.tobytes()
        case float():
            return "nan" if math.isnan(value) else struct.pack("d", value)
        case tuple():
            return tuple(map(bits, value))
        case dict():
            return [(key, bits(each)) for key, each in value.items()]
    return (type(value), [bits(getattr(value, f.name)) for f in fields(value)]) if is_dataclass(value) else value


def sealed(content):
    body = json.dumps(content).encode() + b"}"
    return b'{"format": 1, "sha256": "%s", "content":\n' % checksum(body).encode() + body


@pytest.mark.parametrize(
    "recipe", [{}, {"degree": 2, "interactions": True}, {"loss": "huber"}, {"l2": 0.1, "test_size": 0}]
)
def test_a_fit_comes_back_bit_for_bit(recipe):
    fit = fit_of(homes(rows=60), "price", **recipe)
    assert bits(decode(Fit, encode(fit), "It")) == bits(fit)


def test_labels_that_the_first_release_misread_answer_to_todays_spelling():
    levels = ["b'Oslo'", "1.7999999523162842"]
    stored = {"name": "city", "levels": levels, "shares": [0.5, 0.5]}
    feature = decode(CategoryFeature, sealed({"@": "CategoryFeature", **stored}), "It")
    for each in (feature, decode(CategoryFeature, encode(feature), "Its copy")):
        assert list(map(each.code_of, [*levels, "oslo", "1.8"])) == [0, 1, 0, 1]


texts = st.sampled_from(["", "@", "value", "집값", '"\\\n', "\ud800"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner).map(tuple) | st.dictionaries(texts, inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(values)
def test_any_value_comes_back_from_strict_json(value):
    stored = encode(Box(value))
    json.loads(stored, parse_constant=pytest.fail)
    assert bits(decode(Box, stored, "It").value) == bits(value)


def test_no_changed_or_missing_byte_changes_the_content_unnoticed():
    stored = encode(Hold("It is worse."))
    for at in range(len(stored)):
        for changed in (stored[:at], stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]):
            with pytest.raises((DamagedError, NewerFormatError)):
                decode(Hold, changed, "It")


@pytest.mark.parametrize(
    "stored",
    [
        b'{"format": 4, "laid out": "another way"}',
        sealed({"@": "Box", "value": 1, "from_the_future": 2}),
        sealed({"@": "Box", "value": {"@": "Popen", "args": "true"}}),
    ],
)
def test_what_this_release_does_not_know_is_refused(stored):
    with pytest.raises(NewerFormatError, match="Upgrade Fitline"):
        decode(Box, stored, "It")


def test_a_field_added_later_takes_its_default():
    assert decode(Box, sealed({"@": "Box", "value": 1}), "It") == Box(1, 7)


def test_an_array_of_objects_is_not_stored():
    with pytest.raises(ValueError, match="allow_pickle"):
        encode(Box(np.array([object()])))


def test_runs_of_numbers_are_kept_short():
    assert ranges_of({9, 1, 2, 3, 5}) == ((1, 3), (5, 5), (9, 9))
    assert numbers_in(ranges_of({9, 1, 2, 3, 5})) == {1, 2, 3, 5, 9}
