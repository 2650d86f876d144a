"""Draws descents over the contours of the objective in weight and bias, for a model of one term."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.by_name import family_of, loss_of
from fitline_models.model.intervals.methods import student_t
from fitline_models.model.terms.features import NumberFeature
from fitline_models.model.version import Fit, Points, Step
from fitline_models.reporting.profiles import Grid, WhatIf
from fitline_models.reporting.wording import isolate
from fitline_service.console.pictures.figure import Axis, Figure, Layer, Tone, joined, span_of
from fitline_service.console.pictures.fitted import sample_note

# Rings pass these shares of the way from the lowest point to the farthest step.
_RINGS = np.array([0.02, 0.06, 0.13, 0.25, 0.42, 0.66, 1.0, 1.5, 2.2, 3.3, 5.0, 7.5])
_INNER_RING = 3  # It stays in view, so that the bowl shows around a short path.
_ANGLES = np.linspace(0, 2 * np.pi, 121)
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True, eq=False)
class Contours:
    rings: Floats  # [rings, angles, (weight, bias)]
    lowest: Floats  # (weight, bias)
    source: str  # A sentence on how they were found.


def contours(fit: Fit, path: Floats) -> Contours | str:
    """Returns contours around a path of (weight, bias), or the reason why no true ones can be drawn."""
    recipe, terms = fit.record.recipe, fit.model.encoder.size
    if terms != 1:
        return f"Contours of weight and bias suit a model with one weight, and this one has {terms:,}."
    if recipe.no_intercept:
        return "Contours of weight and bias need a bias, and this model has none."
    if exact := _exact(fit, path):
        return exact
    if recipe.weight:
        return "The contours of this loss need the rows' weights, which a version does not keep."
    if not fit.points:
        return "The contours of this loss need the sample of points."
    return _from_points(fit, fit.points, path) or "The term does not vary, so there are no contours."


def _exact(fit: Fit, path: Floats) -> Contours | None:
    """Draws least squares exactly: it rises by ‖F⁻¹·d‖² at d from its optimum, so F maps circles to its contours."""
    record = fit.record
    if record.recipe.loss != "squared" or record.training.l1 or record.training.l2:
        return None
    if not fit.model.encoder.terms[0].is_plain or not (found := _from_correlation(fit) or _from_covariance(fit)):
        return None
    lowest, to_raw = found
    reach = np.hypot(*np.linalg.solve(to_raw, (path - lowest).T)).max() or 1.0
    rings = lowest + reach * _RINGS[:, None, None] * (_RAYS @ to_raw.T)
    return Contours(rings, lowest, "They are exact, for all the rows.")


def _from_correlation(fit: Fit) -> tuple[Floats, Floats] | None:
    """Returns the optimum and F, wherever the descent stopped. At the optimum a lone number's effect is Pearson's r."""
    (feature,), (slope,), scores = fit.record.features, fit.record.coefficients.values(), fit.record.metrics.train
    if not fit.model.link.is_identity or feature.pearson_r is None or feature.mean is None or not feature.effect:
        return None
    if not scores.rmse or scores.r2 is None or scores.r2 > 1 - 1e-9:
        return None
    best = slope * feature.pearson_r / feature.effect
    spread = scores.rmse / np.sqrt(1 - scores.r2) * abs(feature.effect / slope)
    return np.array([best, fit.constant - best * feature.mean]), np.array([[1, 0], [-feature.mean, spread]]) / spread


def _from_covariance(fit: Fit) -> tuple[Floats, Floats] | None:
    """Returns the optimum and F of a fit that has reached it. A textbook method stops only near it."""
    record, uncertainty, (feature,) = fit.record, student_t(fit.uncertainty), fit.model.features
    if not (uncertainty and record.training.converged and record.training.optimizer == "auto"):
        return None
    if uncertainty.factor.shape != (2, 2) or not np.linalg.det(uncertainty.factor):
        return None
    centre, scale = (feature.centre, feature.scale) if isinstance(feature, NumberFeature) else (0.0, 1.0)
    to_raw = np.array([[0, 1 / scale], [1, -centre / scale]]) @ uncertainty.factor
    return np.array([*record.coefficients.values(), record.intercept]), to_raw


def _from_points(fit: Fit, points: Points, path: Floats) -> Contours | None:
    """Finds the contours numerically from the points, on the standardised term, where they are roughly round."""
    from scipy.optimize import minimize

    grid = Grid.of(fit.model.features[0])
    x = WhatIf(fit, {grid.feature.name: grid.place(points.values[grid.feature.name])}).raw_terms()[:, 0]
    family = family_of(fit.record.recipe)  # A family takes the target as it is.
    y = np.array(points.actual) if family else fit.model.link.linear(np.array(points.actual))
    if sample_note(fit):  # A sample starts with the worst outliers, which were put there and not drawn.
        drawn = slice(np.argmin(points.outlier), None)
        x, y = x[drawn], y[drawn]
    if x.min() == x.max():
        return None
    mean, spread = x.mean(), np.ptp(x) * np.std((x - x.mean()) / np.ptp(x))
    standard = np.column_stack([path[:, 0] * spread, path[:, 1] + path[:, 0] * mean])
    (slope,) = fit.record.coefficients.values()
    objective = _objective(fit, (x - mean) / spread, y, y - fit.record.intercept - slope * x)

    fitted = np.log1p(y) if family else y
    size = np.ptp(fitted) or 1.0
    simplex = np.array([0, np.median(fitted)]) + size * np.array([[0, 0], [1, 0], [0, 1]])
    options = {"initial_simplex": simplex, "xatol": 1e-9 * size, "fatol": np.inf, "maxiter": 500}
    lowest = minimize(objective, simplex[0], method="Nelder-Mead", options=options).x  # type: ignore[call-overload]
    farthest = max(standard - lowest, key=lambda offset: float(np.hypot(*offset)))
    rings = _trace(objective, lowest, farthest if np.hypot(*farthest) > 1e-6 * size else np.array([size, 0]))

    to_raw = np.array([[1 / spread, -mean / spread], [0, 1]])
    source = "They are estimated from the points." if sample_note(fit) else "They come from all the rows."
    return Contours(rings @ to_raw, lowest @ to_raw, source)


def _objective(fit: Fit, x: Floats, y: Floats, misses: Floats) -> Callable[[Floats], Floats]:
    """Returns the loss and penalties as a function of [..., (weight, bias)]. Huber's bend stays as it was fitted."""
    loss, training = loss_of(fit.record.recipe, misses), fit.record.training

    def objective(at: Floats) -> Floats:
        weight, bias = at[..., 0], at[..., 1]
        total: Floats = loss.value(y, weight[..., None] * x + bias[..., None]).mean(axis=-1)
        return total + training.l1 * np.abs(weight) + training.l2 * weight**2 / 2

    return objective


def _trace(objective: Callable[[Floats], Floats], lowest: Floats, farthest: Floats) -> Floats:
    """Finds each contour along rays from the minimum. The objective is convex, so a ray meets each once."""
    floor = objective(lowest)

    def log_rise(offsets: Floats) -> Floats:  # Nearly straight in log(radius), so it interpolates well.
        return np.log(np.maximum(objective(lowest + offsets) - floor, np.finfo(float).tiny))

    levels = log_rise(_RINGS[:, None] * farthest)
    radii = np.hypot(*farthest) * np.geomspace(_RINGS[0] / 100, _RINGS[-1] * 100, 120)
    crossings = [np.interp(levels, log_rise(radii[:, None] * ray), np.log(radii)) for ray in _RAYS]
    rings: Floats = lowest + np.exp(crossings).T[..., None] * _RAYS
    return rings


def path_layer(steps: Sequence[Step], tone: Tone, label: str, trail: bool = False) -> Layer:
    weights = np.array([step.weights[0] if step.weights else np.nan for step in steps])
    return Layer("path", tone, label, weights, np.array([step.bias for step in steps]), trail=trail)


def paths_figure(fit: Fit, paths: Sequence[Layer]) -> Figure | str:
    """Draws the descents over the objective's contours, or says why this fit has none."""
    stops: Floats = np.concatenate([np.column_stack([path.x, path.y]) for path in paths])
    if isinstance(found := contours(fit, stops), str):
        return found
    caption = f"Each contour joins equal values of the {fit.record.recipe.loss} loss. {found.source}"
    (feature,), origin, height = fit.model.features, 0.0, "Bias"
    if isinstance(feature, NumberFeature) and abs(feature.mean) > 2 * (feature.high - feature.low):
        # So far from 0, as a date is, the bowl would be drawn as a valley too narrow to see.
        origin, height = feature.mean, "Bias at the mean"
        caption += f" The bias is measured at the mean of {isolate(feature.name)}, which lies far from 0."
    layers = [
        *paths,
        Layer("crosses", "alert", "Lowest loss", found.lowest[:1], found.lowest[1:]),
        Layer("rings", "guide", "", joined(found.rings[..., 0]), joined(found.rings[..., 1])),
    ]
    weights, biases = np.concatenate([stops, found.rings[_INNER_RING]]).T
    return Figure(
        "The path over the loss" if len(paths) == 1 else "The paths over the loss",
        caption,
        Axis("Weight", span=span_of([weights], 0.1)),
        Axis(height, span=span_of([biases + origin * weights], 0.1)),
        [replace(each, y=each.y + origin * each.x) for each in layers],
    )
