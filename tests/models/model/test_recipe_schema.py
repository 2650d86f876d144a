import pytest

from fitline_models.core.errors import InvalidValuesError
from fitline_models.model.recipe import Recipe
from fitline_models.model.recipe_schema import load_recipe


def test_a_forms_strings_equal_typed_values():
    expected = Recipe(target="y", l1="auto", l2=0.5, degree=2, interactions=True, na=("-999",))
    typed = {"l2": 0.5, "degree": 2, "interactions": True, "na": [-999], "weight": None}
    form = {"l2": "0.5", "degree": "2", "interactions": "on", "na": "-999", "weight": ""}
    assert load_recipe({"target": "y", "l1": "auto", **typed}) == expected
    assert load_recipe({"target": "y", "l1": "auto", **form}) == expected


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("target", "", "Missing"),
        ("degree", 2.5, "whole number or auto"),
        ("degree", True, "whole number"),
        ("degree", 21, "less than or equal to 20"),
        ("l1", "nan", "a number or auto"),
        ("l2", -1, "greater than or equal to 0"),
        ("seed", "auto", "whole number"),
        ("loss", "cubic", "squared, absolute"),
        ("feature", [["a"]], "string"),
        ("degre", 2, 'Did you mean "degree"'),
        ("quantile", 0.9, "--loss quantile"),
    ],
)
def test_a_wrong_option_is_named(name, value, said):
    with pytest.raises(InvalidValuesError, match=said) as caught:
        load_recipe({"target": "y", name: value})
    assert caught.value.faults[0].field == name
