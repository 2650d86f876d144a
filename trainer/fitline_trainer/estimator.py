"""Defines the regressor for arrays, by scikit-learn's conventions.

The rows are fitted where they lie, with no copy. The messages use the phrases that scikit-learn's tools look for.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import Errors
from fitline_models.core.rows import Rows
from fitline_models.core.text import quote
from fitline_models.model.families.by_name import LOSSES, LossName, family_of
from fitline_models.model.holdout import row_keys
from fitline_models.model.recipe import Auto, OptimizerName, Recipe
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.terms.features import Column, NumberFeature
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.parallel import Pool, threads
from fitline_trainer.design.profile import Profile, profile
from fitline_trainer.design.subset import HeldPart, Subset
from fitline_trainer.selection.selector import FitContext, check_model, choose
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import fit_spec
from fitline_trainer.solvers.trace import Trace
from fitline_trainer.solvers.units import Units

_ROWS_AT_ONCE = 8_192
_OPPOSITES = {"fit_intercept": "no_intercept", "scale": "no_scale", "shuffle": "no_shuffle"}
_NOT_FINITE = "The data holds NaN or infinity. Fill or drop those rows."
_CELLS_IN_PART = 1_000_000
_PROFILED_ROWS = 1_000
_BASES: tuple[type, ...] = ()

# scikit-learn's classes serve only its own tools, so nothing needs them if it is not installed.
if not TYPE_CHECKING and find_spec("sklearn"):
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import DataConversionWarning, NotFittedError

    _BASES = RegressorMixin, BaseEstimator  # They give parameters, cloning and tags.
else:
    DataConversionWarning, NotFittedError = UserWarning, AttributeError


@dataclass(kw_only=True, eq=False, repr=False)
class GradientDescentRegressor(*_BASES):  # type: ignore[misc]
    """Fits a linear regression by gradient descent that needs no tuning. The parameters are those of `fitline train`.

    `fit` sets `coef_` and `intercept_` in the data's own units, `term_names_`, `n_iter_`, `converged_`, and
    the values `degree_`, `l1_` and `l2_` that any "auto" came to.
    """

    term: str | Sequence[str] | None = None
    increasing: str | Sequence[str] | None = None
    decreasing: str | Sequence[str] | None = None
    loss: LossName = "squared"
    quantile: float | None = None
    tweedie_power: float | None = None
    l1: float | Auto = 0.0
    l2: float | Auto = 0.0
    degree: int | Auto = 1
    interactions: bool = False
    fit_intercept: bool = True
    optimizer: OptimizerName = "auto"
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    init_weight: float = 0.0
    init_bias: float = 0.0
    scale: bool = True
    shuffle: bool = True
    seed: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOSSES and family_of(self) is not None
        return tags

    def _recipe(self) -> Recipe:
        options: dict[str, Any] = {"target": "y"}
        for name, value in ((each.name, getattr(self, each.name)) for each in fields(self)):
            if name in _OPPOSITES:
                options[_OPPOSITES[name]] = not value
            elif value is not None:
                options[name] = value.item() if isinstance(value, np.generic) else value
        return load_recipe(options)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        recipe, matrix, names = self._recipe(), matrix_of(X), _names_of(X)
        rows = Rows(matrix, (), target_of(y, len(matrix)))
        weights = _weights_of(sample_weight, len(matrix))
        columns = [Column(name) for name in names or [f"x{index}" for index in range(matrix.shape[1])]]
        named = recipe.term or recipe.increasing or recipe.decreasing
        plain = recipe.degree == 1 and not (recipe.interactions or named) and weights is None

        with threads() as pool:
            keyed = bool(recipe.term) or "auto" in (recipe.degree, recipe.l1, recipe.l2)
            subset = _subset_of(columns, rows, weights, keyed, pool)
            found = _quick_profile(subset, columns, rows) if plain else None
            found = found or _full_profile(subset, columns)
            check_model(found, recipe)
            spec, trace = choose(subset, found, FitContext(recipe, found.target.low)), Trace()
            result = fit_spec(Problem(subset, spec.basis(found, recipe)), spec, recipe, trace)

        raw = Units(result.problem.basis).exactly(result.solution)
        self.model_, self.term_names_ = result.model, result.model.encoder.term_names
        self.intercept_, self.coef_ = float(raw[0]), raw[1:]
        self.degree_, self.l1_, self.l2_ = spec.degree, spec.objective.l1, spec.objective.l2
        self.n_iter_, self.converged_ = trace.epoch, result.solution.converged
        self.n_features_in_ = matrix.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predicts each row. A frame's columns are matched by name, if `fit` had names too."""
        if not hasattr(self, "model_"):
            raise NotFittedError("This GradientDescentRegressor is not fitted yet. Call fit first.")
        matrix, names = matrix_of(X), _names_of(X)
        if names and hasattr(self, "feature_names_in_"):
            if missing := [name for name in self.feature_names_in_ if name not in names]:
                raise InputError(f"X lacks the features {missing}, which fit had.")
            matrix = matrix[:, [names.index(name) for name in self.feature_names_in_]]
        if matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if not np.isfinite(matrix).all():
            raise InputError(_NOT_FINITE)
        for at in self.model_.encoder.positive:
            if (matrix[:, at] <= 0).any():
                name = quote(self.model_.features[at].name)
                raise InputError(f"{name} must be above 0: the model takes its logarithm.")
        starts = range(0, len(matrix), _ROWS_AT_ONCE)
        return np.concatenate([self.model_.predict(Rows(matrix[at : at + _ROWS_AT_ONCE])) for at in starts])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Returns R², or NaN where it is undefined, as for a constant target."""
        predicted = self.predict(X)
        target, weights = target_of(y, len(predicted)), _weights_of(sample_weight, len(predicted))
        r2 = Errors.of(target, predicted, weights).metrics.r2
        return np.nan if r2 is None else r2


def _names_of(x: object) -> list[str]:
    names = list(getattr(x, "columns", ()))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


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
        raise InputError(_NOT_FINITE)
    return target


def _weights_of(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = _floats(sample_weight)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight needs one value for each of {rows:,} rows, but has shape {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("Each sample weight must be finite and not negative, and not all may be zero.")
    return np.broadcast_to(weights, rows)


def _subset_of(columns: list[Column], rows: Rows, weights: Floats | None, keyed: bool, pool: Pool) -> Subset:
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


def _quick_profile(subset: Subset, columns: list[Column], rows: Rows) -> Profile | None:
    """Profiles a few of the rows. For plain unweighted terms, any centre near the mean gives the same fit."""
    few = rows.take(slice(None, None, -(-len(rows) // _PROFILED_ROWS)))
    block = Block(few, None, np.zeros(len(few), np.uint64), np.arange(len(few)))
    found = _full_profile(subset.holding(block), columns)
    numbers = [each for each in found.features if isinstance(each, NumberFeature)]
    if any(each.low == each.high for each in (*numbers, found.target)):  # These rows missed its spread, if any.
        return None
    assert rows.target is not None
    found = replace(found, target=replace(found.target, low=rows.target.min(), high=rows.target.max()))
    if all(1e-30 < each.scale < 1e30 for each in numbers):  # No square can overflow, so save the multiplication.
        return replace(found, features=tuple(replace(each, scale=1.0) for each in numbers))
    return found


def _full_profile(subset: Subset, columns: list[Column]) -> Profile:
    with np.errstate(invalid="ignore"):
        found = profile(subset, columns, Column("y"))
    numbers = (each for each in found.features if isinstance(each, NumberFeature))
    if any(each.nullable or each.low == -np.inf or each.high == np.inf for each in numbers):
        raise InputError(_NOT_FINITE)
    return found
