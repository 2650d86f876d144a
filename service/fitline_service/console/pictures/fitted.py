"""Draws the fit beside the version's sample of points: the whole function of one or two features, and the residuals."""

from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.text import counted
from fitline_models.inference.prediction import interval_bounds
from fitline_models.model.record import FeatureSummary, Record
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit, Points
from fitline_models.reporting.profiles import Grid, WhatIf
from fitline_models.reporting.shapes import shape_words, shaped_parts
from fitline_models.reporting.wording import isolate
from fitline_service.console.pictures.effects import describe_range, fits_one_picture, format_prediction
from fitline_service.console.pictures.figure import (
    PALETTE_SIZE,
    Axis,
    Figure,
    Layer,
    Tone,
    axis_of,
    joined,
    span_of,
    target_axis,
)

_INTERVAL_LEVEL = 0.95
_MESH_LINES = 11
_GOLDEN_RATIO = 0.6180339887  # Its multiples spread evenly over [0, 1).


def scatter(
    points: Points, x: Floats, y: Floats, z: Floats | None = None, tone: Tone = "data", label: str = "Rows"
) -> list[Layer]:
    """Draws the rows that have a place, with the outliers marked by shape as well as colour."""
    placed, outlier = np.isfinite(x) & np.isfinite(y), np.array(points.outlier, dtype=bool)
    usual, odd = placed & ~outlier, placed & outlier
    layers = [
        Layer("points", tone, label, x[usual], y[usual], None if z is None else z[usual]),
        Layer("crosses", "alert", "Outliers", x[odd], y[odd], None if z is None else z[odd]),
    ]
    return [each for each in layers if len(each.x)]


def jittered_places(grid: Grid, points: Points, spread: float = 0.5) -> Floats:
    """Returns each point's place on the grid's axis. A category's points fan out, so as not to hide each other."""
    places = grid.place(points.values[grid.feature.name])
    if grid.labels:
        places += spread * ((np.arange(len(places)) * _GOLDEN_RATIO + 0.5) % 1 - 0.5)
    return places


def scatter_against(grid: Grid, points: Points | None) -> list[Layer]:
    """Draws the target against one feature."""
    return scatter(points, jittered_places(grid, points), np.array(points.actual)) if points else []


def sample_note(fit: Fit) -> str:
    """Returns a sentence for the caption, if the points are not all the rows."""
    used = fit.record.rows.used
    if fit.points and len(fit.points.actual) < used:
        return f" The points are a sample: {len(fit.points.actual):,} of {used:,} rows."
    return ""


def by_effect(record: Record) -> list[FeatureSummary]:
    return sorted(record.features, key=lambda feature: -abs(feature.effect or 0))


def prediction_layer(fit: Fit, grid: Grid, tone: Tone = "fit", label: str = "Prediction") -> Layer:
    return Layer("diamonds" if grid.labels else "line", tone, label, grid.places, WhatIf.along(fit, grid))


def _sorted_by_effect(fit: Fit, grid: Grid) -> Grid:
    """Sorts a category's levels from the highest prediction down. Any other grid stays as it is."""
    return grid.only(np.argsort(-WhatIf.along(fit, grid), kind="stable")) if grid.labels else grid


def fitted_figure(fit: Fit) -> Figure | None:
    """Draws the whole model: a curve for one feature, and a surface or a curve for each level for two."""
    match fit.model.features if fits_one_picture(fit) else ():
        case [only]:
            return _curve(fit, only).with_levels_down()
        case [NumberFeature() as first, NumberFeature() as second]:
            return _plane(fit, first, second)
        case [along_x, CategoryFeature() as groups] | [CategoryFeature() as groups, along_x]:
            return _curves_by_group(fit, along_x, groups).with_levels_down()
    return None


def _curve(fit: Fit, feature: Feature) -> Figure:
    grid = _sorted_by_effect(fit, Grid.of(feature, 241))
    curve = prediction_layer(fit, grid)
    layers = [curve, *scatter_against(grid, fit.points)]
    heights = WhatIf.along(fit, whole := Grid.of(feature, 241, most_levels=None))
    shape = f" It {shape_words(whole, heights)}." if feature.name in shaped_parts(fit) else ""
    caption = f"The prediction runs {describe_range(fit, whole, heights)}.{shape}{grid.omission}{sample_note(fit)}"
    if bounds := _interval(fit, grid):
        label = f"{_INTERVAL_LEVEL:.0%} interval for a new row"
        if grid.labels:  # A bar for each level, since nothing lies between two levels.
            places = joined(np.column_stack([grid.places, grid.places]))
            layers.append(Layer("ranges", "fit", label, places, joined(np.column_stack(bounds))))
        else:
            layers.append(Layer("band", "fit", label, grid.places, *bounds))
    else:
        caption += f" There is no band, as this version cannot give a {_INTERVAL_LEVEL:.0%} interval."
    return Figure("The data and the fit", caption, axis_of(grid), target_axis(fit), layers)


def _interval(fit: Fit, grid: Grid) -> tuple[Floats, Floats] | None:
    """Returns the bounds for a new row, if this version of one feature can give them."""
    column = grid.values[:, None]
    numbers, codes = (column[:, :0], [grid.values.astype(int)]) if grid.labels else (column, [])
    try:
        return interval_bounds(fit, _INTERVAL_LEVEL, numbers, codes)
    except InvalidValuesError:
        return None


def _curves_by_group(fit: Fit, feature: Feature, category: CategoryFeature) -> Figure:
    grid, groups = _sorted_by_effect(fit, Grid.of(feature, most_levels=12)), Grid.of(category, most_levels=PALETTE_SIZE)
    width = 0.7 / len(groups.values) if grid.labels else 0.0
    heights = WhatIf.across(fit, grid, groups).predictions.reshape(len(groups.values), -1)
    layers = []
    for index, label in enumerate(groups.labels):
        shift = width * (index - (len(groups.values) - 1) / 2)
        layers.append(Layer("diamonds" if grid.labels else "line", index, label, grid.places + shift, heights[index]))
        if points := fit.points:
            member = groups.place(points.values[category.name]) == index
            x = np.where(member, jittered_places(grid, points, width * 0.7) + shift, np.nan)
            layers += scatter(points, x, np.array(points.actual), tone=index, label=label)
    caption = f"The prediction against {isolate(feature.name)}, in a colour for each {isolate(category.name)}."
    caption += grid.omission + groups.omission + sample_note(fit)
    return Figure("The data and the fit", caption, axis_of(grid), target_axis(fit), layers)


def _plane(fit: Fit, first: NumberFeature, second: NumberFeature) -> Figure:
    across, deep = Grid.of(first, _MESH_LINES), Grid.of(second, _MESH_LINES)
    x, y = (each.ravel() for each in np.meshgrid(across.values, deep.values))
    z = WhatIf.across(fit, across, deep).predictions
    layers = [Layer("mesh", "fit", "Prediction", x, y, z)]
    if points := fit.points:
        layers += scatter(
            points, jittered_places(across, points), jittered_places(deep, points), np.array(points.actual)
        )
    flat = all(term.is_straight for term in fit.model.encoder.terms) and fit.model.link.is_identity
    caption = (
        f"Over the range of {isolate(first.name)} and {isolate(second.name)}, the prediction goes from "
        f"{format_prediction(fit, z.min())} to {format_prediction(fit, z.max())}.{sample_note(fit)}"
    )
    title = f"The data and the fitted {'plane' if flat else 'surface'}"
    return Figure(title, caption, axis_of(across), axis_of(deep), layers, target_axis(fit))


def residual_figures(fit: Fit) -> list[Figure]:
    """Draws predicted against actual: by tenth for a family, and otherwise row by row, with the residuals."""
    if tenths := fit.record.metrics.tenths:
        ranks, target = np.arange(1.0, len(tenths) + 1), target_axis(fit)
        layers = [
            Layer("path", "fit", "Predicted", ranks, np.array([each.predicted for each in tenths])),
            Layer("diamonds", "alert", "Actual", ranks, np.array([each.actual for each in tenths])),
        ]
        caption = (
            "Rows are in ten groups by their prediction. A steep rise ranks well, and diamonds on the line are true."
        )
        return [Figure("Actual against predicted, by tenth", caption, Axis("Tenth", "integer"), target, layers)]
    if not (points := fit.points):
        return []
    actual, predicted, target = np.array(points.actual), np.array(points.predicted), target_axis(fit)
    span = span_of([actual, predicted])
    diagonal, level = np.array(span), np.array([predicted.min(), predicted.max()])
    outliers = sum(points.outlier)
    marked = f"Crosses mark {counted(outliers, 'outlier')}" if outliers else "No point is an outlier"
    if sample_note(fit) and outliers:
        marked = f"Crosses mark the worst outliers and those that the sample happens to hold: {outliers:,}, not all"
    return [
        Figure(
            "Predicted against actual",
            "The closer the points lie to the diagonal, the better the predictions." + sample_note(fit),
            replace(target, title=f"Actual {target.title}", span=span),
            replace(target, title=f"Predicted {target.title}", span=span),
            [*scatter(points, actual, predicted), Layer("dashes", "guide", "Perfect", diagonal, diagonal)],
        ),
        Figure(
            "Residuals",
            "An even cloud around zero is healthy. A bend means a missing curve; a funnel, errors that grow. "
            f"{marked}.{sample_note(fit)}",
            replace(target, title=f"Predicted {target.title}"),
            Axis("Actual − predicted"),
            [*scatter(points, predicted, actual - predicted), Layer("dashes", "guide", "", level, 0 * level)],
        ),
    ]
