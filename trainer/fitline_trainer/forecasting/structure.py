"""Decides which cycles, special days and other columns a forecast may have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.errors import InputError
from fitline_models.core.text import quote
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.numeric import YEAR, Log, Wave
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.features import Feature
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.formula_terms import recipe_terms
from fitline_trainer.design.monotone import directions_of, held
from fitline_trainer.design.panel import Panel
from fitline_trainer.forecasting.regression import Regression
from fitline_trainer.selection.curves import Curves
from fitline_trainer.selection.pairs import Pairs
from fitline_trainer.selection.terms import THOROUGH
from fitline_trainer.selection.trials import Group

_FEWEST_CYCLES = 1.5  # With less than this of a cycle in the rows, it cannot be told from a trend.
_HARMONICS = ((1,), (2,), (3, 4), (5, 6, 7), (8, 9, 10, 11, 12))  # Those of a band share a strength.
_MOST_DATE_CORRELATION = 0.99  # A number with more only restates the date.
_HOLIDAY_YEARS = 20  # After the last row.
_MOST_CURVE_COLUMNS, _MOST_PAIRS = 60, 4


@dataclass(frozen=True)
class Structure:
    """Holds what is settled for the whole table. Which cycles there are depends on the dates that a fit has."""

    columns: Regression  # Of the other columns, and the terms that the recipe names.
    sides: tuple[AnyFactor, ...]  # Other columns, as the sides of pairs that may be tried.
    holidays: tuple[Holiday, ...]

    @staticmethod
    def of(panel: Panel, features: tuple[Feature, ...], recipe: Recipe) -> "Structure":
        sample, directions = _sample(panel, panel.present)[0], directions_of(features, recipe)
        curves = Curves(features, sample, int(panel.present.sum()), _MOST_CURVE_COLUMNS)
        dates = curves.values[panel.time_index.date]
        others = [at for at in panel.varying if not _restates_date(curves.values.get(at), dates)]
        terms = [term for at in others for term in curves.own_terms(at, may_bend=True)]
        if panel.series.keys:  # An elasticity suits products whose prices differ widely.
            terms += [Term.of(Log(at)) for at in others if getattr(features[at], "low", 0) > 0]
        named = recipe_terms(features, recipe, 1 if recipe.degree == "auto" else recipe.degree, curves.curve)
        # A named term is not centred, since the lower terms that it would need may be switched off.
        terms = held(features, terms, directions) + [term.with_centring(False) for term in named if not term.is_plain]
        groups = tuple((term,) for term in dict.fromkeys(terms))
        holidays = tuple(_holidays(panel, recipe.holidays)) if recipe.holidays else ()
        return Structure(Regression(features, groups, directions), tuple(map(curves.side, others)), holidays)

    @property
    def has_pairs(self) -> bool:
        return any(len(term.factors) > 1 for group in self.columns.groups for term in group)

    def with_waves(self, panel: Panel, yearly: bool) -> Regression:
        """Adds harmonics for the cycles whose steps are finer than months and hours."""
        step, at = panel.series.frequency.days, panel.time_index.date
        periods = [YEAR] * (yearly and step < 15) + [1.0] * (step < 0.9 / 24)
        waves = [
            tuple(Term.of(Wave(at, each, cosine, period)) for each in band for cosine in (False, True))
            for period in periods
            for band in _HARMONICS
            if _shows(panel, period) and _shows(panel, period / band[-1])
        ]
        return replace(self.columns, groups=(*self.columns.groups, *waves))

    def pairs(self, panel: Panel, residuals: Floats, known: Mask) -> tuple[Group, ...]:
        """Returns the few pairs, of another column with one more or with the clock, that the residuals point to."""
        at, features = panel.time_index.date, self.columns.features
        clock = [Calendar(at, "hour")] * _shows(panel, 1.0) + [Calendar(at, "weekend")] * _shows(panel, 7.0)
        sample, cells = _sample(panel, known)
        scores = Pairs(features, [*self.sides, *clock], sample, np.ones(len(sample.rows))).scores(residuals[cells])
        chosen = list(islice((term for term in scores if term.features != (at,)), _MOST_PAIRS))
        # With a strength of its own, a curve's straight part is not smoothed away with the rest.
        ends = (Term(tuple(_ends(each) for each in term.factors)) for term in chosen)
        terms = dict.fromkeys(held(features, [*chosen, *ends], self.columns.directions))
        return tuple((term,) for term in terms if (term,) not in self.columns.groups)

    def special_days(self, panel: Panel) -> Iterator[Season | Holiday]:
        """Yields those that recur most often first, so that New Year's Day gets no credit for being a month's first."""
        span = np.ptp(panel.dates) if panel.series.frequency.days < 2 else 0
        if span > 31:
            yield from (Season(panel.time_index.date, "month_end"), Season(panel.time_index.date, "day_of_month"))
        yield from self.holidays
        if span > YEAR:
            yield Season(panel.time_index.date, "day_of_year")


def cycles(panel: Panel) -> Iterator[Season]:
    """Yields the cycles that have a slot for each step or hour, the finest last."""
    at, frequency = panel.time_index.date, panel.series.frequency
    if _shows(panel, 1.0):
        yield Season(at, "hour")
    if _shows(panel, 7.0):
        yield Season(at, "hour_of_week" if _shows(panel, 1.0) else "weekday")
    elif _shows(panel, YEAR) and frequency.unit == "month":
        yield Season(at, "month")
    elif _shows(panel, YEAR):
        yield Season(at, "period", (), round(YEAR / frequency.days), panel.series.last + frequency.days / 2)


def _shows(panel: Panel, cycle: float) -> bool:
    """Tells whether the steps are fine enough, and the dates long enough, to estimate a cycle of so many days."""
    step = panel.series.frequency.days
    return bool(step <= cycle / 1.9 and np.ptp(panel.dates) + step >= _FEWEST_CYCLES * cycle)


def _sample(panel: Panel, known: Mask) -> tuple[Block, tuple[Ints, ...]]:
    """Returns some of these cells as rows, and their places."""
    places = np.flatnonzero(known)
    places = places[np.random.default_rng(0).choice(len(places), min(len(places), THOROUGH.rows), replace=False)]
    cells = np.unravel_index(places, known.shape)
    return Block(panel.rows(*cells), None, places.astype(np.uint64), places), cells


def _restates_date(values: Floats | None, dates: Floats) -> bool:
    """Tells whether a number only restates the date, as a row's number does. It would take a share of the trend."""
    if values is None:
        return False
    known = ~np.isnan(values)
    return bool(known.sum() > 2 and abs(np.corrcoef(values[known], dates[known])[0, 1]) > _MOST_DATE_CORRELATION)


def _ends(factor: AnyFactor) -> AnyFactor:
    return replace(factor, knots=(factor.knots[0], factor.knots[-1])) if isinstance(factor, Curve) else factor


def _holidays(panel: Panel, region: str) -> Iterator[Holiday]:
    """Yields a region's public holidays, from the first row's year until long after the last."""
    import holidays

    country, _, part = region.upper().partition("-")
    first, last = (date.fromordinal(719_163 + int(each)).year for each in panel.dates[[0, -1]])
    years = range(first, last + _HOLIDAY_YEARS)
    try:
        calendar = holidays.country_holidays(country, part or None, years, language="en_US")
    except NotImplementedError as error:
        raise InputError(f"--holidays {quote(region)}: {error}. Give a code such as US, GB or DE-BY.") from None
    if (days := panel.series.frequency.days) > 7:
        raise InputError("--holidays needs a row for each hour, day or week. A longer period's cycle has them already.")
    step, reach, named = (7, 1, {}) if days > 2 else (1, 3, dict[str, list[int]]())
    for day in sorted(calendar):
        for name in calendar.get_list(day):
            dates, number = named.setdefault(name, []), day.toordinal() - 719_163
            # A holiday of several days counts from its first.
            if not dates or number > dates[-1] + (2 * reach + 1) * step:
                dates.append(number)
    yield from (Holiday(panel.time_index.date, name, tuple(dates), step, reach) for name, dates in named.items())
