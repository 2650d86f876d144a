"""Turns arrays into a dataset, with no copy. The messages use the phrases that scikit-learn's tools look for."""

import warnings
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.rows import Rows
from fitline_models.model.holdout import row_keys
from fitline_models.model.terms.features import Column, NumberFeature
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.parallel import Pool
from fitline_trainer.design.profile import Profile, profile
from fitline_trainer.design.subset import HeldPart, Subset

NOT_FINITE = "The data holds NaN or infinity. Fill or drop those rows."
_CELLS_IN_PART = 1_000_000
_GLANCE_ROWS = 1_000

# scikit-learn's classes serve only its own tools, so nothing needs them if it is not installed.
if not TYPE_CHECKING and find_spec("sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import DataConversionWarning, NotFittedError

    class Regressor(RegressorMixin, BaseEstimator):
        """Inherits parameters, cloning and tags."""

else:
    DataConversionWarning, NotFittedError = UserWarning, AttributeError

    class Regressor:
        """Stands in for scikit-learn's base classes."""


def _floats(values: ArrayLike) -> Floats:
    if hasattr(values, "tocsr"):
        raise TypeError("A sparse matrix is not supported: pass X.toarray().")
    kinds = getattr(values, "dtypes", ()) if hasattr(values, "columns") else ()
    if any(map(_is_temporal, kinds)):  # Side by side, NumPy would give all the columns one type.
        frame: Any = values
        columns = (each for _, each in frame.items()) if hasattr(frame, "items") else frame.get_columns()
        return np.column_stack([_floats(column) for column in columns])
    zoned = getattr(getattr(values, "dtype", None), "tz", None)
    array = np.asarray(values, "datetime64[us]" if zoned else None)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.dtype.kind == "M":  # As in tables: a date is days since 1970, and a duration is hours.
        return np.asarray((array - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))
    if array.dtype.kind == "m":
        return np.asarray(array / np.timedelta64(1, "h"))
    return array.astype(float, copy=False)


def _is_temporal(kind: Any) -> bool:
    """Tells whether a pandas or a Polars column holds dates or durations."""
    return bool(kind.is_temporal() if hasattr(kind, "is_temporal") else getattr(kind, "kind", "") in ("M", "m"))


def matrix_of(x: ArrayLike) -> Floats:
    matrix = _floats(x)
    if matrix.ndim != 2:
        raise InputError(f"X must be 2D, not {matrix.ndim}D. Reshape your data: X.reshape(-1, 1) is one feature.")
    for count, noun in zip(matrix.shape, ("sample", "feature"), strict=True):
        if not count:
            raise InputError(f"X has 0 {noun}(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    return matrix


def target_of(y: ArrayLike | None, rows: int) -> Floats:
    if y is None:
        raise InputError("The regressor requires y to be passed, but the target y is None.")
    target = _floats(y)
    if target.shape == (rows, 1):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        target = target[:, 0]
    if target.shape != (rows,):
        raise InputError(f"y needs one value for each of the {rows:,} rows of X, but has shape {target.shape}.")
    if not np.isfinite(target).all():
        raise InputError(NOT_FINITE)
    return target


def weights_of(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = _floats(sample_weight)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight needs one value for each of {rows:,} rows, but has shape {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("Each sample weight must be finite and not negative, and not all may be zero.")
    return np.broadcast_to(weights, rows)


def subset_of(columns: list[Column], rows: Rows, weights: Floats | None, keyed: bool, pool: Pool) -> Subset:
    """Cuts the rows into parts. Hashing takes longer than fitting, so only rows `keyed` into folds are hashed."""
    if weights is not None and not weights.all():
        rows, weights = rows.take(weights > 0), weights[weights > 0]
    size = max(1_000, _CELLS_IN_PART // len(columns))

    def part(start: int) -> HeldPart:
        some = rows.take(slice(start, start + size))
        keys = row_keys(columns, some) if keyed else np.broadcast_to(np.uint64(0), len(some))
        positions = np.arange(start, start + len(some))
        return HeldPart(Block(some, None if weights is None else weights[start : start + size], keys, positions))

    return Subset(tuple(pool.map(part, range(0, len(rows), size))), pool, len(rows))


def quick_profile(subset: Subset, columns: list[Column], rows: Rows) -> Profile | None:
    """Profiles a few of the rows. For plain unweighted terms, any centre near the mean gives the same fit."""
    glance = rows.take(slice(None, None, -(-len(rows) // _GLANCE_ROWS)))
    block = Block(glance, None, np.zeros(len(glance), np.uint64), np.arange(len(glance)))
    found = full_profile(subset.holding(block), columns)
    numbers = [each for each in found.features if isinstance(each, NumberFeature)]
    if any(each.low == each.high for each in (*numbers, found.target)):  # The glance missed its spread, if any.
        return None
    assert rows.target is not None
    found = replace(found, target=replace(found.target, low=rows.target.min(), high=rows.target.max()))
    if all(1e-30 < each.scale < 1e30 for each in numbers):  # No square can overflow, so save the multiplication.
        return replace(found, features=tuple(replace(each, scale=1.0) for each in numbers))
    return found


def full_profile(subset: Subset, columns: list[Column]) -> Profile:
    with np.errstate(invalid="ignore"):
        found = profile(subset, columns, Column("y"))
    numbers = (each for each in found.features if isinstance(each, NumberFeature))
    if any(each.nullable or each.low == -np.inf or each.high == np.inf for each in numbers):
        raise InputError(NOT_FINITE)
    return found
