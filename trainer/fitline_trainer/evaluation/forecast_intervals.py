"""How a forecast's errors grow with the steps ahead, as its backtest shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.model.families.by_name import loss_named
from fitline_models.model.intervals.forecast import ForecastInterval
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.formula import is_auto
from fitline_trainer.design.time_index import TimeIndex
from fitline_trainer.evaluation.backtest import Backtest, Origin
from fitline_trainer.evaluation.calibration import LEVEL, Calibration

# How many times the variance one step ahead is added by the horizon. It is never 0: every level wanders a little.
_GROWTHS = np.array([0.5, 1, 2, 4, 8, 16])
_ROWS_A_BIN, _MOST_BINS = 30, 12
# Few origins say little about the next, and the terms were chosen on them, so the tails are those of few rows.
_FREEDOM = 4


def quantile_shift(origins: Sequence[Origin], recipe: Recipe) -> float:
    """What to add to the sum of the terms, so that it is a quantile of the future.

    A level that wanders follows the rows that it sees too closely to leave that share of them on one side.
    """
    if recipe.quantile in (None, 0.5) or not is_auto(recipe):
        return 0.0
    return float(np.quantile(np.concatenate([_misses(each, recipe) for each in origins]), recipe.quantile or 0.5))


def calibrate_forecast(backtest: Backtest, time_index: TimeIndex, recipe: Recipe) -> Calibration:
    """The coverage is that of each origin by intervals made from the others."""
    from scipy.special import stdtrit

    origins, inside = backtest.origins, []
    for origin in origins:
        widening = _widening([each for each in origins if each is not origin], time_index, recipe)
        misses = _misses(origin, recipe) / np.interp(origin.stretch.linear, widening.knots, widening.spreads)
        half = stdtrit(widening.freedom, (1 + LEVEL) / 2) * np.sqrt(1 + widening.growth * origin.ahead)
        inside.append(np.abs(misses - widening.centre) <= half)
    widening = _widening(origins, time_index, recipe)
    centre = widening.centre - quantile_shift(origins, recipe) / float(widening.spreads.mean())
    return Calibration(replace(widening, centre=centre), float(np.concatenate(inside).mean()))


def _misses(origin: Origin, recipe: Recipe) -> Floats:
    """On the scale where the noise is most even."""
    stretch, link = origin.stretch, origin.evaluation.model.link
    if loss_named(recipe).root_scale:
        misses = np.sqrt(stretch.actual) - np.exp(stretch.linear / 2)
    else:
        misses = link.linear(stretch.actual) - (origin.predicted if link.is_identity else stretch.linear)
    return np.asarray(np.nan_to_num(misses).clip(-1e150, 1e150) * np.sqrt(stretch.weights / stretch.weights.mean()))


def _widening(origins: Sequence[Origin], time_index: TimeIndex, recipe: Recipe) -> ForecastInterval:
    series = time_index.series
    misses = np.concatenate([_misses(each, recipe) for each in origins])
    ahead = np.concatenate([each.ahead for each in origins])
    linear = np.concatenate([each.stretch.linear for each in origins])
    offset = float(np.median(misses)) if recipe.loss == "quantile" else 0.0
    # One series' predictions differ by season, where four origins are too few to tell the spreads apart.
    count = int(np.clip(len(misses) // _ROWS_A_BIN, 1, _MOST_BINS)) if series.keys else 1
    bins = np.array_split(np.argsort(linear), count)
    knots = np.array([linear[each].mean() for each in bins])

    def fitted(growth: float) -> tuple[float, float, Floats]:
        """Twice the normal likelihood's logarithm, negated; the growth; and the spreads that suit it."""
        squares = np.square(misses - offset) / (1 + growth * ahead)
        spreads = np.sqrt([squares[each].mean() for each in bins]) + 1e-300
        return 2 * np.log(spreads).mean() + np.log1p(growth * ahead).mean(), growth, spreads

    _, growth, spreads = min(map(fitted, _GROWTHS / series.horizon), key=lambda each: each[0])
    centre, roots = offset / float(spreads.mean()), loss_named(recipe).root_scale
    return ForecastInterval(
        time_index.number, series.frequency, series.last, float(growth), knots, spreads, centre, _FREEDOM, roots
    )
