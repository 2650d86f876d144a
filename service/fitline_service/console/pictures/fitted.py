"""The fitted function: a curve for one feature, a plane for two, and each one's effect for more."""

from dataclasses import replace

import numpy as np

from fitline_models.summary.wording import day, number
from fitline_models.terms.features import CategoryFeature, Feature, NumberFeature
from fitline_models.version.record import FeatureSummary, Record
from fitline_models.version.version import Fit
from fitline_service.console.pictures.figure import PALETTE_SIZE, Axis, Figure, Series, Tone, joined, span_of
from fitline_service.console.pictures.probing import LEVEL, Grid, Probe
from fitline_service.console.pictures.sample import against, along, sample_note, scatter

MOST_EFFECTS = 12
_MESH = 11
_RARE = 0.01  # A level with a row or two can have a wild coefficient, which would flatten every other curve.
_INTERVAL = f"{LEVEL:.0%} interval for a new row"


def target_axis(fit: Fit) -> Axis:
    return Axis(fit.record.target.name)


def by_effect(record: Record) -> list[FeatureSummary]:
    return sorted(record.features, key=lambda feature: -abs(feature.effect or 0))


def prediction_series(fit: Fit, grid: Grid, tone: Tone = "fit", label: str = "Prediction") -> Series:
    predictions = Probe(fit, {grid.feature.name: grid.values}).predictions
    return Series("diamonds" if grid.axis.kind == "category" else "line", tone, label, grid.places, predictions)


def fitted_figure(fit: Fit) -> Figure | None:
    """The whole model in one picture, which takes one or two features."""
    match fit.model.features:
        case [only]:
            return _curve(fit, only)
        case [NumberFeature() as first, NumberFeature() as second]:
            return _plane(fit, first, second)
        case [along_x, CategoryFeature() as groups] | [CategoryFeature() as groups, along_x]:
            return _curves_by_group(fit, along_x, groups)
    return None


def effect_figures(fit: Fit) -> list[Figure]:
    """For the strongest of three or more features. They share a scale, so steeper means stronger."""
    features = {feature.name: feature for feature in fit.model.features}
    if len(features) < 3:
        return []
    grids = [Grid.of(features[each.name], 31, 10, _RARE) for each in by_effect(fit.record)[:MOST_EFFECTS]]
    curves = [prediction_series(fit, grid, label="") for grid in grids]
    height = replace(target_axis(fit), span=span_of((curve.y for curve in curves), 0.1))
    return [
        Figure(grid.feature.name, _effect_caption(fit, grid), grid.axis, height, [curve])
        for grid, curve in zip(grids, curves, strict=True)
    ]


def _effect_caption(fit: Fit, grid: Grid) -> str:
    """It covers the levels that are not drawn too, as they may be why the feature is strong."""
    whole = Grid.of(grid.feature, most_levels=None)
    return f"Predicts {_course(whole, prediction_series(fit, whole), 'it')}.{grid.omission}"


def _course(grid: Grid, curve: Series, subject: str) -> str:
    """The curve in words, such as "from 3 to 7 as area goes from 10 to 20"."""
    if grid.axis.kind == "category":
        ends = int(curve.y.argmin()), int(curve.y.argmax())
        return "from " + " to ".join(f'{number(curve.y[end])} for "{grid.axis.labels[end]}"' for end in ends)
    digits = 4 if number(curve.x[0]) != number(curve.x[-1]) else 15
    low, high = (day(x) if grid.axis.kind == "date" else number(x, digits) for x in curve.x[[0, -1]])
    if np.abs(curve.x).max() < 10_000:  # They may be years.
        low, high = low.replace(",", ""), high.replace(",", "")
    return f"from {number(curve.y[0])} to {number(curve.y[-1])} as {subject} goes from {low} to {high}"


def _curve(fit: Fit, feature: Feature) -> Figure:
    grid = Grid.of(feature, 121)
    curve = prediction_series(fit, grid)
    series = [curve, *against(grid, fit.points)]
    caption = f"The prediction runs {_course(grid, curve, feature.name)}.{grid.omission}{sample_note(fit)}"
    if bounds := Probe(fit, {feature.name: grid.values}).bounds():
        places, (low, high) = grid.places, bounds
        if grid.axis.kind == "category":  # A box for each level, since nothing lies between two levels.
            places = joined(np.column_stack([places - 0.36, places + 0.36]))
            low, high = (joined(np.column_stack([edge, edge])) for edge in bounds)
        series.append(Series("band", "fit", _INTERVAL, places, low, high))
    else:
        caption += f" There is no band, as this version cannot give a {LEVEL:.0%} interval."
    return Figure("The data and the fit", caption, grid.axis, target_axis(fit), series)


def _curves_by_group(fit: Fit, feature: Feature, category: CategoryFeature) -> Figure:
    grid, groups = Grid.of(feature, most_levels=12), Grid.of(category, most_levels=PALETTE_SIZE)
    side_by_side = grid.axis.kind == "category"
    width = 0.7 / len(groups.values) if side_by_side else 0.0
    series = []
    for index, (code, label) in enumerate(zip(groups.values, groups.axis.labels, strict=True)):
        shift = width * (index - (len(groups.values) - 1) / 2)
        probe = Probe(fit, {feature.name: grid.values, category.name: np.full(len(grid.values), code)})
        series.append(
            Series("diamonds" if side_by_side else "line", index, label, grid.places + shift, probe.predictions)
        )
        if points := fit.points:
            member = groups.place(points.values[category.name]) == index
            x = np.where(member, along(grid, points, width * 0.7) + shift, np.nan)
            series += scatter(points, x, np.array(points.actual), tone=index, label=label)
    caption = f"The prediction against {feature.name}, in a colour for each {category.name}."
    caption += grid.omission + groups.omission + sample_note(fit)
    return Figure("The data and the fit", caption, grid.axis, target_axis(fit), series)


def _plane(fit: Fit, first: NumberFeature, second: NumberFeature) -> Figure:
    across, deep = Grid.of(first, _MESH), Grid.of(second, _MESH)
    x, y = (each.ravel() for each in np.meshgrid(across.values, deep.values))
    z = Probe(fit, {first.name: x, second.name: y}).predictions
    series = [Series("mesh", "fit", "Prediction", x, y, z)]
    if points := fit.points:
        series += scatter(points, along(across, points), along(deep, points), np.array(points.actual))
    flat = fit.model.encoder.size == 2 and not fit.model.log_target
    caption = (
        f"Over the range of {first.name} and {second.name}, "
        f"the prediction goes from {number(z.min())} to {number(z.max())}.{sample_note(fit)}"
    )
    title = f"The data and the fitted {'plane' if flat else 'surface'}"
    return Figure(title, caption, across.axis, deep.axis, series, target_axis(fit))
