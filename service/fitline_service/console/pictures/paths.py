"""Descents drawn over the contours of the loss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.terms.features import NumberFeature
from fitline_models.model.version import Fit, Step
from fitline_models.reporting.wording import isolate
from fitline_service.console.pictures.contours import contours
from fitline_service.console.pictures.figure import Axis, Figure, Layer, Tone, joined, span_of

_INNER_RING = 3  # It stays in view, so that the bowl shows around a short path.


def path_series(steps: Sequence[Step], tone: Tone, label: str, trail: bool = False) -> Layer:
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
    series = [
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
        [replace(each, y=each.y + origin * each.x) for each in series],
    )
