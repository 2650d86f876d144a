"""A new version reads its clients' cells as the live one did."""

import pytest

from fitline_models.core.errors import InputError
from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import fit_sources
from tests.support.intaking import table_of, take


def retrained(first, then):
    earlier = fit_sources([table_of(x=first)], Recipe(target="y")).model.encoder.features
    taken = take(table_of(x=then), earlier=earlier)
    return taken["x"], taken.feature("x").spelling


def test_ambiguous_cells_follow_the_live_version():
    assert retrained(["1,5", "2,5"], ["1.200", "2.000"])[0] == [1200, 2000]
    assert retrained(["1.5", "2.5"], ["1,200", "2,000"])[0] == [1200, 2000]
    assert retrained(["13/01/1970", "14/01/1970"], ["02/01/1970", "03/01/1970"])[0] == [1, 2]


def test_a_file_with_other_habits_does_not_change_what_clients_mean():
    values, spelling = retrained(["1,5", "2,5"], ["1.234", "2.5"])
    assert (values, spelling.number("1,234")) == ([1.234, 2.5], 1.234)
    values, spelling = retrained(["13/01/1970", "14/01/1970"], ["01/02/1970", "01/13/1970"])
    assert (values, spelling.days("02/01/1970")) == ([1, 12], 1)


def test_the_unit_stays():
    values, spelling = retrained(["8GB", "4GB"], ["2", "16"])
    assert (values, spelling.number("8GB")) == ([2, 16], 8)
    with pytest.raises(InputError, match='"1TB" is in "TB", but this column is in "GB"'):
        retrained(["8GB", "4GB"], ["1TB", "2TB"])


def test_labels_stay():
    assert retrained(["no", "yes"], ["TRUE", "FALSE"])[0] == ["yes", "no"]
    assert retrained(["020", "a", "b"] * 2, ["20", "A"])[0] == ["020", "a"]
    assert retrained(["a", "b", ""], ["a", "NA"])[0] == ["a", None]
    assert retrained(["a", "NA"], ["a", "b"])[1].label("NA") == "NA"
