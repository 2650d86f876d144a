"""What a version keeps of a series: which members it has, and its course for the pictures."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline_models.core.arrays import Floats, Mask
from fitline_models.model.linear_model import Model
from fitline_models.model.series import Course, Timeline
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import Subset
from fitline_trainer.design.time_index import TimeIndex
from fitline_trainer.evaluation.backtest import Backtest, Origin, stretch_of

MOST_DATES = 1_000
_MOST_ROWS = 500_000
_BLANK = np.inf  # Unlike NaN, it equals itself.


def timeline(
    rows: Subset, sample: Block, time_index: TimeIndex, model: Model, backtest: Backtest | None, points: bool
) -> Timeline:
    """The members are those with a row in the last horizon: a store that has closed is not forecast."""
    series = time_index.series
    span = min((series.last - time_index.first) * _MOST_ROWS / rows.rows, MOST_DATES * series.frequency.days)
    recent = stretch_of(rows, time_index, model, min(series.last - span, time_index.origins[0]) - 1e-6, np.inf)
    found = rows.total(partial(_Members.of, time_index))
    fixed = [at for at in np.flatnonzero(~found.varies).tolist() if at not in time_index.keys]
    names, running = tuple(model.features[at].name for at in fixed), found.values[found.latest > time_index.origins[-1]]
    categories = (at for at, kind in enumerate(time_index.kinds) if kind == "category")
    labels = dict(zip(categories, sample.rows.labels, strict=True))

    def cell(at: int, value: float) -> str | float | None:
        return labels[at].values[int(value)] if at in labels else None if value == _BLANK else value

    members = tuple(tuple(cell(at, row[at]) for at in (*time_index.keys, *fixed)) for row in running.tolist())
    keys, over = list(time_index.keys), found.latest <= time_index.origins[-1]
    stopped = zip(found.values[over].tolist(), found.latest[over].tolist(), strict=True)
    ended = {tuple(cell(at, row[at]) for at in keys): last for row, last in stopped}
    origins = backtest.origins if backtest else ()
    errors = np.array([_errors(each, running[:, keys], series.dates_in_horizon) for each in origins], np.float32)
    kept = Timeline(members, None, (), names, ended, errors if origins and keys else None)
    if not points:
        return kept
    tests = tuple(_course(each.stretch.dates, each.stretch.actual, each.predicted) for each in origins)
    return replace(
        kept, history=_course(recent.dates, recent.actual, model.link.prediction(recent.linear)), backtests=tests
    )


def _errors(origin: Origin, members: Floats, dates: int) -> Floats:
    """Returns [members, dates]: each running series' errors after this origin."""
    both = np.vstack([members, np.nan_to_num(origin.stretch.members, nan=_BLANK)])
    numbers = np.unique(both, axis=0, return_inverse=True)[1].ravel()
    errors = np.full((numbers.max() + 1, dates), np.nan)
    ahead = np.minimum(np.unique(origin.stretch.dates, return_inverse=True)[1], dates - 1)
    errors[numbers[len(members) :], ahead] = origin.stretch.actual - origin.predicted
    return errors[numbers[: len(members)]]


@dataclass(frozen=True, eq=False)
class _Members:
    keys: tuple[int, ...]
    values: Floats  # [members, features]: one row of each series.
    latest: Floats  # Each one's last date.
    varies: Mask  # By feature: whether it changes within some series.

    @staticmethod
    def of(time_index: TimeIndex, block: Block) -> "_Members":
        values = np.nan_to_num(time_index.values(block.rows, range(len(time_index.kinds))), nan=_BLANK)
        return _Members(time_index.keys, values, time_index.dates(block.rows), np.zeros(values.shape[1], bool)).merged()

    def __add__(self, other: "_Members") -> "_Members":
        values, latest = np.vstack([self.values, other.values]), np.append(self.latest, other.latest)
        return _Members(self.keys, values, latest, self.varies | other.varies).merged()

    def merged(self) -> "_Members":
        order = np.lexsort([self.latest, *self.values.T[list(self.keys[::-1])]])
        values = self.values[order]
        changes = values[1:] != values[:-1]
        last = np.append(changes[:, list(self.keys)].any(axis=1), True)
        varies = self.varies | changes[~last[:-1]].any(axis=0)
        return _Members(self.keys, values[last], self.latest[order][last], varies)


def _course(dates: Floats, actual: Floats, predicted: Floats) -> Course:
    distinct, which = np.unique(dates, return_inverse=True)
    totals = distinct, np.bincount(which, actual), np.bincount(which, predicted)
    return Course(*(tuple(each[-2 * MOST_DATES :].tolist()) for each in totals))
