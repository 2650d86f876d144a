"""Contours of the objective over weight and bias, for a model of one term."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.predict.intervals import StudentT
from fitline_models.terms.features import NumberFeature
from fitline_models.version.version import Fit, Points
from fitline_service.console.pictures.probing import Grid, Probe
from fitline_service.console.pictures.sample import sample_note

# Rings pass these shares of the way from the lowest point to the farthest step.
_RINGS = np.array([0.02, 0.06, 0.13, 0.25, 0.42, 0.66, 1.0, 1.5, 2.2, 3.3, 5.0, 7.5])
_ANGLES = np.linspace(0, 2 * np.pi, 121)
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_HUBER_BEND = 1.345 / 0.67449  # Times the median absolute residual.


@dataclass(frozen=True, eq=False)
class Contours:
    rings: Floats  # [rings, angles, (weight, bias)]
    lowest: Floats  # (weight, bias)
    source: str  # A sentence on how they were found.


def contours(fit: Fit, path: Floats) -> Contours | str:
    """Rings around a path of (weight, bias), or the reason why none can be drawn truthfully."""
    recipe, terms = fit.record.recipe, fit.model.encoder.size
    if terms != 1:
        return f"Contours of weight and bias suit a model with one weight, and this one has {terms:,}."
    if recipe.no_intercept:
        return "Contours of weight and bias need a bias, and this model has none."
    if exact := _from_covariance(fit, path):
        return exact
    if recipe.weight:
        return "The contours of this loss need the rows' weights, which a version does not keep."
    if not fit.points:
        return "The contours of this loss need the sample of points."
    return _from_points(fit, fit.points, path) or "The term does not vary, so there are no contours."


def _from_covariance(fit: Fit, path: Floats) -> Contours | None:
    """Least squares rises by ‖F⁻¹·d‖² at a distance d from its optimum, so F maps circles to its contours."""
    record, uncertainty, (feature,) = fit.record, fit.uncertainty, fit.model.features
    if not (isinstance(uncertainty, StudentT) and record.training.converged):
        return None
    if uncertainty.factor.shape != (2, 2) or not np.linalg.det(uncertainty.factor):
        return None
    centre, scale = (feature.centre, feature.scale) if isinstance(feature, NumberFeature) else (0.0, 1.0)
    to_raw = np.array([[0, 1 / scale], [1, -centre / scale]]) @ uncertainty.factor
    lowest = np.array([*record.coefficients.values(), record.intercept])
    reach = np.hypot(*np.linalg.solve(to_raw, (path - lowest).T)).max() or uncertainty.sigma or 1.0
    rings = lowest + reach * _RINGS[:, None, None] * (_RAYS @ to_raw.T)
    return Contours(rings, lowest, "They are exact, for all the rows.")


def _from_points(fit: Fit, points: Points, path: Floats) -> Contours | None:
    """Works on the standardised term, where the rings are roughly round, and maps them back."""
    from scipy.optimize import minimize

    grid = Grid.of(fit.model.features[0])
    x = Probe(fit, {grid.feature.name: grid.place(points.values[grid.feature.name])}).raw_terms()[:, 0]
    y = np.log(points.actual) if fit.model.log_target else np.array(points.actual)
    if sample_note(fit):  # A sample starts with the worst outliers, which were put there and not drawn.
        drawn = slice(np.argmin(points.outlier), None)
        x, y = x[drawn], y[drawn]
    if x.min() == x.max():
        return None
    mean, spread = x.mean(), np.ptp(x) * np.std((x - x.mean()) / np.ptp(x))
    standard = np.column_stack([path[:, 0] * spread, path[:, 1] + path[:, 0] * mean])
    (slope,) = fit.record.coefficients.values()
    objective = _objective(fit, (x - mean) / spread, y, y - fit.record.intercept - slope * x)

    size = np.ptp(y) or 1.0
    simplex = np.array([0, np.median(y)]) + size * np.array([[0, 0], [1, 0], [0, 1]])
    options = {"initial_simplex": simplex, "xatol": 1e-9 * size, "fatol": np.inf, "maxiter": 500}
    lowest = minimize(objective, simplex[0], method="Nelder-Mead", options=options).x  # type: ignore[call-overload]
    farthest = max(standard - lowest, key=lambda offset: float(np.hypot(*offset)))
    rings = _trace(objective, lowest, farthest if np.hypot(*farthest) > 1e-6 * size else np.array([size, 0]))

    to_raw = np.array([[1 / spread, -mean / spread], [0, 1]])
    source = "They are estimated from the points." if sample_note(fit) else "They come from all the rows."
    return Contours(rings @ to_raw, lowest @ to_raw, source)


def _objective(fit: Fit, x: Floats, y: Floats, misses: Floats) -> Callable[[Floats], Floats]:
    """The version's loss and penalties at [..., (weight, bias)]. Huber's bend stays where the fit left it."""
    recipe, training = fit.record.recipe, fit.record.training
    bend = _HUBER_BEND * np.median(np.abs(misses))
    quantile = recipe.quantile or 0.5

    def loss(residuals: Floats) -> Floats:
        sizes: Floats = np.abs(residuals)
        if recipe.loss == "squared":
            return sizes**2 / 2
        if recipe.loss == "quantile":
            return sizes * np.where(residuals > 0, quantile, 1 - quantile)
        if recipe.loss == "huber" and bend:
            return np.where(sizes <= bend, sizes**2 / 2, bend * (sizes - bend / 2))
        return sizes

    def objective(at: Floats) -> Floats:
        weight, bias = at[..., 0], at[..., 1]
        total: Floats = loss(y - weight[..., None] * x - bias[..., None]).mean(axis=-1)
        return total + training.l1 * np.abs(weight) + training.l2 * weight**2 / 2

    return objective


def _trace(objective: Callable[[Floats], Floats], lowest: Floats, farthest: Floats) -> Floats:
    """A convex function only rises along a ray from its minimum, so each ray meets each ring once."""
    floor = objective(lowest)

    def log_rise(offsets: Floats) -> Floats:  # Nearly straight in log(radius), so it interpolates well.
        return np.log(np.maximum(objective(lowest + offsets) - floor, np.finfo(float).tiny))

    levels = log_rise(_RINGS[:, None] * farthest)
    radii = np.hypot(*farthest) * np.geomspace(_RINGS[0] / 100, _RINGS[-1] * 100, 120)
    crossings = [np.interp(levels, log_rise(radii[:, None] * ray), np.log(radii)) for ray in _RAYS]
    rings: Floats = lowest + np.exp(crossings).T[..., None] * _RAYS
    return rings
