"""Records where a version came from, and the recipe that makes it again."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import PureWindowsPath

import numpy as np

from fitline_models.core.arrays import Keys, bottom_k
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Provenance
from fitline_models.model.version import Fit, Version
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import Subset

_MOST_SOURCES = 100
_SKETCH = 4096  # Keys. The estimate's standard error is 1/√that.


def traced(fit: Fit, table: Table, rows: Subset, parent: Version | None) -> Fit:
    """Returns the fit with its provenance, and with a recipe that needs no parent to make it again."""
    recipe = fit.record.recipe
    inherited = parent is not None and not recipe.feature
    provenance = Provenance(
        release=version("fitline"),
        sources=_source_names(table),
        retrained_from=parent.number if parent else None,
        distinct_rows=_distinct_rows(rows),
        features_inherited=inherited,
    )
    if parent:  # What it took from its parent, a plain training must be told.
        recipe = replace(fit.explicit_recipe(), exclude=tuple(name for name in recipe.exclude if table.find(name)))
    return replace(fit, record=replace(fit.record, recipe=recipe, provenance=provenance))


def recipe_as_given(fit: Fit) -> Recipe:
    """Returns the recipe without the features that a retraining wrote in, so the next still reports what it omits."""
    record = fit.record
    return (
        replace(record.recipe, feature=())
        if record.provenance and record.provenance.features_inherited
        else record.recipe
    )


def _source_names(table: Table) -> tuple[str, ...]:
    """Returns the files' names without folders. A database goes by an address that has no credentials."""
    names = list(dict.fromkeys(PureWindowsPath(piece.file).name for piece in table.pieces))  # It knows both slashes.
    return (*names[:_MOST_SOURCES], f"{len(names) - _MOST_SOURCES:,} more") if len(names) > _MOST_SOURCES else (*names,)


def _distinct_rows(rows: Subset) -> int:
    """Estimates the distinct rows by the k-minimum-values sketch: the k-th smallest uniform key tells their number."""
    smallest = bottom_k(np.concatenate(rows.total(_sketch)), _SKETCH)
    if len(smallest) < _SKETCH:
        return len(smallest)
    return min(rows.rows, round((_SKETCH - 1) * 2.0**64 / float(smallest[-1])))


def _sketch(block: Block) -> list[Keys]:
    return [bottom_k(block.keys, _SKETCH)]
