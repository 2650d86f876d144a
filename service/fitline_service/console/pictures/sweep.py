"""Draws the fits of a sweep side by side."""

from dataclasses import replace

import numpy as np

from fitline_models.core.text import listing
from fitline_models.model.recipe import flag
from fitline_models.model.version import Fit
from fitline_models.reporting.profiles import Grid
from fitline_models.reporting.trials import Sweep
from fitline_models.reporting.wording import isolate
from fitline_service.console.pictures.contours import path_layer, paths_figure
from fitline_service.console.pictures.figure import PALETTE_SIZE, Axis, Figure, Layer, axis_of, span_of, target_axis
from fitline_service.console.pictures.fitted import by_effect, prediction_layer, sample_note, scatter_against
from fitline_service.console.pictures.replay import epochs_and_losses, loss_axis, thinned


def sweep_figures(sweep: Sweep) -> list[Figure]:
    fits = [(index, trial.fit) for index, trial in enumerate(sweep.trials) if trial.fit]
    curves = [_curves(sweep, fits), _errors(sweep)] if fits else []
    figures = (
        [_losses(sweep), _paths(sweep, fits), *curves] if sweep.about_descent else [*curves, _effects(sweep, fits)]
    )
    return [figure for figure in figures if figure]


def _values(sweep: Sweep) -> Axis:
    return Axis(flag(sweep.option), "category", tuple(trial.value for trial in sweep.trials))


def _curves(sweep: Sweep, fits: list[tuple[int, Fit]]) -> Figure | None:
    first = fits[0][1]
    features = {feature.name: feature for feature in first.model.features}
    if not features:
        return None
    grid = Grid.of(features[by_effect(first.record)[0].name], 241)
    layers = [prediction_layer(fit, grid, index, sweep.trials[index].value) for index, fit in fits]
    height, caption = target_axis(first), f"The prediction for each value of {flag(sweep.option)}."
    if len(features) > 1:
        caption += f" The strongest feature, {isolate(grid.name)}, moves; the others stay at their averages."
    elif points := scatter_against(grid, first.points):
        # A wild curve may leave the picture, so that it does not flatten the data.
        rows = np.concatenate([each.y for each in points])
        shown = [each.y if np.ptp(each.y) < 1.5 * np.ptp(rows) else np.median(each.y, keepdims=True) for each in layers]
        height = replace(height, span=span_of([rows, *shown], 0.1))
        layers, caption = layers + points, caption + sample_note(first)
    return Figure("The fits", caption + grid.omission, axis_of(grid), height, layers).with_levels_down()


def _errors(sweep: Sweep) -> Figure:
    scores = [trial.fit.record.metrics if trial.fit else None for trial in sweep.trials]
    places = np.arange(len(scores), dtype=float)
    train = np.array([each.train.rmse if each else None for each in scores], dtype=float)
    test = np.array([each.test.rmse if each and each.test else None for each in scores], dtype=float)
    layers, caption = [Layer("path", "guide", "Training rows", places, train)], "Lower is better."
    if np.isfinite(test).any():
        layers.append(Layer("path", "fit", "Held-out rows", places, test))
    if len(layers) > 1 and sweep.option in ("degree", "l1", "l2"):
        caption += " Where the training error falls and the held-out error rises, the model is overfitting."
    kind = loss_axis(np.concatenate([each.y[np.isfinite(each.y)] for each in layers])).kind
    height = Axis("RMSE (log scale)" if kind == "log" else "RMSE", kind)
    return Figure("The errors", caption, _values(sweep), height, layers)


def _losses(sweep: Sweep) -> Figure | None:
    layers = [
        Layer(
            "line" if trial.fit else "dashes",
            index,
            trial.value if trial.fit else f"{trial.value} (diverged)",
            *epochs_and_losses(thinned(trial.history)),
        )
        for index, trial in enumerate(sweep.trials)
        if trial.history
    ]
    if not layers:
        return None
    # A diverging loss leaves by the top for good, so that it neither flattens the others nor scribbles on them.
    shown = np.concatenate([each.y if each.mark == "line" else each.y[:1] for each in layers])
    height = loss_axis(shown)
    if any(each.mark == "dashes" for each in layers):
        low, high = float(shown.min()), float(shown.max())
        span = (low / 1.5, high * 5) if height.kind == "log" else (0, high * 1.5)
        height, layers = replace(height, span=span), [_until_above(each, span[1]) for each in layers]
    caption = "A good setting falls fast and levels off. A slow one is still falling; a diverging one climbs."
    if at_once := [trial.value for trial in sweep.trials if len(trial.history) < 2 and not trial.fit]:
        caption += f" With {listing(at_once)} it diverged at once, so there is no curve."
    epochs, last = Axis("Epoch", "integer"), 2 * max(map(_last_move, layers)) + 2
    if last < max(each.x[-1] for each in layers):
        epochs, caption = replace(epochs, span=(0, last)), f"{caption} Later epochs change little, and are not shown."
    return Figure("Loss by epoch", caption, epochs, height, layers)


def _until_above(loss: Layer, top: float) -> Layer:
    above = np.flatnonzero(loss.y > top)
    return replace(loss, x=loss.x[: above[0] + 1], y=loss.y[: above[0] + 1]) if len(above) else loss


def _last_move(loss: Layer) -> float:
    """Returns the last epoch whose loss is more than a hundredth away from the final one."""
    return float(loss.x[np.abs(loss.y - loss.y[-1]) > 0.01 * loss.y[-1]].max(initial=0))


def _paths(sweep: Sweep, fits: list[tuple[int, Fit]]) -> Figure | None:
    """Draws every fit's descent over one set of contours, as an option of the optimizer does not move them."""
    if not sweep.only_term:
        return None
    paths = [path_layer(thinned(fit.history), index, sweep.trials[index].value) for index, fit in fits]
    best = min((fit for _, fit in fits), key=lambda fit: fit.history[-1].loss)
    figure = paths_figure(best, paths)
    if isinstance(figure, str):
        return None
    if sweep.option in ("init_weight", "init_bias") and not best.record.recipe.no_scale:
        units = " The starts were given for standardised columns, and are drawn in the data's own units."
        return replace(figure, caption=figure.caption + units)
    return figure


def _effects(sweep: Sweep, fits: list[tuple[int, Fit]]) -> Figure | None:
    if not fits or len(fits[0][1].record.features) < 2:
        return None
    places = np.array([index for index, _ in fits], dtype=float)
    effects = [{each.name: each.effect for each in fit.record.features} for _, fit in fits]
    names = [each.name for each in by_effect(fits[0][1].record)[:PALETTE_SIZE]]
    layers = [
        Layer("path", tone, name, places, np.array([each.get(name) for each in effects], dtype=float))
        for tone, name in enumerate(names)
    ]
    caption = "How much each of the strongest features moves the prediction, beside the target's own spread."
    return Figure("The effects", caption, _values(sweep), Axis("Effect"), layers)
