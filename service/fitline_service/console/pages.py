"""The version page, which is also the report, and the sweep's page."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fitline_models.summary.trials import Sweep
from fitline_models.text import listing
from fitline_models.version.recipe import Recipe
from fitline_models.version.version import Version
from fitline_service.console.pictures.fitted import by_effect, effect_figures, fitted_figure
from fitline_service.console.pictures.misses import miss_figures
from fitline_service.console.pictures.replay import replay_of
from fitline_service.console.pictures.sweeping import sweep_figures
from fitline_service.console.rendering import render_alone


def report(version: Version, with_points: bool = True) -> str:
    return render_alone("report.html", **version_context(version, with_points))


@np.errstate(all="ignore")
def sweep_page(sweep: Sweep) -> str:
    return render_alone("sweep.html", sweep=sweep, figures=sweep_figures(sweep))


@np.errstate(all="ignore")  # What overflows is not drawn.
def version_context(version: Version, with_points: bool) -> dict[str, Any]:
    """What `fit.html` shows. Withheld points are dropped here, before anything can read them."""
    fit = version.fit if with_points else replace(version.fit, points=None)
    return {
        "version": replace(version, fit=fit),
        "record": fit.record,
        "withheld": version.fit.points is not None and not with_points,
        "options": chosen_options(fit.record.recipe),
        "reference_levels": fit.model.encoder.reference_levels,
        "strongest": by_effect(fit.record),
        "fitted": fitted_figure(fit),
        "effects": effect_figures(fit),
        "misses": miss_figures(fit),
        "replay": replay_of(fit),
    }


def changed_options(recipe: Recipe) -> dict[str, Any]:
    """The options that are not at their defaults."""
    return {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe, name, None)}


def chosen_options(recipe: Recipe) -> dict[str, str]:
    """`changed_options`, in words."""
    return {
        name: "yes" if value is True else listing(value, 12) if isinstance(value, tuple) else str(value)
        for name, value in changed_options(recipe).items()
    }
