"""Defines a picture as data: its axes, and its layers of marks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.version import Fit
from fitline_models.reporting.profiles import Grid

Tone = Literal["data", "fit", "alert", "guide"] | int  # A number picks from the palette for groups.
Mark = Literal[
    "points", "crosses", "diamonds", "line", "thread", "dashes", "path", "rings", "band", "ranges", "mesh", "heat",
    "spread",  # From 0 to 1, along the foot of the picture.
]  # fmt: skip
PALETTE_SIZE = 8


@dataclass(frozen=True)
class Axis:
    title: str
    kind: Literal["number", "integer", "log", "date", "month", "category"] = "number"
    labels: tuple[str, ...] = ()  # A category's names, which stand at 0, 1, 2 and so on.
    span: tuple[float, float] | None = None  # What lies outside is cut off. None shows everything.


@dataclass(frozen=True, eq=False)
class Layer:
    """Holds one set of marks. NaN breaks a line. Layers with the same label share an entry in the legend."""

    mark: Mark
    tone: Tone
    label: str
    x: Floats
    y: Floats
    z: Floats | None = None  # The top of a band, or the height in a picture with three axes.
    # In a replay, a trail is drawn as far as the chosen step, and frames hold a `y` for each step.
    trail: bool = False
    frames: Floats | None = None


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str  # Says what there is to see, also to those who cannot see it.
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    z: Axis | None = None
    key: tuple[str, ...] = ()  # What a heat map's palest and deepest colours stand for.

    @property
    def is_solid(self) -> bool:
        return any(each.mark == "mesh" for each in self.layers)

    def with_levels_down(self) -> "Figure":
        """Swaps the axes if x is a category, so that its levels run down the side, where their names have room."""
        if self.x.kind != "category":
            return self
        return replace(self, x=self.y, y=self.x, layers=[replace(each, x=each.y, y=each.x) for each in self.layers])


def target_axis(fit: Fit) -> Axis:
    target = fit.record.target
    if fit.model.link.function == "logit":
        return Axis(f"Probability that {target.name} is {(target.spelling.classes or ['1'])[-1]}")
    return Axis(target.name)


def axis_of(grid: Grid) -> Axis:
    if grid.labels:
        return Axis(grid.name, "category", tuple(label[:3] for label in grid.labels) if grid.cycle else grid.labels)
    if grid.cycle:
        return Axis(grid.name, "month") if grid.cycle == "yearly" else Axis("Hour", "integer")
    return Axis(grid.name, grid.feature.kind)


def span_of(values: Iterable[Floats], margin: float = 0.06) -> tuple[float, float] | None:
    """Returns a little more than the range of the finite values."""
    everything = np.concatenate([np.ravel(each) for each in values])
    known = everything[np.isfinite(everything)]
    if not len(known):
        return None
    low, high = float(known.min()), float(known.max())
    room = margin * (high - low) or abs(high) * margin or 1.0
    return low - room, high + room


def joined(strokes: Floats) -> Floats:
    """Joins the rows of `strokes` into one line, with a NaN after each to break it."""
    return np.column_stack([strokes, np.full(len(strokes), np.nan)]).ravel()
