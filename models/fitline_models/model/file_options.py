"""Lists the options that describe a file, and not its cells. Each file that a model meets may need its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fitline_models.model.recipe import Recipe

FILE_OPTIONS = ("sheet", "header_row", "encoding", "delimiter")
SPELLING_OPTIONS = ("decimal", "date_format")  # For rows to predict or score that are spelt unlike the training rows.
ACTUALS_OPTIONS = (*FILE_OPTIONS, *SPELLING_OPTIONS, "na", "keep")  # True values are asked what a target is.


def for_another_file(recipe: Recipe, reading: Mapping[str, Any]) -> Recipe:
    """Returns the recipe with a file's own options. None keeps the recipe's value, and the empty text detects it."""
    from fitline_models.model.recipe_schema import load_recipe  # marshmallow is slow to import.

    checked = load_recipe({**reading, "target": recipe.target})
    return replace(recipe, **{name: getattr(checked, name) for name in reading if reading[name] is not None})
