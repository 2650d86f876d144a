"""The terms of a forecast: a trend, the cycles that the rows can support, and the other features."""

from collections.abc import Iterator
from itertools import combinations
from math import ceil, nan

import numpy as np

from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.levels import Levels
from fitline_models.model.terms.factors.power import Power
from fitline_models.model.terms.factors.wave import YEAR, Wave
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_trainer.design.time_index import TimeIndex
from fitline_trainer.selection.pairs import pair_of
from fitline_trainer.selection.terms import Selector
from fitline_trainer.selection.trials import Candidate, Group

LEVEL_STRETCHES, BENDS, DRIFT_STRETCHES = 120, 20, 6
_MEMBER_COLUMNS = 400  # For the levels of a table's several series.
_CLOCK = 0.99  # A correlation with the date.
FEWEST_CYCLES = 1.5  # With less than this of a cycle in the rows, it cannot be told from a trend.
_HARMONICS = ((1,), (2,), (3, 4), (5, 6, 7), (8, 9, 10, 11, 12))  # Those of a band share a strength.


class Forecaster:
    def __init__(self, selector: Selector, time_index: TimeIndex) -> None:
        self._selector, self._stepping, self._date = selector, time_index, time_index.date
        self._step, self._span = time_index.series.frequency.days, time_index.series.last - time_index.first

    def best(self) -> Candidate:
        """Each kind of trend, on each scale, is judged from the rolling origins. Then pairs are."""
        selector, keys = self._selector, [self._key(at) for at in self._stepping.keys]
        free, groups = selector.main_effects(without=(timely := {*self._clocks(), *self._stepping.keys}))
        calendar = [] if selector.is_held(self._date) else list(self._calendar())
        groups |= selector.groups(term for each in (*keys, *calendar) if (term := Term.of(each)) not in free)
        groups |= dict.fromkeys([] if selector.is_held(self._date) else self._waves(), nan)
        groups |= selector.groups_that_fit(self._by_member(keys, calendar), beside=groups)
        rivals = [
            selector.trials.fit(free, groups | selector.groups(each for each in trend if each not in free), log)
            for log in selector.scales()
            for trend in self._trends()
        ]
        best = min(rivals, key=self._error)
        others = [at for at in range(len(self._stepping.kinds)) if at not in timely]
        sides = [*map(selector.curves.side, others), *keys, *calendar, self._across(DRIFT_STRETCHES)]
        if self._shows(1.0):  # Hours differ between weekends and working days, far more than among the days.
            sides = [Calendar(each.feature, "weekend") if each.cycle == "weekly" else each for each in sides]
        return selector.with_pairs([best], sides)

    def _clocks(self) -> Iterator[int]:
        """The date, and numbers that only restate it, such as a row's number or the month within one year.

        They would take a share of the trend, and give it back when they stop or start again.
        """
        values = self._selector.curves.values
        dates = values[self._date]
        for at, column in values.items():
            known = ~np.isnan(column + dates)
            if at == self._date or (known.sum() > 2 and abs(np.corrcoef(column[known], dates[known])[0, 1]) > _CLOCK):
                yield at

    def _error(self, candidate: Candidate) -> float:
        """The MAE, with each series measured against its own size, so that the largest does not decide for all."""
        sample = self._selector.trials.sample
        members = np.unique(self._stepping.members(sample.rows), axis=0, return_inverse=True)[1].ravel()
        sizes = (np.bincount(members, np.abs(sample.target)) / np.bincount(members))[members[-len(candidate.misses) :]]
        return float(np.mean(candidate.weights * np.abs(candidate.misses) / np.where(sizes > 0, sizes, np.inf)))

    def _key(self, at: int) -> Levels | Curve:
        """A store's number is a name, so each value gets its own height."""
        if self._stepping.kinds[at] == "category":
            return Levels(at)
        return self._selector.curves.each_value(at)

    def _across(self, stretches: float) -> Curve:
        """Evenly spaced knots, counted back from the last date in whole steps."""
        spacing = self._step * ceil(self._span / self._step / stretches - 1e-6)
        count = max(1, round(self._span / spacing))
        back = spacing * np.arange(count, -1, -1)
        return Curve(
            self._date, tuple((self._stepping.series.last - (back.round() if self._step > 1 else back)).tolist())
        )

    def _trends(self) -> list[list[Term]]:
        """A level that wanders and then stays; with a straight trend; and with one that bends and then goes on.

        Beside the level are swings that pass. Without them, an odd last week would set the level for good.
        """
        level, straight = Term.of(self._across(LEVEL_STRETCHES)), Term.of(Power(self._date))
        if self._selector.is_held(self._date):
            return [[level], [level, straight]]
        knots = self._across(min(LEVEL_STRETCHES, self._span / self._step / 2)).knots
        swings = Term.of(Curve(self._date, (*knots, 2 * knots[-1] - knots[-2]), "hats"))
        bends = (*self._across(BENDS).knots[:-1], self._stepping.series.last + self._span)
        bending = Term.of(Curve(self._date, bends, "hinges"))
        return [[level, swings], [level, swings, straight], [level, swings, straight, bending]]

    def _shows(self, cycle: float) -> bool:
        return self._step <= cycle / 1.9 and self._span >= FEWEST_CYCLES * cycle

    def _calendar(self) -> Iterator[Calendar]:
        if self._shows(1.0):
            yield Calendar(self._date, "hour")
        if self._shows(7.0):
            yield Calendar(self._date, "weekday")
        if self._shows(YEAR) and self._stepping.series.frequency.unit == "month":
            yield Calendar(self._date, "month")

    def _waves(self) -> Iterator[Group]:
        """For the cycles whose steps are finer than the calendar's months and hours."""
        periods = [YEAR] * (self._stepping.series.frequency.unit != "month") + [1.0] * (self._step < 0.9 / 24)
        for period in filter(self._shows, periods):
            for band in (each for each in _HARMONICS if self._shows(period / each[-1])):
                yield tuple(
                    Term.of(Wave(self._date, each, cosine, period)) for each in band for cosine in (False, True)
                )

    def _by_member(self, keys: list[Levels | Curve], calendar: list[Calendar]) -> Iterator[Term]:
        """How each series differs from the others, in order of need."""
        yield from (pair_of(*pair) for pair in combinations(keys, 2))
        of_time: list[AnyFactor] = [self._across(1), *calendar]
        if self._shows(YEAR) and not any(each.unit == "month" for each in calendar):
            of_time += [Wave(self._date, 1, False), Wave(self._date, 1, True)]
        yield from (pair_of(factor, key) for factor in of_time for key in keys)
        for key in keys:  # Its own wandering level, as fine as there is room for.
            members = self._selector.width(Term.of(key))
            stretches = min(LEVEL_STRETCHES / 2, max(DRIFT_STRETCHES, _MEMBER_COLUMNS / members / len(keys)))
            yield pair_of(self._across(stretches), key)
