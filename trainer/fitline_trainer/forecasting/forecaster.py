"""Fits a forecast to a panel, at each origin of the backtest and at its end, and makes a model of each fit.

A series' forecast is a path of its level plus its effects. The terms that all series share are a model's fixed terms,
and each series' departures from them are random effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.comparison import ADVISE
from fitline_models.model.families.by_name import family_of
from fitline_models.model.families.link import Link
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.features import Feature
from fitline_models.model.terms.term import Term
from fitline_trainer.design.panel import Panel
from fitline_trainer.design.subset import Subset
from fitline_trainer.evaluation.backtest import Backtest, masked_mean
from fitline_trainer.forecasting.decomposition import LOG_ZERO, Decomposition
from fitline_trainer.forecasting.extrapolation import continued
from fitline_trainer.forecasting.levels import TINY, mean
from fitline_trainer.forecasting.structure import Structure
from fitline_trainer.ingest.parts import TASK_CELLS

_BLENDS = np.linspace(0, 1, 6)  # The autoregression's shares of the path that are tried.
_HORIZON_BLOCKS = 32  # The steps of a longer horizon are continued several at a time.
_HISTORY_PERIODS = 13  # The years of months, or four-week spells of days, that a series' continuation looks at.
_PAST_KNOTS = 200_000  # Of all the series' paths together. Each has from 12 to 120.


@dataclass(frozen=True, eq=False)
class Components:
    """Holds the fit of some series, on the link's scale."""

    effects: dict[Term, Floats]  # [series, columns]
    paths: Floats  # [methods, series, knots]
    outliers: Mask  # [series, dates]: whether each row was left out.


@dataclass(frozen=True, eq=False)
class _FitTask:
    """Fits some series up to one origin, as one task of the pool."""

    structure: Structure
    log: bool
    alone: bool  # Whether these are all the table's series.
    ahead: Floats  # How many dates after the last each future knot of the path is.
    block: int  # So many dates are continued as one step.

    @np.errstate(all="ignore")
    def __call__(self, series: tuple[Panel, Ints]) -> Components:
        """Fits a panel. It comes with the columns at which the path has its past knots."""
        (panel, knots), named, log = series, self.structure.has_pairs, self.log
        parts = Decomposition(panel, self.structure, log, own_scales=not named)
        parts.fit(pairs=self.alone and (log or named or len(parts.scale) == 1))
        values, weights, level = parts.adjusted()
        near, far = 2 * -(-panel.series.dates_in_horizon // self.block), int(self.ahead[-1] / self.block) + 2
        lags, period = (24, 12) if panel.series.frequency.days > 7 else (14, 28)
        history, lengths = _blocks(values, weights, level, self.block, _HISTORY_PERIODS * period)
        future = continued(history, lengths, near, far, lags, log)
        places = ((self.ahead - (self.block + 1) / 2) / self.block).clip(0)
        below, share = places.astype(int), places % 1
        future = future[..., below] * (1 - share) + future[..., below + 1] * share
        past = level[:, knots]
        if log:
            future = np.log(np.maximum(future, 0.05 * level[:, -1:] + TINY) * parts.scale)
            past = np.log((past + TINY) * parts.scale) + parts.steps[:, knots]
        else:
            future, past = future * parts.scale, (past + parts.steps[:, knots]) * parts.scale
        past = np.where(parts.idle[:, knots], LOG_ZERO * log, past)
        future = np.where(parts.stopped[:, -1:], LOG_ZERO * log, future)
        return Components(parts.effects, np.concatenate([[past] * len(future), future], axis=2), parts.outliers)


def _blocks(values: Floats, weights: Floats, level: Floats, size: int, most: int) -> tuple[Floats, Ints]:
    """Returns the latest means of `size` dates, with each series moved to start in column 0, and how many each has."""
    count = min(most, values.shape[1] // size)
    values, weights, level = (each[:, -count * size :].reshape(-1, count, size) for each in (values, weights, level))
    known = np.asarray(weights.any(axis=2))
    means = np.where(known, mean(values, weights, 2)[..., 0], level.mean(axis=2))
    first = np.where(known.any(axis=1), known.argmax(axis=1), count - 1)
    return np.take_along_axis(means, (first[:, None] + np.arange(count)).clip(max=count - 1), axis=1), count - first


@dataclass(frozen=True, eq=False)
class PanelFit:
    """Holds the fit of all the series to the dates up to some origin."""

    features: tuple[Feature, ...]
    members: SeriesKeys | None
    path: Curve
    link: Link
    components: Components
    pooled: float = 0.5  # The autoregression's share of the path. The smoothers have the rest.

    def raised(self, by: Floats) -> "PanelFit":
        """Adds this to each series' path, or where effects multiply, to its root."""
        paths = self.components.paths
        if not self.link.is_identity:
            by = np.where(paths > LOG_ZERO, 2 * np.log(np.maximum(1 + by / np.exp(paths / 2), TINY)), 0.0)
        return replace(self, components=replace(self.components, paths=paths + by))

    def model(self) -> Model:
        own, other = self.components.paths
        if self.link.is_identity:
            path = own + self.pooled * (other - own)
        else:
            path = np.logaddexp(own + np.log(1 - self.pooled + TINY), other + np.log(self.pooled + TINY))
        tables = {Term.of(self.path): path}
        for term, table in self.components.effects.items():
            if isinstance(factor := term.factors[0], Season | Holiday) and len(term.factors) == 1:
                used = np.flatnonzero(table.any(axis=0))
                term, table = Term.of(replace(factor, columns=tuple(used.tolist()))), table[:, used]
            if table.any():
                tables[term] = table
        terms = sorted(tables, key=lambda term: (not term.is_straight, term.features if term.is_straight else ()))
        fixed = {term: np.median(tables[term], axis=0) for term in terms}
        departures = {term: tables[term] - fixed[term] for term in terms if np.ptp(tables[term], axis=0).any()}
        random = {Term.of(self.members, *term.factors): each for term, each in departures.items() if self.members}
        encoder = Encoder(self.features, (*fixed, *random), random_terms=len(random))
        return Model(encoder, 0.0, np.concatenate([each.ravel() for each in (fixed | random).values()]), self.link)


class Forecaster:
    """Splits the series into groups that are fitted apart, on the pool's threads or workers."""

    def __init__(self, panel: Panel, features: tuple[Feature, ...], recipe: Recipe, rows: Subset) -> None:
        self._panel, self._features, self._recipe, self._rows = panel, features, recipe, rows
        self._structure, count = Structure.of(panel, features, recipe), len(panel.actual)
        groups = 1 if self._structure.has_pairs else min(count, -(-panel.actual.size // TASK_CELLS))
        self._groups = [slice(first, None, groups) for first in range(groups)]
        self._members = panel.factor(features)

        horizon = panel.series.dates_in_horizon
        self._block = -(-horizon // _HORIZON_BLOCKS)
        near, far = np.arange(1, 2 * horizon + 1, self._block), 2 * horizon * np.sqrt(2) ** np.arange(1, 9)
        self._ahead = np.unique(np.round([*2 ** np.arange(np.log2(self._block)), *near, *far]))

    def fit(self) -> tuple[PanelFit, Backtest]:
        """Returns the forecast and its backtest.

        Effects multiply if the target is never negative, unless adding them fits a single series clearly better.
        """
        panel, recipe, never_negative = self._panel, self._recipe, np.nanmin(self._panel.actual) >= 0
        links = [Link("log")] if never_negative else [Link()]
        if never_negative and not (recipe.log_target or family_of(recipe) or len(panel.actual) > 1):
            links.append(Link(floor=0.0))
        with threadpool_limits(1, "blas"):  # SciPy has a BLAS of its own, which the pool has not limited.
            forecast, *others = (self._forecasts(link, [len(panel.dates)])[0] for link in links)
            for other in others:
                usual = panel.present & ~(forecast.components.outliers & other.components.outliers)
                guesses = [panel.predict(each.model()) for each in (forecast, other)]
                multiplied, added = np.abs(panel.actual - guesses)[:, usual].sum(axis=1)
                forecast = other if added * ADVISE.ratio < multiplied else forecast
            backtest, share = self._backtest(forecast.link)
        return replace(forecast, pooled=share), backtest

    def _backtest(self, link: Link) -> tuple[Backtest, float]:
        """Returns the backtest, and the autoregression's share. With few series, that stays near a half."""
        forecasts = self._forecasts(link, [span.start for span in self._panel.spans])

        def models(share: float) -> list[Model]:
            return [replace(each, pooled=share).model() for each in forecasts]

        own, other = (Backtest.of(self._panel, models(share), self._recipe) for share in (0, 1))
        misses, gap = (own.actual - own.predicted) / own.scales, (other.predicted - own.predicted) / own.scales
        # Squared errors favour means. Their roots keep a few series from deciding.
        by_series = (np.sqrt(masked_mean((misses - share * gap) ** 2, axis=(0, 2))) for share in _BLENDS)
        errors = np.nan_to_num([masked_mean(each) for each in by_series]) + TINY
        share = float(np.average(_BLENDS, weights=(errors.min() / errors) ** (2 * np.sqrt(own.scored.sum()))))
        return Backtest.of(self._panel, models(share), self._recipe), share

    def _forecasts(self, link: Link, cuts: Sequence[int]) -> list[PanelFit]:
        """Fits the dates before each cut."""
        panel, count = self._panel, np.clip(_PAST_KNOTS // len(self._panel.actual), 12, 120)
        knots = {cut: np.unique(np.linspace(0, cut - 1, count).round().astype(int)) for cut in cuts}
        task = _FitTask(self._structure, not link.is_identity, len(self._groups) == 1, self._ahead, self._block)
        series = [(panel.take(some, slice(cut)), past) for cut, past in knots.items() for some in self._groups]
        results, forecasts = self._rows.pool.map(task, series), []
        for cut, past in knots.items():
            later = replace(panel.series, last=panel.dates[cut - 1]).next_dates(int(self._ahead[-1]))
            dates = (*panel.dates[past].tolist(), *later[self._ahead.astype(int) - 1].tolist())
            path = Curve(panel.time_index.date, dates, "hats")
            forecasts.append(PanelFit(self._features, self._members, path, link, self._joined(results)))
        return forecasts

    def _joined(self, results: Iterator[Components]) -> Components:
        """Takes a result for each group, and puts their series back in order."""
        parts = []
        for _ in self._groups:
            parts.append(next(results))
            self._rows.tick()
        order = np.argsort(np.concatenate([np.arange(len(self._panel.actual))[some] for some in self._groups]))
        effects = {}
        for term in parts[0].effects:
            tables = [each.effects[term] for each in parts]
            # The groups are alike, so a day that is special in few of them is so by chance.
            real = np.mean([each.any(axis=0) for each in tables], axis=0) >= 0.5 if term.factors[0].event else True
            effects[term] = np.vstack(tables)[order] * real
        paths = np.hstack([each.paths for each in parts])[:, order]
        return Components(effects, paths, np.vstack([each.outliers for each in parts])[order])
