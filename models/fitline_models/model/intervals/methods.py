"""Defines prediction intervals, which say where a new row's target is likely to fall.

Each kind of uncertainty gives offsets from the sum of a row's terms. `ends` takes them to the target's units.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.errors import InvalidValuesError
from fitline_models.core.tags import stored_as
from fitline_models.model.frequency import Frequency
from fitline_models.model.intervals.encoded import Encoded, Offsets, from_roots
from fitline_models.model.linear_model import LinearMap, Model
from fitline_models.model.terms.factors.members import SeriesKeys

SCORES = np.linspace(-4, 4, 65)  # The normal scores at which `Binned` keeps its quantiles. Part of the format.
NORMAL = NormalDist()
_CELLS_AT_ONCE = 1 << 20
_REMEMBERED_LEVELS = 16


@stored_as("StudentT")
@dataclass(frozen=True, eq=False)
class StudentT:
    """Gives ± t · sigma · sqrt(1 / weight + leverage), for least squares with even, normal noise."""

    method: ClassVar[str] = "student_t"
    sigma: float
    freedom: int
    factor: Floats  # factor · factorᵀ · sigma² is the covariance of [intercept, coefficients].

    def offsets(self, level: float, rows: Encoded) -> Offsets:
        from scipy.special import stdtrit  # Slow to import, and most requests need no interval.

        half = -float(stdtrit(self.freedom, (1 - level) / 2)) * self.sigma * self.spread(rows)
        return -half, half

    def spread(self, rows: Encoded) -> Floats:
        """Returns the standard deviation of each row's error, in sigmas. The leverage is ‖[1, terms] · factor‖²."""
        project, leverage = self._projection(rows.model), np.empty(len(rows.linear))
        step = _CELLS_AT_ONCE // max(1, self.factor.shape[1])
        for start in range(0, len(leverage), step):
            some = slice(start, start + step)
            leverage[some] = np.square(project(rows.scaled[some], [each[some] for each in rows.codes])).sum(axis=1)
        return np.sqrt(1 / rows.weights + leverage)

    def _projection(self, model: Model) -> LinearMap:
        """Returns the map from a row to [1, terms] · factor. It is kept, as it takes far longer to make than to use."""
        if not self._kept or self._kept[0].encoder is not model.encoder:
            self._kept[:] = [LinearMap(model.encoder, self.factor[0], self.factor[1:])]
        return self._kept[0]

    @cached_property
    def _kept(self) -> list[LinearMap]:
        return []


@stored_as("Binned")
@dataclass(frozen=True, eq=False)
class Binned:
    """Interpolates the quantiles of residuals between bins of the prediction, for uneven or skewed noise."""

    method: ClassVar[str] = "calibrated"
    knots: Floats  # The middle of each bin, as a sum of terms.
    quantiles: Floats  # [bins, SCORES], of residuals.
    below: Floats  # By bin: the share of targets under their prediction.
    zeros: Floats  # By bin: the share of targets that are 0, if none is less.
    rows: int
    student: StudentT | None = None  # With least squares, an unusual row's interval widens as Student's would.
    roots: bool = False  # The residuals are those of square roots.

    def offsets(self, level: float, rows: Encoded) -> Offsets:
        if self.student is None:
            _rank(level, self.rows)
        if (by_bin := self._by_level.get(level)) is None:
            if len(self._by_level) >= _REMEMBERED_LEVELS:
                self._by_level.clear()
            by_bin = self._by_level[level] = self._by_bin(level)
        spread = self.student.spread(rows) if self.student else np.sqrt(rows.variance)
        below, above = (spread * np.interp(rows.linear, self.knots, each) for each in by_bin)
        return from_roots(below, above, rows) if self.roots else (below, above)

    @cached_property
    def _by_level(self) -> dict[float, Floats]:
        return {}

    def _by_bin(self, level: float) -> Floats:
        """Returns each bin's offsets. Tails are equal, unless that leaves the prediction out or one has only zeros."""
        out, at_zero = 1 - level, self.zeros >= (1 - level) / 2
        lower = np.where(at_zero, 0.0, np.clip(out / 2, self.below - level, self.below).clip(0, out))
        offsets = np.array([self._at(lower, -1), self._at(out - lower, 1)])
        offsets[0, (lower < out / 2) & ~at_zero] = 0.0
        offsets[1, lower > out / 2] = 0.0
        return offsets

    def _at(self, tails: Floats, side: int) -> Floats:
        """Returns each bin's quantile for its tail. Past the last score, it grows as a normal one would."""
        scores = np.array([-NORMAL.inv_cdf(tail) if tail > 0 else SCORES[-1] for tail in tails.clip(max=0.999)])
        within = np.array([np.interp(side * z, SCORES, each) for z, each in zip(scores, self.quantiles, strict=True)])
        middle = self.quantiles[:, len(SCORES) // 2]
        return np.asarray(middle + (within - middle) * np.maximum(1, scores / SCORES[-1]))


@stored_as("Calibrated")
@dataclass(frozen=True, eq=False)
class Calibrated:
    """Gives split-conformal intervals: the distance from `centre` that a share of held-out residuals stayed within."""

    method: ClassVar[str] = "calibrated"
    centre: float  # The median training residual, which is not 0 for a quantile.
    distances: Floats  # Sorted.
    roots: bool = False  # The residuals are those of square roots.

    def offsets(self, level: float, rows: Encoded) -> Offsets:
        count = len(self.distances)
        distance = np.interp(_rank(level, count), np.arange(count + 1), np.append(0.0, self.distances))
        half = distance * np.sqrt(rows.variance)
        below, above = self.centre - half, self.centre + half
        return from_roots(below, above, rows) if self.roots else (below, above)


def mean_root(means: Floats, noises: Floats) -> Floats:
    """Returns E √y, from E y = (E √y)² + Var √y. For low counts it is far below the root of the mean."""
    return np.sqrt(np.maximum(means - noises**2, 0.0))


@stored_as("Widening")
@dataclass(frozen=True, eq=False)
class ForecastInterval:
    """Gives centre ± t · spread · sqrt(1 + growth · steps ahead), as for noise about a random walk."""

    method: ClassVar[str] = "backtest"
    number: int  # The date's place among the numbers.
    frequency: Frequency
    last: float
    growth: float
    knots: Floats  # Sums of the terms, in rising order,
    spreads: Floats  # and the spread at each. Only format 2 has more than one.
    centre: float  # In spreads. It is not 0 for a quantile.
    freedom: float
    roots: bool = False  # The spread is that of a count's root.
    members: SeriesKeys | None = None  # If given, `spreads` has one for each of its slots instead.
    noises: Floats | None = None  # The standard deviation of a root, beside each of `spreads`.

    def offsets(self, level: float, rows: Encoded) -> Offsets:
        from scipy.special import stdtrit  # Slow to import, and most requests need no interval.

        steps = self.frequency.steps(np.append(np.nan_to_num(rows.numbers[:, self.number], nan=self.last), self.last))
        slots = rows.model.encoder.series_of(self.members, rows.scaled, rows.codes) if self.members else 0
        spread = self.spreads[slots] if self.members else np.interp(rows.linear, self.knots, self.spreads)
        spread = spread / np.sqrt(rows.weights)
        centre = self.centre * spread
        if self.noises is not None:
            means = np.exp(rows.linear)
            spread = spread * (means > 0)  # A closed day sells nothing, for sure.
            centre = mean_root(means, self.noises[slots] / np.sqrt(rows.weights)) - np.sqrt(means)
        widened = spread * np.sqrt(1 + self.growth * np.maximum(steps[:-1] - steps[-1], 0))
        half = -float(stdtrit(self.freedom, (1 - level) / 2)) * widened
        below, above = centre - half, centre + half
        return from_roots(below, above, rows) if self.roots else (below, above)


@stored_as("NoInterval")
@dataclass(frozen=True)
class NoInterval:
    """Refuses to give an interval, and says why the version has none."""

    method: ClassVar[str] = "none"
    reason: str

    def offsets(self, level: float, rows: Encoded) -> Offsets:
        raise InvalidValuesError.of_option("interval", self.reason)


Uncertainty = StudentT | Binned | Calibrated | ForecastInterval | NoInterval


def student_t(uncertainty: Uncertainty) -> StudentT | None:
    """Returns the least-squares covariance, whichever kind of interval holds it."""
    if isinstance(uncertainty, Binned):
        return uncertainty.student
    return uncertainty if isinstance(uncertainty, StudentT) else None


def ends(uncertainty: Uncertainty, level: float, rows: Encoded, never_negative: bool) -> tuple[Floats, Floats]:
    """Returns the lower and upper bounds, in the target's units."""
    link = rows.model.link
    if link.ceiling is not None:
        rows = replace(rows, linear=np.minimum(rows.linear, link.linear(np.array(link.ceiling / link.mean_factor))))
    if never_negative and link.is_identity:
        # Or the interval of a prediction far below 0 would shrink to nothing.
        least = min(0.0, uncertainty.knots[0]) if isinstance(uncertainty, Binned) else 0.0
        rows = replace(rows, linear=np.maximum(rows.linear, least))
    typical = rows.typical
    lower, upper = (link.bound(typical.linear + each) for each in uncertainty.offsets(level, typical))
    if isinstance(uncertainty, Binned | ForecastInterval):
        predictions = link.prediction(rows.linear)
        lower, upper = np.minimum(lower, predictions), np.maximum(upper, predictions)
    return (np.maximum(lower, 0.0), np.maximum(upper, 0.0)) if never_negative else (lower, upper)


def _rank(level: float, count: int) -> float:
    """Returns the conformal rank for a level: a new residual falls below the i-th of n with chance i / (n + 1)."""
    if (rank := level * (count + 1)) > count + 1e-9:
        raise InvalidValuesError.of_option(
            "interval",
            f"An interval at {level:g} needs {ceil(level / (1 - level) - 1e-9):,} held-out rows, and this "
            f"version keeps {count:,}. Ask for less, or train with more rows or a larger --test-size.",
        )
    return rank
