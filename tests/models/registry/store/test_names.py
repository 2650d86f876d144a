import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline_models.core.errors import InvalidValuesError, NotFoundError
from fitline_models.registry.store import Store, check_name, name_from
from fitline_models.registry.store.names import folder_of, name_in
from tests.support.stores import some_fit


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../up", "a/b", "a\\b", "/root", "a:1", "-flag", "a.", "a b", "a\n", "a\0", "é", "a" * 65]
)
def test_a_name_is_never_a_path(tmp_path, name):
    store = Store(tmp_path / "store")
    with pytest.raises(InvalidValuesError, match="cannot be a model's name"):
        store.publish(name, some_fit())
    with pytest.raises(NotFoundError):
        store.load(name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("data/insurance.csv", "insurance"),
        ("AmesHousing.txt", "AmesHousing"),
        ("sales.2024.csv.gz", "sales.2024"),
        ("C:\\data\\homes.xlsx", "homes"),
    ],
)
def test_a_valid_stem_is_kept(file, name):
    assert name_from(file) == name


def test_other_stems_are_made_valid_and_stay_apart():
    stems = ["집값", "매출", "Home Prices", "Home 집값", "Home 매출", "cafe", "caffè", "x" * 99, "x" * 98]
    names = [check_name(name_from(f"{stem}.csv")) for stem in stems]
    assert len(set(names)) == len(stems)
    assert names[2] == "Home-Prices"
    assert name_from(unicodedata.normalize("NFD", "집값.csv")) == names[0]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from("aZ09._- !/\\é집İ\0\ud800"), max_size=80).map("".join))
def test_any_file_gives_a_name_with_a_lower_case_folder_of_its_own(file):
    folder = folder_of(name := name_from(file))
    assert folder == folder.lower()
    assert name_in(folder) == name
