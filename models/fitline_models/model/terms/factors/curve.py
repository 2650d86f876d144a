"""Defines a curve, which is a linear spline: straight between its knots, and flat outside them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import ClassVar, Literal, Self

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.tags import stored_as
from fitline_models.model.terms.expression import VALUE, Expression
from fitline_models.model.terms.factors.factor import Factor, Reader
from fitline_models.model.terms.features import NumberFeature

_FEW_ROWS = 8  # Up to this many, one search among all curves' knots beats a search for each curve.


@stored_as("Curve")
@dataclass(frozen=True)
class Curve(Factor):
    """Has a slot for each knot. Its columns take one of five forms, none of them ever negative:

    - `rising`: a ramp from 0 to 1 across each stretch, so that a coefficient is the curve's rise there;
    - `falling`: the same ramps, from 1 to 0;
    - `fading`: rising ramps, but the curve is back at its average by the first knot past the training range;
    - `hats`: 1 at one knot and 0 at the others, so that a coefficient is the curve's height there;
    - `hinges`: 0 up to a knot and straight from there, so that a coefficient is a change of slope.
    """

    use: ClassVar[Literal["interpolate"]] = "interpolate"
    knots: tuple[float, ...]
    form: Literal["rising", "falling", "fading", "hats", "hinges"] = "rising"

    @staticmethod
    def across(place: int, feature: NumberFeature) -> "Curve":
        """Returns a straight line that stops at the ends of the training range."""
        return Curve(place, (feature.low, feature.high if feature.high > feature.low else feature.low + feature.scale))

    def names(self, feature: NumberFeature) -> tuple[str, ...]:
        knots = [_moment(each) if feature.kind == "date" else f"{each:.12g}" for each in self.knots]
        if self.form == "hats":
            return tuple(f"curve({feature.name})[{knot}]" for knot in knots)
        if self.form == "hinges":
            return tuple(f"curve({feature.name})[{knot}..]" for knot in knots[:-1])
        ends = (pair[::-1] if self.form == "falling" else pair for pair in pairwise(knots))
        return tuple(f"curve({feature.name})[{start}..{end}]" for start, end in ends)

    def expression(self, feature: NumberFeature) -> Expression:
        return Expression("position", (VALUE, *self.knots))

    def table(self, feature: NumberFeature, coefficients: Floats) -> Floats:
        if self.form == "hats":
            return coefficients
        if self.form == "hinges":  # Each would rise by 1 across all the knots.
            shares = np.diff(self.knots) / (self.knots[-1] - self.knots[0])
            coefficients = (np.cumsum(coefficients, axis=0).T * shares).T
        order = slice(None, None, -1 if self.form == "falling" else 1)
        table = np.zeros((len(self.knots), *coefficients.shape[1:]))
        table[order][1:] = coefficients[order].cumsum(axis=0)
        if self.form == "fading":
            within = max(1, bisect_right(self.knots, feature.high))
            table[within:] = table[:within].mean(axis=0)
        return table

    @classmethod
    def reader(cls, factors: Sequence[Self], features: Sequence[NumberFeature]) -> Reader:
        knots = [np.array(each.knots) for each in factors]
        lows, highs = np.array([(each[0], each[-1]) for each in knots]).T.copy()[:, None]
        curves, counts = np.arange(len(knots)), [len(each) - 1 for each in knots]
        starts, widths = np.concatenate([each[:-1] for each in knots]), np.concatenate(list(map(np.diff, knots)))
        firsts = np.cumsum(counts) - counts
        # Complex numbers sort by their real part first: here by curve, and then by knot.
        keys = (np.repeat(curves, counts) + 1j * starts)[1:]
        real, places = curves[None] + 0j, np.concatenate([np.arange(count, dtype=float) for count in counts])

        def read(filled: Floats, raw: Floats) -> Floats:
            values = np.minimum(np.maximum(filled, lows), highs)
            if len(values) <= _FEW_ROWS:
                stretches = keys.searchsorted(real + 1j * values, "right")
            else:
                found = [each[1:-1].searchsorted(column, "right") for each, column in zip(knots, values.T, strict=True)]
                stretches = np.array(found).T + firsts
            positions: Floats = places.take(stretches) + (values - starts.take(stretches)) / widths.take(stretches)
            return positions

        return read


def _moment(days: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))
    return moment.isoformat().removesuffix("T00:00:00")
