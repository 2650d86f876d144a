"""Defines the regressor, for arrays, by scikit-learn's conventions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import Errors
from fitline_models.core.rows import Rows
from fitline_models.core.text import quote
from fitline_models.model.families.by_name import LOSSES, LossName, family_of
from fitline_models.model.recipe import Auto, OptimizerName, Recipe
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.terms.features import Column
from fitline_trainer.design.parallel import threads
from fitline_trainer.estimator import array_input
from fitline_trainer.estimator.array_input import NotFittedError, Regressor
from fitline_trainer.selection.selector import FitContext, check_model, choose
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import fit_spec
from fitline_trainer.solvers.trace import Trace
from fitline_trainer.solvers.units import Units

_ROWS_AT_ONCE = 8_192
_OPPOSITES = {"fit_intercept": "no_intercept", "scale": "no_scale", "shuffle": "no_shuffle"}


@dataclass(kw_only=True, eq=False, repr=False)
class GradientDescentRegressor(Regressor):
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
        tags = super().__sklearn_tags__()  # type: ignore[misc]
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
        recipe, matrix, names = self._recipe(), array_input.matrix_of(X), _names_of(X)
        rows = Rows(matrix, (), array_input.target_of(y, len(matrix)))
        weights = array_input.weights_of(sample_weight, len(matrix))
        columns = [Column(name) for name in names or [f"x{index}" for index in range(matrix.shape[1])]]
        named = recipe.term or recipe.increasing or recipe.decreasing
        plain = recipe.degree == 1 and not (recipe.interactions or named) and weights is None

        with threads() as pool:
            keyed = bool(recipe.term) or "auto" in (recipe.degree, recipe.l1, recipe.l2)
            subset = array_input.subset_of(columns, rows, weights, keyed, pool)
            profile = array_input.quick_profile(subset, columns, rows) if plain else None
            profile = profile or array_input.full_profile(subset, columns)
            check_model(profile, recipe)
            spec, trace = choose(subset, profile, FitContext(recipe, profile.target.low)), Trace()
            result = fit_spec(Problem(subset, spec.basis(profile, recipe)), spec, recipe, trace)

        raw = Units(result.problem.basis).exactly(result.solution)
        self.model_, self.term_names_ = result.model, result.model.encoder.term_names
        self.intercept_, self.coef_ = float(raw[0]), raw[1:]
        self.degree_, self.l1_, self.l2_ = spec.degree, spec.objective.l1, spec.objective.l2
        self.n_iter_, self.converged_ = trace.epoch, result.solution.converged
        self.n_features_in_ = matrix.shape[1]
        vars(self).pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predicts each row. A frame's columns are matched by name, if `fit` had names too."""
        if not hasattr(self, "model_"):
            raise NotFittedError("This GradientDescentRegressor is not fitted yet. Call fit first.")
        matrix, names = array_input.matrix_of(X), _names_of(X)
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
            raise InputError(array_input.NOT_FINITE)
        for at in self.model_.encoder.positive:
            if (matrix[:, at] <= 0).any():
                raise InputError(
                    f"{quote(self.model_.features[at].name)} must be above 0: the model takes its logarithm."
                )
        starts = range(0, len(matrix), _ROWS_AT_ONCE)
        return np.concatenate([self.model_.predict(Rows(matrix[at : at + _ROWS_AT_ONCE])) for at in starts])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Returns R², or NaN where it is undefined, as for a constant target."""
        predicted = self.predict(X)
        target, weights = (
            array_input.target_of(y, len(predicted)),
            array_input.weights_of(sample_weight, len(predicted)),
        )
        r2 = Errors.of(target, predicted, weights).metrics.r2
        return np.nan if r2 is None else r2


def _names_of(x: object) -> list[str]:
    names = list(getattr(x, "columns", ()))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []
