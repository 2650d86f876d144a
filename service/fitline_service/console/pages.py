"""Builds the version page, which is also the report, and the sweep's page."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fitline_models.core.text import listing
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import CategoryFeature
from fitline_models.model.version import Version
from fitline_models.reporting.coefficients import coefficient_table, effect_note
from fitline_models.reporting.effects import level_table
from fitline_models.reporting.equation import equation_notes, equation_parts
from fitline_models.reporting.shapes import choices, pairs, shape_terms, strongest_parts
from fitline_models.reporting.training import score_table, training_notes, worst_series_table
from fitline_models.reporting.trials import Sweep
from fitline_models.reporting.verdict import headline, verdict
from fitline_models.reporting.wording import isolate
from fitline_service.console.pictures.effects import effect_figures, pair_figures
from fitline_service.console.pictures.fitted import by_effect, fitted_figure, residual_figures
from fitline_service.console.pictures.forecast import forecast_figures
from fitline_service.console.pictures.replay import replay_of
from fitline_service.console.pictures.sweep import sweep_figures
from fitline_service.console.rendering import render_alone


def report(version: Version, with_points: bool = True) -> str:
    return render_alone("report.html", **version_context(version, with_points))


@np.errstate(all="ignore")
def sweep_page(sweep: Sweep) -> str:
    return render_alone("sweep.html", sweep=sweep, figures=sweep_figures(sweep))


@np.errstate(all="ignore")  # What overflows is not drawn.
def version_context(version: Version, with_points: bool) -> dict[str, Any]:
    """Returns what `fit.html` shows. Withheld points are dropped here, before anything can read them."""
    withheld = version.fit.points is not None and not with_points
    if not with_points:
        timeline = version.fit.timeline and replace(version.fit.timeline, history=None, backtests=())
        version = replace(version, fit=replace(version.fit, points=None, timeline=timeline))
    forecasts = forecast_figures(version)  # They are totals, and need the series' own labels.
    version = version if with_points else _without_labels(version)
    fit, record = version.fit, version.fit.record
    keys = record.series.keys if record.series else ()  # They act together, so no one of them has an effect.
    tables = {
        "Columns with many values": level_table(fit.model, with_points),
        "What the backtest missed most": worst_series_table(fit, with_points),
    }
    return {
        "version": version,
        "record": record,
        "withheld": withheld,
        "verdict": verdict(fit),
        "headline": headline(fit),
        "choices": choices(fit),
        "equation": equation_parts(fit),
        "equation_notes": list(equation_notes(fit)),
        "coefficients": coefficient_table(fit),
        "scores": score_table(record),
        "training_notes": list(training_notes(record)),
        "options": chosen_options(record.recipe),
        "strongest": [each for each in by_effect(record) if each.name not in keys],
        "effect_note": effect_note(fit),
        "has_shapes": bool(shape_terms(fit)),
        "forecasts": forecasts,
        "tables": [(label, table) for label, table in tables.items() if table],
        "fitted": fitted_figure(fit),
        "effects": effect_figures(fit),
        "part_count": len(strongest_parts(fit)),
        "pairs": pair_figures(fit),
        "pair_count": len(pairs(fit)),
        "misses": residual_figures(fit),
        "replay": replay_of(fit),
    }


def _without_labels(version: Version) -> Version:
    """Numbers the levels of each category that has many, as their labels may be people."""
    model = version.fit.model
    features = tuple(
        replace(each, levels=tuple(f"#{at + 1}" for at in range(len(each.levels))))
        if isinstance(each, CategoryFeature) and each.many_levels
        else each
        for each in model.features
    )
    if features == model.features:
        return version
    model = replace(model, encoder=replace(model.encoder, features=features))
    return replace(version, fit=replace(version.fit, model=model))


def changed_options(recipe: Recipe) -> dict[str, Any]:
    """Returns the options that are not at their defaults."""
    return {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe, name, None)}


def option_pairs(recipe: Recipe) -> list[tuple[str, str]]:
    """Returns the changed options as a form sends them."""
    return [
        (name, "true" if each is True else str(each))
        for name, value in changed_options(recipe).items()
        for each in _values(value)
    ]


def chosen_options(recipe: Recipe) -> dict[str, str]:
    """Returns the changed options in words."""
    return {
        name: "yes" if value is True else listing([isolate(str(each)) for each in _values(value)], 12)
        for name, value in changed_options(recipe).items()
    }


def _values(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)
