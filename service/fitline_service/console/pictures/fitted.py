"""The whole fitted function in one picture: a curve for one feature, and a plane or several curves for two."""

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InvalidValuesError
from fitline_models.inference.bounds import Bounds
from fitline_models.model.record import FeatureSummary, Record
from fitline_models.model.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.model.version import Fit
from fitline_models.reporting.profiles import Grid, Profile
from fitline_models.reporting.shapes import shape_words, shaped_parts
from fitline_models.reporting.wording import isolate
from fitline_service.console.pictures.effects import fits_one_picture, reach, spelt_height
from fitline_service.console.pictures.figure import PALETTE_SIZE, Figure, Layer, Tone, axis_of, joined, target_axis
from fitline_service.console.pictures.sample import against, along, sample_note, scatter

LEVEL = 0.95
_MESH = 11


def by_effect(record: Record) -> list[FeatureSummary]:
    return sorted(record.features, key=lambda feature: -abs(feature.effect or 0))


def prediction_series(fit: Fit, grid: Grid, tone: Tone = "fit", label: str = "Prediction") -> Layer:
    return Layer("diamonds" if grid.labels else "line", tone, label, grid.places, Profile.along(fit, grid))


def in_order(fit: Fit, grid: Grid) -> Grid:
    """Levels go by their effect."""
    return grid.only(np.argsort(-Profile.along(fit, grid), kind="stable")) if grid.labels else grid


def fitted_figure(fit: Fit) -> Figure | None:
    match fit.model.features if fits_one_picture(fit) else ():
        case [only]:
            return _curve(fit, only).readable()
        case [NumberFeature() as first, NumberFeature() as second]:
            return _plane(fit, first, second)
        case [along_x, CategoryFeature() as groups] | [CategoryFeature() as groups, along_x]:
            return _curves_by_group(fit, along_x, groups).readable()
    return None


def _curve(fit: Fit, feature: Feature) -> Figure:
    grid = in_order(fit, Grid.of(feature, 241))
    curve = prediction_series(fit, grid)
    series = [curve, *against(grid, fit.points)]
    heights = Profile.along(fit, whole := Grid.of(feature, 241, most_levels=None))
    shape = f" It {shape_words(whole, heights)}." if feature.name in shaped_parts(fit) else ""
    caption = f"The prediction runs {reach(fit, whole, heights)}.{shape}{grid.omission}{sample_note(fit)}"
    if bounds := _interval(fit, grid):
        label = f"{LEVEL:.0%} interval for a new row"
        if grid.labels:  # A bar for each level, since nothing lies between two levels.
            places = joined(np.column_stack([grid.places, grid.places]))
            series.append(Layer("ranges", "fit", label, places, joined(np.column_stack(bounds))))
        else:
            series.append(Layer("band", "fit", label, grid.places, *bounds))
    else:
        caption += f" There is no band, as this version cannot give a {LEVEL:.0%} interval."
    return Figure("The data and the fit", caption, axis_of(grid), target_axis(fit), series)


def _interval(fit: Fit, grid: Grid) -> tuple[Floats, Floats] | None:
    """Returns the bounds for a new row, if this version of one feature can give them."""
    column = grid.values[:, None]
    numbers, codes = (column[:, :0], [grid.values.astype(int)]) if grid.labels else (column, [])
    try:
        return Bounds(fit).bounds(LEVEL, numbers, codes)
    except InvalidValuesError:
        return None


def _curves_by_group(fit: Fit, feature: Feature, category: CategoryFeature) -> Figure:
    grid, groups = in_order(fit, Grid.of(feature, most_levels=12)), Grid.of(category, most_levels=PALETTE_SIZE)
    width = 0.7 / len(groups.values) if grid.labels else 0.0
    heights = Profile.across(fit, grid, groups).predictions.reshape(len(groups.values), -1)
    series = []
    for index, label in enumerate(groups.labels):
        shift = width * (index - (len(groups.values) - 1) / 2)
        series.append(Layer("diamonds" if grid.labels else "line", index, label, grid.places + shift, heights[index]))
        if points := fit.points:
            member = groups.place(points.values[category.name]) == index
            x = np.where(member, along(grid, points, width * 0.7) + shift, np.nan)
            series += scatter(points, x, np.array(points.actual), tone=index, label=label)
    caption = f"The prediction against {isolate(feature.name)}, in a colour for each {isolate(category.name)}."
    caption += grid.omission + groups.omission + sample_note(fit)
    return Figure("The data and the fit", caption, axis_of(grid), target_axis(fit), series)


def _plane(fit: Fit, first: NumberFeature, second: NumberFeature) -> Figure:
    across, deep = Grid.of(first, _MESH), Grid.of(second, _MESH)
    x, y = (each.ravel() for each in np.meshgrid(across.values, deep.values))
    z = Profile.across(fit, across, deep).predictions
    series = [Layer("mesh", "fit", "Prediction", x, y, z)]
    if points := fit.points:
        series += scatter(points, along(across, points), along(deep, points), np.array(points.actual))
    flat = all(term.is_straight for term in fit.model.encoder.terms) and fit.model.link.is_identity
    caption = (
        f"Over the range of {isolate(first.name)} and {isolate(second.name)}, the prediction goes from "
        f"{spelt_height(fit, z.min())} to {spelt_height(fit, z.max())}.{sample_note(fit)}"
    )
    title = f"The data and the fitted {'plane' if flat else 'surface'}"
    return Figure(title, caption, axis_of(across), axis_of(deep), series, target_axis(fit))
