"""Draws the descent step by step. Every step shown is one that the optimizer recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.text import counted
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.expression import evaluate
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.features import NumberFeature
from fitline_models.model.version import Fit, Step
from fitline_models.reporting.profiles import Grid, WhatIf, in_own_units
from fitline_models.reporting.shapes import shape_terms
from fitline_models.reporting.training import update_rule
from fitline_models.reporting.wording import number
from fitline_service.console.pictures.contours import path_layer, paths_figure
from fitline_service.console.pictures.figure import PALETTE_SIZE, Axis, Figure, Layer, axis_of, span_of, target_axis
from fitline_service.console.pictures.fitted import prediction_layer, scatter_against

MAX_STEPS = 150
_MIN_STEPS_TO_WATCH = 5


@dataclass(frozen=True)
class Replay:
    readouts: list[str]  # One for each stop of the slider.
    figures: list[Figure]
    note: str


def replay_of(fit: Fit) -> Replay | None:
    if not (steps := thinned(fit.history)):
        return None
    weights, biases = np.array([step.weights for step in steps]), np.array([step.bias for step in steps])
    figures = []
    if (
        len(fit.model.features) == 1
        and len(fit.model.encoder.parts) == 1
        and weights.shape[1] == fit.model.encoder.size
    ):
        figures.append(_fit_by_step(fit, weights, biases))
    if weights.size and not shape_terms(fit):  # A curve's coefficients mean nothing one by one.
        path = paths_figure(fit, [path_layer(steps, "fit", "Steps taken", trail=True)])
        figures.append(_weights(fit, steps, path) if isinstance(path, str) else path)
    note = f"It was fitted by {update_rule(fit.record.training)}, and every step shown is a real one."
    if len(steps) < len(fit.history):
        note += f" The slider stops at {len(steps)} of them."
    if rate := _slower_rate(fit, steps):
        note += f" To watch a slower descent, train with --optimizer batch --learning-rate {rate:.1g}."
    return Replay([_readout(step) for step in steps], [*figures, _loss(fit, steps)], note)


def _slower_rate(fit: Fit, steps: Sequence[Step]) -> float | None:
    """Suggests a learning rate if least squares converged too fast to watch. Standardised terms have curvature ≤ 1."""
    recipe, falls = fit.record.recipe, np.array([step.loss - steps[-1].loss for step in steps])
    if (
        recipe.loss != "squared"
        or recipe.term
        or recipe.no_scale
        or (falls > 0.01 * falls[0]).sum() >= _MIN_STEPS_TO_WATCH
    ):
        return None
    return min(0.05, 0.5 / max(1, fit.model.encoder.size))


def thinned(history: Sequence[Step]) -> list[Step]:
    """Returns at most `MAX_STEPS`, closest together at the start, where most happens. Both ends are kept."""
    if len(history) <= MAX_STEPS:
        return list(history)
    ranks = np.arange(MAX_STEPS)
    skipped = (len(history) - MAX_STEPS) * ranks**3 // (MAX_STEPS - 1) ** 3
    return [history[index] for index in ranks + skipped]


def loss_axis(losses: Floats) -> Axis:
    """Returns an axis that is logarithmic if the losses differ by orders of magnitude."""
    positive = losses[np.isfinite(losses) & (losses > 0)]
    steep = len(positive) and positive.min() < positive.max() / 50 and losses.min() > 0
    return Axis("Loss (log scale)", "log") if steep else Axis("Loss")


def epochs_and_losses(steps: Sequence[Step]) -> tuple[Floats, Floats]:
    return np.array([step.epoch for step in steps], float), np.array([step.loss for step in steps], float)


def _readout(step: Step) -> str:
    weight = f", weight {number(step.weights[0], 6)}" if len(step.weights) == 1 else ""
    return f"Epoch {step.epoch:,}: loss {number(step.loss, 6)}{weight}, bias {number(step.bias, 6)}"


def _fit_by_step(fit: Fit, weights: Floats, biases: Floats) -> Figure:
    straight = all(term.is_straight for term in fit.model.encoder.terms) and fit.model.link.is_identity
    grid = Grid.of(fit.model.features[0], 2 if straight else 41)
    terms = WhatIf(fit, {grid.feature.name: grid.values}).raw_terms()
    frames = fit.model.in_target_units(weights @ terms.T + biases[:, None])
    final, points = prediction_layer(fit, grid, label="At this step"), scatter_against(grid, fit.points)
    heights = [final.y, *(each.y for each in points)]
    # The start is in view if that leaves the data a fair part of the picture.
    near, wide = span_of(heights), span_of([*heights, frames[0]])
    span = wide if near and wide and np.ptp(wide) < 3 * np.ptp(near) else near
    return Figure(
        "The fit settling",
        "What the model predicted after the chosen epoch.",
        axis_of(grid),
        replace(target_axis(fit), span=span),
        [replace(final, frames=frames), *points],
    ).with_levels_down()


def _weights(fit: Fit, steps: Sequence[Step], why_no_contours: str) -> Figure:
    epochs, _ = epochs_and_losses(steps)
    encoder, weights = in_own_units(fit.model.encoder.fixed), np.array([step.weights for step in steps])
    widths = np.ones(encoder.size)
    for term, columns in encoder.columns.items():
        widths[columns] = np.prod([_range(encoder, factor) for factor in term.factors])
    courses = (weights * widths[: weights.shape[1]]).T
    largest = np.argsort(-np.abs(courses[:, -1]), kind="stable")[:PALETTE_SIZE]
    layers = [
        Layer("path", tone, encoder.term_names[term], epochs, courses[term], trail=True)
        for tone, term in enumerate(largest)
    ]
    which = "Each weight" if len(layers) == encoder.size else f"Each of {len(layers)} of the weights"
    return Figure(
        "The weights settling",
        f"{which}, times its term's range, so that they can be compared. {why_no_contours}",
        Axis("Epoch", "integer"),
        Axis("Weight × range"),
        layers,
    )


def _range(encoder: Encoder, factor: Factor) -> float:
    """Returns how far a factor's column varies over the training range."""
    if factor.use != "multiply" or not isinstance(feature := encoder.feature_of(factor), NumberFeature):
        return 1.0
    values = np.linspace(feature.low, feature.high, 101)
    return float(np.ptp(1.0 * evaluate(factor.expression(feature) or 0.0, values, values))) or 1.0


def _loss(fit: Fit, steps: Sequence[Step]) -> Figure:
    epochs, losses = epochs_and_losses(steps)
    first, last = steps[0], steps[-1]
    caption = f"The loss went from {number(first.loss)} to {number(last.loss)} in {counted(last.epoch, 'epoch')}."
    recipe = fit.record.recipe
    if recipe.optimizer == "auto" and recipe.loss != "squared" and (np.diff(losses) > 0).any():
        caption += " It can rise, because the optimizer adjusts the shape of this loss as it goes."
    return Figure(
        "Loss by epoch",
        caption,
        Axis("Epoch", "integer"),
        loss_axis(losses),
        [Layer("path", "fit", "", epochs, losses, trail=True)],
    )
