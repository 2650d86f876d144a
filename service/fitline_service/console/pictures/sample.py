"""The version's sample of points, as series."""

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.version import Fit, Points
from fitline_models.reporting.profiles import Grid
from fitline_service.console.pictures.figure import Layer, Tone

_GOLDEN = 0.6180339887


def scatter(
    points: Points, x: Floats, y: Floats, z: Floats | None = None, tone: Tone = "data", label: str = "Rows"
) -> list[Layer]:
    """Draws the rows that have a place, with the outliers marked by shape as well as colour."""
    placed, outlier = np.isfinite(x) & np.isfinite(y), np.array(points.outlier, dtype=bool)
    usual, odd = placed & ~outlier, placed & outlier
    series = [
        Layer("points", tone, label, x[usual], y[usual], None if z is None else z[usual]),
        Layer("crosses", "alert", "Outliers", x[odd], y[odd], None if z is None else z[odd]),
    ]
    return [each for each in series if len(each.x)]


def along(grid: Grid, points: Points, spread: float = 0.5) -> Floats:
    """Returns each point's place on the grid's axis. A category's points fan out, so as not to hide each other."""
    places = grid.place(points.values[grid.feature.name])
    if grid.labels:
        places += spread * ((np.arange(len(places)) * _GOLDEN + 0.5) % 1 - 0.5)
    return places


def against(grid: Grid, points: Points | None) -> list[Layer]:
    """Draws the target against one feature."""
    return scatter(points, along(grid, points), np.array(points.actual)) if points else []


def sample_note(fit: Fit) -> str:
    """Returns a sentence for the caption, if the points are not all the rows."""
    used = fit.record.rows.used
    if fit.points and len(fit.points.actual) < used:
        return f" The points are a sample: {len(fit.points.actual):,} of {used:,} rows."
    return ""
