"""Draws how each feature, each part of a date and each pair moves the prediction (partial dependence)."""

from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.terms.features import CategoryFeature, NumberFeature
from fitline_models.model.version import Fit
from fitline_models.reporting.profiles import (
    RARE_SHARE,
    Grid,
    WhatIf,
    histogram_of,
    supported_cells,
    usual_range,
    within_support,
)
from fitline_models.reporting.shapes import (
    pairs,
    shape_words,
    shaped_parts,
    spelt_place,
    strongest_parts,
    typical_error,
    usual_grid,
)
from fitline_models.reporting.wording import beside, isolate, printable
from fitline_service.console.pictures.figure import Figure, Layer, axis_of, span_of, target_axis

MAX_EFFECTS, MAX_PAIRS = 12, 6
_MAX_BARS, _MAX_LINES, _TILES_PER_AXIS = 10, 5, 28


@dataclass(frozen=True)
class Bar:
    label: str
    figure: str
    share: float  # Of the greatest effect in any picture. Negative below the average.


@dataclass(frozen=True)
class Bars:
    """Holds a category's levels, in order of effect. They are a table, so a long name wraps and is never cut."""

    title: str
    caption: str
    bars: list[Bar]


def format_prediction(fit: Fit, value: float) -> str:
    """Writes a prediction with as many digits as the model's typical error warrants."""
    return beside(value, fit.record.metrics.train.mae if fit.record.metrics.train.r2 != 1 else None)


def describe_range(fit: Fit, grid: Grid, heights: Floats) -> str:
    """Says how far a feature moves the prediction, as in `from 3 to 7 as area goes from 10 to 20`."""
    if grid.labels:
        ends = int(heights.argmin()), int(heights.argmax())
        return "from " + " to ".join(
            f"{format_prediction(fit, heights[at])} for {isolate(grid.labels[at])}" for at in ends
        )
    first, last = (format_prediction(fit, each) for each in heights[[0, -1]])
    low, high = (spelt_place(grid, each) for each in grid.places[[0, -1]])
    return f"from {first} to {last} as {isolate(grid.name)} goes from {low} to {high}"


def fits_one_picture(fit: Fit) -> bool:
    """Tells whether the model has at most two features, and neither a date's cycles nor random effects."""
    encoder = fit.model.encoder
    return len(encoder.features) == len(encoder.parts) < 3 and not (encoder.random or fit.record.series)


def effect_figures(fit: Fit) -> list[Figure | Bars]:
    """Draws every curve and the strongest features, unless one picture shows the whole model."""
    parts, shaped = strongest_parts(fit), set(shaped_parts(fit))
    count = len(fit.model.encoder.parts)
    if fits_one_picture(fit) and not (shaped and count > 1):
        return []
    curves = shaped - {each.name for each in fit.model.encoder.categories}
    chosen = [part for index, part in enumerate(parts) if index < MAX_EFFECTS or part in curves]
    grids = [within_support(fit, Grid.of_part(fit, part, 31, _MAX_BARS, RARE_SHARE)) for part in chosen]
    heights, average = {grid: WhatIf.along(fit, grid) for grid in grids}, float(WhatIf(fit, {}).predictions[0])
    levels = [grid for grid in grids if isinstance(grid.feature, CategoryFeature)]
    span = span_of([np.array([average]), *(heights[grid] for grid in grids if grid not in levels)], 0.1)
    longest = max((np.abs(each - average).max() for each in heights.values()), default=0) or 1.0
    return [
        _bars(fit, grid, each, average, longest)
        if grid in levels
        else _curve(fit, grid, each, span, grid.name in shaped)
        for grid, each in heights.items()
    ]


def _bars(fit: Fit, grid: Grid, heights: Floats, average: float, longest: float) -> Bars:
    """Draws a category's levels as bars. The caption's range includes the levels that are not drawn."""
    whole = within_support(fit, Grid.of(grid.feature, most_levels=None))
    bars = [
        Bar(grid.labels[at], format_prediction(fit, heights[at]), float((heights[at] - average) / longest))
        for at in np.argsort(-heights, kind="stable")
    ]
    return Bars(grid.name, f"Predicts {describe_range(fit, whole, WhatIf.along(fit, whole))}.{grid.omission}", bars)


def _curve(fit: Fit, grid: Grid, heights: Floats, span: tuple[float, float] | None, is_shaped: bool) -> Figure:
    layers = [Layer("path" if grid.labels else "line", "fit", "", grid.places, heights)]
    if isinstance(grid.feature, NumberFeature) and not grid.cycle:
        layers.append(_spread(fit, grid.feature))
    words = shape_words(grid, heights, typical_error(fit))
    caption = f"It {words}." if is_shaped else f"Predicts {describe_range(fit, grid, heights)}."
    across = replace(axis_of(grid), span=span_of([grid.places], 0.03))
    return Figure(grid.name, caption, across, replace(target_axis(fit), span=span), layers)


def _spread(fit: Fit, feature: NumberFeature) -> Layer:
    """Draws a histogram on a square-root scale, so that a crowded bin does not hide the others."""
    ends, shares = histogram_of(fit, feature)
    least = np.ptp(usual_range(fit, feature)) / 50 or 1
    density = np.sqrt(shares / np.maximum(np.diff(ends), least))
    ends[[0, -1]] = min(ends[0], ends[1] - least), max(ends[-1], ends[-2] + least)  # A bin may hold one value.
    return Layer("spread", "guide", "", np.repeat(ends, 2)[1:-1], np.repeat(density / (density.max() or 1), 2))


def pair_figures(fit: Fit) -> list[Figure]:
    """Draws a heat map for two numbers, and otherwise a line for each of a few values of one feature."""
    if fits_one_picture(fit):
        return []
    figures = []
    for pair in pairs(fit, MAX_PAIRS):
        grids = (
            within_support(fit, Grid.of_part(fit, part, 31, _MAX_BARS, RARE_SHARE), other)
            for part, other in (pair, pair[::-1])
        )
        first, second = sorted(grids, key=_discreteness)
        heat = not (_discreteness(first) or _discreteness(second))
        figures.append(_heat_map(fit, first, second) if heat else _lines(fit, first, second))
    return figures


def _discreteness(grid: Grid) -> int:
    """Returns 0 for a number that takes many values, and more for what is better drawn as separate lines."""
    if isinstance(grid.feature, CategoryFeature):
        return 3
    return 2 if grid.labels or grid.feature.binary else 1 if grid.cycle else 0


def _title(first: Grid, second: Grid) -> str:
    return f"{isolate(first.name)} with {isolate(second.name)}"


def _heat_map(fit: Fit, *grids: Grid) -> Figure:
    first, second = (_tiled(fit, grid) for grid in grids)
    x, y = (each.ravel() for each in np.meshgrid(first.places, second.places))
    z = np.where(supported_cells(fit, first, second), WhatIf.across(fit, first, second).predictions, np.nan)
    extremes = int(np.nanargmin(z)), int(np.nanargmax(z))
    ends = (
        f"{format_prediction(fit, z[at])}, at {spelt_place(first, x[at])} and {spelt_place(second, y[at])}"
        for at in extremes
    )
    across, up = (
        replace(axis_of(grid), span=span_of([grid.places], 0.5 / (_TILES_PER_AXIS - 1))) for grid in (first, second)
    )
    caption = "It predicts from {}, to {}.".format(*ends) + " Blank where no row was." * bool(np.isnan(z).any())
    tiles, key = [Layer("heat", "fit", "", x, y, z)], tuple(format_prediction(fit, z[at]) for at in extremes)
    return Figure(_title(first, second), caption, across, up, tiles, target_axis(fit), key)


def _tiled(fit: Fit, grid: Grid) -> Grid:
    assert isinstance(grid.feature, NumberFeature)
    low, high = np.clip(usual_range(fit, grid.feature), grid.values[0], grid.values[-1])
    values = np.linspace(low, high, _TILES_PER_AXIS)
    return replace(grid, values=values, places=values)


def _lines(fit: Fit, along: Grid, other: Grid) -> Figure:
    few = usual_grid(fit, other.name, _MAX_LINES)
    predictions = WhatIf.across(fit, along, few).predictions
    heights = np.where(supported_cells(fit, along, few), predictions, np.nan).reshape(len(few.values), -1)
    layers = [
        Layer("diamonds" if along.labels else "line", tone, printable(spelt_place(few, place)), along.places, line)
        for tone, (place, line) in enumerate(zip(few.places, heights, strict=True))
    ]
    caption = f"The prediction against {isolate(along.name)}, in a colour for each {isolate(few.name)}."
    caption += along.omission + few.omission
    return Figure(_title(along, few), caption, axis_of(along), target_axis(fit), layers).with_levels_down()
