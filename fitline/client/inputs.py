"""Checks the options and opens the tables that a caller brings to a version."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Real
from typing import Any, get_args

from fitline_models.core.errors import InputError
from fitline_models.inference.answers import OrAverage, OrSkip, PredictOptions
from fitline_models.io.sources.source import Source
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Version


def asked_for(
    interval: float | None = None,
    explain: bool = False,
    unknown: OrAverage = "error",
    on_error: OrSkip = "error",
    missing: OrAverage = "error",
) -> PredictOptions:
    if interval is not None and not (isinstance(interval, Real) and 0 < interval < 1):
        raise InputError(f"The interval cannot be {interval!r}. Give a number between 0 and 1, such as 0.95.")
    for name, value, kind in (
        ("unknown", unknown, OrAverage),
        ("on_error", on_error, OrSkip),
        ("missing", missing, OrAverage),
    ):
        if value not in (choices := get_args(kind)):
            raise InputError(f'{name} cannot be {value!r}. Use "{choices[0]}" or "{choices[1]}".')
    return PredictOptions(None if interval is None else float(interval), explain, unknown, on_error, missing)


def table_for(
    version: Version, sources: Sequence[Source], reading: Mapping[str, Any], scoring: bool = False
) -> AbstractContextManager[Table]:
    """`reading` says how these files are laid out; training's may have differed. Cells follow the version."""
    from fitline_models.io.sources.opening import open_table  # Polars is slow to import, and records need none.

    target = version.fit.record.target.name
    expected = [feature.name for feature in version.fit.model.features] + ([target] if scoring else [])
    return open_table(sources, load_recipe({**reading, "target": target}), expected)
