import pytest

from fitline_models.core.errors import InputError
from tests.support.opened import opened


@pytest.fixture
def table():
    return opened(" Größe ,Café,mw,MW,price\n1,2,3,4,5\n").table


@pytest.mark.parametrize(
    ("name", "key"), [("GRÖSSE", "Größe"), ("cafe\u0301 ", "Café"), ("MW", "MW"), ("mw", "mw"), ("cafe", None)]
)
def test_names_match_whatever_their_spaces_case_and_normal_form(table, name, key):
    assert table.find(name) == key


def test_colliding_names_need_exact_spelling(table):
    with pytest.raises(InputError, match='could mean any of "mw" and "MW"'):
        table.find("Mw")


def test_a_misspelt_name_gets_the_nearest(table):
    with pytest.raises(InputError, match=r'no column "prise" for --target\. Did you mean "price"'):
        table.require("prise", "--target")
