"""What a caller brings to a version, checked alike for the command line and for Python."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Real
from typing import Any, Literal

from fitline_models.errors import InputError
from fitline_models.predict.prediction import PredictOptions
from fitline_models.tables.sources import Source
from fitline_models.tables.table import Table
from fitline_models.version.recipe_schema import load_recipe
from fitline_models.version.version import Version

Unknown = Literal["error", "average"]


def asked_for(interval: float | None = None, explain: bool = False, unknown: Unknown = "error") -> PredictOptions:
    if interval is not None and not (isinstance(interval, Real) and 0 < interval < 1):
        raise InputError(f"The interval cannot be {interval!r}. Give a number between 0 and 1, such as 0.95.")
    if unknown not in ("error", "average"):
        raise InputError(f'unknown cannot be {unknown!r}. Use "error" or "average".')
    return PredictOptions(None if interval is None else float(interval), explain, unknown)


def table_for(
    version: Version, sources: Sequence[Source], reading: Mapping[str, Any], scoring: bool = False
) -> AbstractContextManager[Table]:
    """`reading` says how these files are laid out; training's may have differed. Cells follow the version."""
    from fitline_models.tables.opening import open_table  # Polars is slow to import, and records need none.

    target = version.fit.record.target.name
    expected = [feature.name for feature in version.fit.model.features] + ([target] if scoring else [])
    return open_table(sources, load_recipe({**reading, "target": target}), expected)
