"""How far the predictions are from the truth."""

from dataclasses import replace

import numpy as np

from fitline_models.core.text import counted
from fitline_models.model.version import Fit
from fitline_service.console.pictures.figure import Axis, Figure, Layer, span_of, target_axis
from fitline_service.console.pictures.sample import sample_note, scatter


def miss_figures(fit: Fit) -> list[Figure]:
    """Draws predicted against actual: by tenth for a family, and otherwise row by row, with the residuals."""
    if tenths := fit.record.metrics.tenths:
        ranks, target = np.arange(1.0, len(tenths) + 1), target_axis(fit)
        series = [
            Layer("path", "fit", "Predicted", ranks, np.array([each.predicted for each in tenths])),
            Layer("diamonds", "alert", "Actual", ranks, np.array([each.actual for each in tenths])),
        ]
        caption = (
            "Rows are in ten groups by their prediction. A steep rise ranks well, and diamonds on the line are true."
        )
        return [Figure("Actual against predicted, by tenth", caption, Axis("Tenth", "integer"), target, series)]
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
