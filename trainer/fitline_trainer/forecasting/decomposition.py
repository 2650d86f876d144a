"""Takes series apart by backfitting: a level, cycles, special days, other columns, steps and outliers.

Where effects multiply, each is estimated from ratios to the level and not from logarithms, so that zeros count and
the forecast is a mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.model.terms.expression import evaluate
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.term import Term
from fitline_trainer.design.panel import Panel
from fitline_trainer.forecasting import seasons
from fitline_trainer.forecasting.levels import TINY, disturbances, filled, idle_ends, local_level, mean
from fitline_trainer.forecasting.regression import Regression
from fitline_trainer.forecasting.seasons import SeasonIndex
from fitline_trainer.forecasting.structure import Structure, cycles
from fitline_trainer.ingest.series.gaps import CLOSED_EVENTS

LOG_ZERO = -1_000.0  # A logarithm whose exponential is exactly 0.
_LEAST_FACTOR = 0.01  # No effect but LOG_ZERO multiplies by less.


class Decomposition:
    """Decomposes each series, divided by its own scale. Effects are logarithms if `log`, and else in that scale."""

    def __init__(self, panel: Panel, structure: Structure, log: bool, own_scales: bool) -> None:
        self._panel, self._structure, self._log = panel, structure, log
        series, actual, known = panel.series, np.nan_to_num(panel.actual), panel.present
        season, days = series.season - len(series.closed), series.frequency.days
        self._width = max(8, 4 * season + 1 if 1 <= days < 7 else season)  # The local level's window, in rows.
        self._lasting = 3 if days >= 7 else max(7, round(1 / days))  # So many rows make a run a new level.
        self._reach = max(2 * self._lasting, round(min(70 / days, 14 / days + 70)))  # Half the median's window.

        self._cycles = [(each, self._season_index(each)) for each in cycles(panel)]
        self._season = season if self._cycles else 1
        self._days = [(each, self._season_index(each)) for each in structure.special_days(panel)]
        self._sold = known & (actual != 0)
        before, self.stopped = idle_ends(known & ~self._sold, known, self._lasting + 7 * (days < 7))
        self.idle, known = before | self.stopped, known & ~(before | self.stopped)
        self._closed: dict[object, Mask] = {each: self._never_sold(index, known) for each, index in self._cycles if log}
        for each, index in self._cycles if log else ():
            known = known & ~self._closed[each][:, index.slots]
        self.known: Mask = known
        self._weights: Floats = np.where(known, 1.0 if panel.weights is None else panel.weights, 0.0)

        sizes = np.abs(actual if log else actual - mean(actual, known))
        self.scale = mean(sizes, known, 1 if own_scales or log else (0, 1)) * np.ones((len(actual), 1))
        self.scale[self.scale == 0] = 1.0
        self._values, self._total = actual / self.scale, np.zeros_like(actual)
        self._parts: dict[object, Floats] = {}
        self._tables: dict[Season | Holiday, Floats] = {}
        self._slopes: Mapping[Term, Floats] = {}
        self.outliers, self._special, self.steps = np.zeros_like(known), np.zeros_like(known), np.zeros_like(actual)

    def fit(self, pairs: bool) -> "Decomposition":
        """Backfits the components. Outliers count only at first, as other columns or special days may explain them."""
        self._find_disturbances(steps=False)
        if (regression := self._structure.with_waves(self._panel, yearly=False)).groups:
            self._regress(regression, first=True)
        self._fit_seasons([*self._cycles, *self._days], first=True)
        if self._special.any():  # They had bent the level around them.
            self._fit_seasons(self._days, first=True)
        regression = self._structure.with_waves(self._panel, yearly=True)
        for last in (False, True):
            self._find_disturbances(steps=True)
            if last and pairs and self._structure.sides:
                adjusted, weights, level = self.adjusted()
                found = self._structure.pairs(self._panel, self._deviations(adjusted, level), weights > 0)
                regression = replace(regression, groups=regression.groups + found)
            if regression.groups:
                self._regress(regression, first=False)
            self._fit_seasons([*self._cycles, *self._days * last], first=False)
        return self

    def adjusted(self) -> tuple[Floats, Floats, Floats]:
        """Returns the series without their effects and steps, each cell's weight, and the local level."""
        values, weights = self._without(self._total + self.steps)
        weights = weights * ~self.outliers
        ordinary = np.where(
            self._special, weights * _LEAST_FACTOR, weights
        )  # A day's own effect would absorb any level.
        return values, weights, local_level(values, ordinary, self._width, self._log)

    @property
    def effects(self) -> dict[Term, Floats]:
        """Returns each term's [series, columns] of coefficients, in the units of the stored model."""
        effects = {Term.of(factor): table for factor, table in self._tables.items()}
        for factor, table in self._tables.items() if self._log else ():
            effects[Term.of(factor)] = np.where(
                self._closed.get(factor, table <= np.log(_LEAST_FACTOR)), LOG_ZERO, table
            )
        scale = 1.0 if self._log else self.scale
        return {term: each * scale for term, each in (effects | dict(self._slopes)).items()}

    def _season_index(self, factor: Season | Holiday) -> SeasonIndex:
        dates = self._panel.dates
        slots: Ints = evaluate(factor.expression(None), dates, dates).astype(np.intp)  # type: ignore[arg-type]
        return SeasonIndex(slots, len(factor.labels))

    def _never_sold(self, index: SeasonIndex, known: Mask) -> Mask:
        """Returns [series, slots]: whether a slot's latest rows are all 0, and too many to be chance."""
        sold, rows = index.sums(self._sold)[:, ::-1], index.sums(known)[:, ::-1]
        zeros = (rows * (np.cumsum(sold, axis=1) == 0)).sum(axis=1)
        return np.asarray(zeros * mean(self._sold, known) >= np.maximum(CLOSED_EVENTS, (rows.sum(axis=1) - zeros) / 4))

    def _without(self, effects: Floats) -> tuple[Floats, Floats]:
        """Returns the values without these effects, and weights. A cell that they all but close says little."""
        if not self._log:
            return self._values - effects, self._weights
        factors = np.exp(effects)
        return self._values / factors, self._weights * np.minimum(factors, 1)

    def _deviations(self, values: Floats, level: Floats) -> Floats:
        return (values - level) / (level + TINY) if self._log else values - level

    def _put(self, part: object, effects: Floats) -> None:
        self._total += effects - self._parts.get(part, 0.0)
        self._parts[part] = effects

    def _find_disturbances(self, steps: bool) -> None:
        values, weights = self._without(self._total)
        if not self.known.all():
            values = np.where(self.known, values, local_level(values, weights, self._width, self._log))
        rules = self._reach, self._lasting, self._season, self._log
        self.outliers, shifts = disturbances(values, self.known, self._sold, *rules)
        if len(values) > 1:  # A day that is an outlier for all the series may show only in their mean.
            seen = np.asarray((ordinary := self.known & ~self.outliers).any(axis=0, keepdims=True))
            self.outliers |= self.known & disturbances(filled(mean(values, ordinary, 0), seen), seen, seen, *rules)[0]
        if steps:
            self.steps = shifts

    def _fit_seasons(self, factors: Sequence[tuple[Season | Holiday, SeasonIndex]], first: bool) -> None:
        _, _, level = self.adjusted()
        weights = self._weights * (level / (level + 0.3) if self._log else 1.0)  # Low counts are noisier, by share.
        usual, days = weights * ~self.outliers, SeasonIndex((np.floor(self._panel.dates + 1e-9) % 7).astype(np.intp), 7)
        for factor, index in factors:
            values, shares = self._without(self._total + self.steps - self._parts.get(factor, 0.0))
            deviations = self._deviations(values, level)
            if factor.cycle:
                table = seasons.cycle(deviations, usual * shares, index)
            else:
                named, counted = factor.reach if isinstance(factor, Holiday) else None, weights if first else usual
                table = seasons.special_days(deviations, counted * shares, ~self.outliers, days, index, named)[:, None]
                table = table * np.array(list(map(bool, factor.labels)))
            table = np.log(np.maximum(1 + table, _LEAST_FACTOR)) if self._log else table
            self._tables[factor] = table[:, -1]
            self._put(factor, table[:, index.turns if factor.cycle else 0, index.slots])
        special = [self._parts[each] for each, _ in self._days if each in self._parts]
        self._special = np.any(special, axis=0) & self.known

    def _regress(self, regression: Regression, first: bool) -> None:
        values, weights, level = self.adjusted()
        weights = self._weights if first else weights
        residuals = np.where(weights > 0, values, level)
        if self._log:  # Logarithms come close to large effects, and Fisher scoring then makes them those of the mean.
            raised = level + 0.05
            residuals = np.log(residuals + 0.05) if first else np.log(raised) + (residuals - level) / raised
        index = self._cycles[-1][1] if self._cycles else SeasonIndex(np.zeros(len(self._panel.dates), np.intp), 1)
        response = residuals + self._parts.get(Regression, 0.0)
        self._slopes, fitted = regression.fit(self._panel, response, weights, residuals, index)
        self._put(Regression, fitted)
