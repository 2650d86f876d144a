"""What a version keeps of a series: which members it has, and its course for the pictures."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline_models.arrays import Floats, Mask
from fitline_models.model import Model
from fitline_models.version.series import Course, Timeline
from fitline_trainer.data.dataset import Block
from fitline_trainer.data.subset import Subset
from fitline_trainer.evaluation.backtest import Backtest, stretch_of
from fitline_trainer.selection.series import Stepping

MOST_DATES = 1_000
_MOST_ROWS = 500_000
_BLANK = np.inf  # Unlike NaN, it equals itself.


def timeline(
    rows: Subset, sample: Block, stepping: Stepping, model: Model, backtest: Backtest | None, points: bool
) -> Timeline:
    """The members are those with a row in the last horizon: a store that has closed is not forecast."""
    series = stepping.series
    span = min((series.last - stepping.first) * _MOST_ROWS / rows.rows, MOST_DATES * series.frequency.days)
    recent = stretch_of(rows, stepping, model, min(series.last - span, stepping.origins[0]) - 1e-6, np.inf)
    found = rows.total(partial(_Members.of, stepping))
    fixed = [at for at in np.flatnonzero(~found.varies).tolist() if at not in stepping.keys]
    names, running = tuple(model.features[at].name for at in fixed), found.values[found.latest > stepping.origins[-1]]
    categories = (at for at, kind in enumerate(stepping.kinds) if kind == "category")
    labels = dict(zip(categories, sample.rows.labels, strict=True))

    def cell(at: int, value: float) -> str | float | None:
        return labels[at].values[int(value)] if at in labels else None if value == _BLANK else value

    members = tuple(tuple(cell(at, row[at]) for at in (*stepping.keys, *fixed)) for row in running.tolist())
    if not points:
        return Timeline(members, None, (), names)
    origins = backtest.origins if backtest else ()
    tests = tuple(_course(each.stretch.dates, each.stretch.actual, each.predicted) for each in origins)
    return Timeline(members, _course(recent.dates, recent.actual, model.link.prediction(recent.linear)), tests, names)


@dataclass(frozen=True, eq=False)
class _Members:
    keys: tuple[int, ...]
    values: Floats  # [members, features]: one row of each series.
    latest: Floats  # Each one's last date.
    varies: Mask  # By feature: whether it changes within some series.

    @staticmethod
    def of(stepping: Stepping, block: Block) -> "_Members":
        values = np.nan_to_num(stepping.values(block.rows, range(len(stepping.kinds))), nan=_BLANK)
        return _Members(stepping.keys, values, stepping.dates(block.rows), np.zeros(values.shape[1], bool)).merged()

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
