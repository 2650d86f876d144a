import pytest

from fitline_models.core.text import Names


@pytest.mark.parametrize(
    ("given", "name", "wanted", "places"),
    [
        (["city", " AREA "], "area", (), [1]),
        (["cafe\u0301"], "CAFÉ", (), [0]),
        (["Area", "area"], "area", (), [1]),
        (["Area", "area"], " area", (), [1]),
        (["Area", "AREA"], "area", (), [0, 1]),
        (["area", "area"], "area", (), [0, 1]),
        (["rooms"], "area", (), []),
        (["a"], "A", ("a", "A"), []),
        (["a"], "a ", ("a", "a "), []),
        (["a", " A"], "A", ("a", "A"), [1]),
        ([0, 1], "1", (), [1]),
    ],
)
def test_an_exact_name_wins_over_a_folded_one(given, name, wanted, places):
    assert Names(given).places(name, wanted) == places
    assert Names(given).matching(name, wanted) == [str(given[place]) for place in places]
