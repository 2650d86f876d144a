"""What a version keeps of a series: which members it has, and its course for the pictures."""

import numpy as np

from fitline_models.arrays import Floats
from fitline_models.model import Model
from fitline_models.version.series import Course, Timeline
from fitline_trainer.data.dataset import Block
from fitline_trainer.data.subset import Subset
from fitline_trainer.evaluation.backtest import Backtest, stretch_of
from fitline_trainer.selection.series import Stepping

MOST_DATES = 1_000
_MOST_ROWS = 500_000


def timeline(
    rows: Subset, sample: Block, stepping: Stepping, model: Model, backtest: Backtest | None, points: bool
) -> Timeline:
    """The members are those with a row in the last horizon: a store that has closed is not forecast."""
    series = stepping.series
    span = min((series.last - stepping.first) * _MOST_ROWS / rows.rows, MOST_DATES * series.frequency.days)
    recent = stretch_of(rows, stepping, model, min(series.last - span, stepping.origins[0]) - 1e-6, np.inf)
    running = np.unique(recent.members[recent.dates > stepping.origins[-1]], axis=0)
    labels = dict(
        zip((at for at, kind in enumerate(stepping.kinds) if kind == "category"), sample.rows.labels, strict=True)
    )
    members = tuple(
        tuple(
            labels[at].values[int(value)] if at in labels else value
            for at, value in zip(stepping.keys, row, strict=True)
        )
        for row in running.tolist()
    )
    if not points:
        return Timeline(members, None, ())
    origins = backtest.origins if backtest else ()
    tests = tuple(_course(each.stretch.dates, each.stretch.actual, each.predicted) for each in origins)
    return Timeline(members, _course(recent.dates, recent.actual, model.link.prediction(recent.linear)), tests)


def _course(dates: Floats, actual: Floats, predicted: Floats) -> Course:
    distinct, which = np.unique(dates, return_inverse=True)
    totals = distinct, np.bincount(which, actual), np.bincount(which, predicted)
    return Course(*(tuple(each[-2 * MOST_DATES :].tolist()) for each in totals))
