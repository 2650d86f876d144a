"""Real fits from columns in memory, for tests that are not about reading files or the store."""

import csv
from contextlib import suppress
from datetime import date

import numpy as np

from fitline_models.core.rows import Labels, Rows
from fitline_models.core.text import fold
from fitline_models.model.holdout import row_keys
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column
from fitline_models.model.version import Version
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.parallel import threads
from fitline_trainer.design.subset import HeldPart
from fitline_trainer.fit import fit_dataset
from fitline_trainer.ingest.series.detection import NotSeriesError, candidate_of
from fitline_trainer.ingest.series.gaps import indexed
from fitline_trainer.progress import Progress


def _kind(values):
    first = next((value for value in values if value is not None), 0.0)
    return "category" if isinstance(first, str) else "date" if isinstance(first, date) else "number"


def _numbers(values):
    if isinstance(values, np.ndarray):
        return values.astype(float)
    return np.array([(v - date(1970, 1, 1)).days if isinstance(v, date) else v for v in values], float)


def _labels(values):
    distinct = (*sorted({value for value in values if value is not None}, key=fold), *[None] * (None in values))
    codes = {label: code for code, label in enumerate(distinct)}
    return Labels(np.array([codes[value] for value in values], np.int32), distinct)


def rows_of(columns, features, target=None):
    """Strings are categories, `datetime.date` values are dates, and None is missing."""
    count = len(next(iter(columns.values())))
    numbers = [_numbers(columns[each.name]) for each in features if each.kind != "category"]
    labels = tuple(_labels(list(columns[each.name])) for each in features if each.kind == "category")
    return Rows(np.array(numbers).reshape(len(numbers), count).T, labels, target and _numbers(columns[target]))


def dataset_of(columns, target, weight=None, parts=1):
    features = tuple(Column(name, _kind(values)) for name, values in columns.items() if name not in (target, weight))
    rows = rows_of(columns, features, target)
    weights = _numbers(columns[weight]) if weight else None
    block = Block(rows, weights, row_keys(features, rows), np.arange(len(rows)))
    held = tuple(HeldPart(block.take(each)) for each in np.array_split(block.positions, parts))
    return Dataset(features, Column(target), held, len(rows), len(rows), (), lambda position: f"line {position + 2}")


def fit_of(columns, target, earlier=(), parts=1, progress=None, **recipe):
    dataset = dataset_of(columns, target, recipe.get("weight"), parts)
    with threads() as pool:
        recipe = Recipe(target=target, **recipe)
        with suppress(NotSeriesError):
            dataset = indexed(dataset, candidate_of(dataset, recipe, pool, None), recipe, pool, None, None, ask=False)
        return fit_dataset(dataset, recipe, pool, progress or Progress(), earlier)


def version_of(columns, target, name="price", number=1, **recipe):
    return Version(name, number, "2027-01-05T09:30:00Z", fit_of(columns, target, **recipe))


def clean_linear(seed, rows=None, width=None):
    """A straight line with even noise, of any size and in any units."""
    rng = np.random.default_rng(seed)
    rows = rows or rng.choice([15, 30, 60, 200, 1_000, 6_000])
    width = width or rng.integers(1, 1 + min(10, rows // 7))
    x = rng.normal(size=(width, rows)) if seed % 2 else rng.uniform(-2, 2, (width, rows))
    signal = (rng.choice([-1, 1], width) * rng.uniform(0.5, 3, width)) @ x
    y = signal + signal.std() * rng.uniform(0.05, 0.8) * rng.normal(size=rows)
    return {f"x{index}": each * 10.0 ** rng.integers(-2, 4) for index, each in enumerate(x)} | {"y": y}


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*(getattr(each, "tolist", lambda e=each: e)() for each in columns.values()), strict=True))
    return path
