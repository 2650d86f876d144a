"""Holds a table of series as matrices, with a row for each series and a column for each date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.rows import Labels, Rows
from fitline_models.model.linear_model import LinearMap, Model
from fitline_models.model.series import Key, Series
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.terms.term import Term
from fitline_trainer.design.dataset import Block, Part, TimeIndex
from fitline_trainer.design.subset import Subset

_BLANK = np.inf  # Unlike NaN, it equals itself.


@dataclass(frozen=True, eq=False)
class Panel:
    """Has a column for each step that is not closed. A category's value is its label's code."""

    time_index: TimeIndex
    dates: Floats
    actual: Floats  # NaN where a series has no row. Repeated rows are averaged.
    weights: Floats | None
    members: Floats  # [series, features]: each series' latest row, in the order of the keys.
    varying: Mapping[int, Floats]  # By place: the features, other than the date, that change within some series.
    labels: Mapping[int, tuple[str | None, ...]]  # Of each category, by place.

    @staticmethod
    def of(rows: Subset, time_index: TimeIndex) -> "Panel":
        """Reads all of a dataset's rows twice: for the series and dates, and then for the cells."""
        survey, first = rows.total(partial(_Survey.of, time_index)), rows.parts[0].load()
        places = [at for at in np.flatnonzero(survey.varies).tolist() if at != time_index.date]
        dates, keys = _grid(time_index.series, survey.dates), survey.members[:, time_index.keys]
        members = np.where(survey.members == _BLANK, np.nan, survey.members)
        weights, sums = np.zeros((2, len(keys), len(dates)))
        # A cell without a row is still read, so it needs a value that every term can take: 0 has no logarithm.
        columns = [np.repeat(members[:, [at]], len(dates), axis=1) for at in places]
        cells = partial(_cells, time_index, _steps(time_index.series, dates), _lookup(keys), places)
        for where, shares, target, values in rows.pool.map(cells, rows.parts):
            np.add.at(weights.ravel(), where, shares)
            np.add.at(sums.ravel(), where, shares * target)
            for column, each in zip(columns, values.T, strict=True):
                column.ravel()[where] = each
            rows.tick()
        categories = (at for at, kind in enumerate(time_index.kinds) if kind == "category")
        return Panel(
            time_index,
            dates,
            sums / np.where(weights > 0, weights, np.nan),
            None if first.weights is None else weights / weights[weights > 0].mean(),
            members,
            dict(zip(places, columns, strict=True)),
            {at: each.values for at, each in zip(categories, first.rows.labels, strict=True)},
        )

    @property
    def series(self) -> Series:
        return self.time_index.series

    @cached_property
    def present(self) -> Mask:
        return ~np.isnan(self.actual)

    @cached_property
    def steps(self) -> Floats:
        return _steps(self.series, self.dates)

    def changes(self, cells: Floats) -> Floats:
        """Returns each cell less the one a season before, or for a series with no such pair, the one just before."""
        before = self.steps.searchsorted(self.steps - self.series.season)
        changes = cells - cells[:, before]
        changes[:, self.steps[before] != self.steps - self.series.season] = np.nan
        short = np.isnan(changes).all(axis=1)
        changes[short] = np.diff(cells[short], axis=1, prepend=np.nan)
        return changes

    @property
    def spans(self) -> list[slice]:
        """Returns the columns that follow each origin of the backtest."""
        cuts = [*self.dates.searchsorted(self.time_index.origins).tolist(), len(self.dates)]
        return [slice(*cuts[at : at + 2]) for at in range(len(cuts) - 1) if 0 < cuts[at] < cuts[at + 1]]

    def take(self, series: slice | Ints = slice(None), dates: slice = slice(None)) -> "Panel":
        return replace(
            self,
            dates=self.dates[dates],
            actual=self.actual[series, dates],
            weights=None if self.weights is None else self.weights[series, dates],
            members=self.members[series],
            varying={at: each[series, dates] for at, each in self.varying.items()},
        )

    def rows(self, series: Ints, dates: Ints) -> Rows:
        """Returns these cells as rows of the table."""
        columns = [
            self.dates[dates] if at == self.time_index.date else self.varying[at][series, dates] if at in self.varying
            else self.members[series, at]
            for at in range(self.members.shape[1])
        ]  # fmt: skip
        numbers = np.array([each for at, each in enumerate(columns) if at not in self.labels]).T
        labels = tuple(Labels(columns[at].astype(np.int32), values) for at, values in self.labels.items())
        return Rows(numbers, labels, self.actual[series, dates])

    def linear(self, model: Model) -> Floats:
        """Returns the sum of a model's terms, with NaN where there is no row.

        Terms of the date are read once for all the series, whose coefficients are then the columns of one matrix.
        """
        encoder, count, date = model.encoder, len(self.actual), {self.time_index.date}
        members, own = encoder.members, self.factor(model.features)
        slots = members.slots(list(own.values.T)) if members and own else None
        dated, others = dict[Term, Floats](), dict[Term, Floats]()
        for term, columns in encoder.columns.items():
            values, shared = model.coefficients[columns], Term(tuple(each for each in term.factors if each != members))
            if set(shared.features) != date:
                others[term] = values
            else:
                table = values if term == shared else values.reshape(encoder.shape_of(term)[0], -1)[slots]
                dated[shared] = dated.get(shared, np.zeros((count, 1))) + table
        first, every = Encoder(model.features, tuple(dated)), np.arange(len(self.dates))
        rows, coefficients = self.rows(0 * every, every), np.hstack([np.empty((count, 0)), *dated.values()]).T
        sums = LinearMap(first, model.intercept, coefficients)(first.scaled(rows.numbers), first.codes(rows)).T
        sums = np.where(self.present, sums, np.nan)
        if others:
            rest = Model(Encoder(model.features, tuple(others)), 0.0, np.concatenate(list(others.values())))
            sums[self.present] += rest.sum_of_terms(self.rows(*np.nonzero(self.present)))
        return sums

    def predict(self, model: Model) -> Floats:
        with np.errstate(over="ignore"):
            return model.link.prediction(self.linear(model))

    def factor(self, features: Sequence[Feature]) -> SeriesKeys | None:
        """Returns the factor that tells these series apart in a model of these features, unless there is no key."""
        if not (keys := self.time_index.keys):
            return None
        columns = [
            feature.codes_of(self.labels[at])[self.members[:, at].astype(int)]
            if isinstance(feature := features[at], CategoryFeature)
            else np.nan_to_num(self.members[:, at], nan=feature.mean)
            for at in keys
        ]
        return SeriesKeys(keys[0], keys, np.array(columns, float).T)

    def cells(self, series: int, places: Sequence[int]) -> tuple[Key, ...]:
        """Returns one series' values of these features, as labels and numbers."""
        values = zip(places, self.members[series, list(places)].tolist(), strict=True)
        return tuple(self.labels[at][int(x)] if at in self.labels else None if np.isnan(x) else x for at, x in values)


@dataclass(frozen=True, eq=False)
class _Survey:
    """Holds the dates and the series that some rows have. Surveys add up."""

    time_index: TimeIndex
    dates: Floats
    members: Floats
    varies: Mask  # By feature: whether it changes within some series.

    @staticmethod
    def of(time_index: TimeIndex, block: Block) -> "_Survey":
        values = time_index.values(block.rows, range(len(time_index.kinds)))
        values = np.nan_to_num(values[~np.isnan(values[:, time_index.date])], nan=_BLANK)
        varies = np.zeros(values.shape[1], bool)
        return _Survey(time_index, np.unique(values[:, time_index.date]), values, varies).merged()

    def __add__(self, other: "_Survey") -> "_Survey":
        dates, members = np.union1d(self.dates, other.dates), np.vstack([self.members, other.members])
        return _Survey(self.time_index, dates, members, self.varies | other.varies).merged()

    def merged(self) -> "_Survey":
        keys = list(self.time_index.keys)
        values = self.members[np.lexsort(self.members.T[[self.time_index.date, *keys[::-1]]])]
        changes = values[1:] != values[:-1]
        last = np.append(changes[:, keys].any(axis=1), True)[: len(values)]
        return replace(self, members=values[last], varies=self.varies | changes[~last[:-1]].any(axis=0))


def _steps(series: Series, dates: Floats) -> Floats:
    """Counts whole steps from the last date."""
    return np.round(series.frequency.steps(dates) - series.frequency.steps(np.array([series.last])))


def _grid(series: Series, dates: Floats) -> Floats:
    """Returns a date for each step. Steps with no row are left out if they are most, as after one stray early date."""
    if (span := -int(_steps(series, dates[:1])[0])) < 4 * len(dates):
        between = series.frequency.after(dates[0], span)
        dates = np.append(dates, between[~np.isin(series.frequency.slots(between, series.season), series.closed)])
    return dates[np.unique(_steps(series, dates), return_index=True)[1]]


def _lookup(keys: Floats) -> SeriesKeys | None:
    """Returns a look-up of the series by their keys, among which a blank is the greatest."""
    return (
        SeriesKeys(0, (), np.minimum(keys, keys.max(axis=0, where=keys < _BLANK, initial=0) + 1)) if keys.size else None
    )


def _cells(
    time_index: TimeIndex, steps: Floats, members: SeriesKeys | None, places: Sequence[int], part: Part
) -> tuple[Ints, Floats, Floats, Floats]:
    """Returns each dated row's place in the flattened matrix, its weight, its target and those features."""
    block = part.load()
    block = block.take(np.flatnonzero(~np.isnan(block.rows.numbers[:, time_index.number])))
    distinct, which = np.unique(block.rows.numbers[:, time_index.number], return_inverse=True)
    where = steps.searchsorted(_steps(time_index.series, distinct))[which]
    if members:
        where += len(steps) * members.slots(list(np.fmin(time_index.members(block.rows), members.values.max(axis=0)).T))
    weights = np.ones(len(where)) if block.weights is None else block.weights
    return where, weights, block.target, time_index.values(block.rows, places)
