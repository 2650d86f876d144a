"""What a caller brings to a version, checked alike for the command line and for Python."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from fitline_models.io.tables.sources import Source
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Version


def table_for(
    version: Version, sources: Sequence[Source], reading: Mapping[str, Any], scoring: bool = False
) -> AbstractContextManager[Table]:
    """`reading` says how these files are laid out; training's may have differed. Cells follow the version."""
    from fitline_models.io.tables.opening import open_table  # Polars is slow to import, and records need none.

    target = version.fit.record.target.name
    expected = [feature.name for feature in version.fit.model.features] + ([target] if scoring else [])
    return open_table(sources, load_recipe({**reading, "target": target}), expected)
