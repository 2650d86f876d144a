"""Whether a version misses the new rows by far more than the live one led its users to expect.

Errors here are mean absolute errors, which a few wild rows sway less than squares.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.text import quote
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import number
from fitline_trainer.release.columns import COLLAPSE, furthest_moved, mattering, target_spread
from fitline_trainer.release.comparison import MARGIN, Sample

FAR = 2.0  # Times the expected error.
DRIFT = 1.25  # A target's level, or an error, may move by this factor between trainings as a matter of course.
# A lucky live version stays live and meets every later retraining, so noise has to be very unlikely to trip a rule.
SURE = 3.5  # Standard errors.
_HARMLESS = 0.05  # Of the target's spread. Between near-perfect fits, a large ratio of errors means nothing.
_NORMAL_SCATTER = math.sqrt(math.pi / 2 - 1)  # The standard deviation of |noise| over its mean, for normal noise.


@dataclass(frozen=True)
class Miss:
    size: float
    rows: int  # That it was measured on.
    scatter: float = _NORMAL_SCATTER

    @staticmethod
    def of(sample: Sample, predicted: Floats) -> "Miss":
        misses, shares = np.abs(sample.actual - predicted), sample.weights / sample.weights.sum()
        if not 0 < (size := float(shares @ misses)) < math.inf:
            return Miss(0.0 if size == 0 else math.inf, len(misses))
        scatter = math.sqrt(shares @ np.square(misses / size - 1))
        return Miss(size, round(1 / (shares @ shares)), max(scatter, _NORMAL_SCATTER))

    @staticmethod
    def expected(fit: Fit, forecast: bool = True) -> "Miss":
        """What a version recorded. Few rows may be held out, so the training error counts too, less its optimism.

        A series holds out its future, which says nothing of rows within its own dates.
        """
        scores, rows = fit.record.metrics, fit.record.rows
        spare = rows.used - fit.model.encoder.size - 1
        trained = (scores.train.mae or 0) * (math.sqrt(2 * rows.used / spare - 1) if spare > 0 else 1)
        least = max(trained, _HARMLESS * target_spread(fit))
        if fit.record.series and not forecast and spare > 0:
            return Miss(least, spare)
        count = rows.held_out if fit.record.series else max(rows.held_out, spare)
        return Miss(max(least, (scores.test and scores.test.mae) or 0), count)

    def exceeds(self, other: "Miss", factor: float) -> bool:
        """By that factor, and by more than chance."""
        if not (other.size and self.rows and other.rows) or self.size <= factor * other.size:
            return False
        chance = max(self.scatter, other.scatter) * math.sqrt(1 / self.rows + 1 / other.rows)
        return math.log(self.size / other.size) > SURE * chance


def same_aim(live: Fit, new: Fit) -> bool:
    """Fits of other losses or quantiles are meant to sit elsewhere, so their errors and constants do not compare."""
    was, now = live.record.recipe, new.record.recipe
    return (was.loss, was.quantile, was.log_target) == (now.loss, now.quantile, now.log_target)


@np.errstate(all="ignore")
def live_misses(live: Fit, new: Fit, sample: Sample | None) -> str | None:
    """Catches a target in other units, columns that were swapped and labels that were shuffled alike."""
    if sample is None:  # With no rows to predict, the two records must do.
        return _level_moved(live, new.constant, FAR * Miss.expected(live).size) if same_aim(live, new) else None
    for forecast in (False, True):
        if not len((rows := sample.take(sample.forecast == forecast)).actual):
            continue
        expected = Miss.expected(live, forecast)
        miss, allowed, unrelated = _after_drift(rows), expected, _lost_the_order(live, rows)
        if forecast and _follows_time(live):
            # A forecast decays by nature, and may run wild. So the rows must be far from the old level too.
            flat = _after_drift(replace(rows, live=np.full_like(rows.live, live.constant)))
            miss = min(miss, flat, key=lambda each: each.size)
            allowed = replace(expected, size=max(expected.size, target_spread(live)))
            unrelated &= _skill(new) < COLLAPSE * _skill(live)
        if miss.exceeds(allowed, FAR) or (unrelated and miss.exceeds(expected, 1 + MARGIN)):
            whole = same_aim(live, new) and not forecast
            level = new.constant if whole else float(np.average(rows.actual, weights=rows.weights))
            cause = _level_moved(live, level, expected.size) or furthest_moved(live, new) or _guess(live, unrelated)
            errors = f"{number(Miss.of(rows, rows.live).size, 3)}, and was {number(expected.size, 3)}"
            return (
                f"{cause}; the live version's typical error on {'the newer' if forecast else 'these'} rows is {errors}"
            )
    return None


def _after_drift(rows: Sample) -> Miss:
    """The live version's error, once its predictions have followed a modest change in the target's level."""
    growth = np.nan_to_num((rows.weights @ rows.actual) / (rows.weights @ rows.live), nan=1.0)
    tries = (Miss.of(rows, factor * rows.live) for factor in (1.0, np.clip(growth, 1 / DRIFT, DRIFT)))
    return min(tries, key=lambda miss: miss.size)


def _lost_the_order(live: Fit, rows: Sample) -> bool:
    """A weak model's error cannot grow far, but its predictions can stop ranking the targets."""
    ranks = np.array([np.searchsorted(np.sort(values), values) for values in (rows.actual, rows.live)])
    agreement = float(np.corrcoef(ranks)[0, 1]) if ranks.any(axis=1).all() else 0.0
    recorded = math.sqrt(_skill(live))
    return agreement < COLLAPSE * recorded and (recorded - agreement) * math.sqrt(len(rows.actual) - 1) > SURE


def _skill(fit: Fit) -> float:
    scores = fit.record.metrics
    return max(0.0, min(each.r2 or 0.0 for each in (scores.train, scores.test) if each))


def _follows_time(fit: Fit) -> bool:
    return bool(fit.record.series) or any(feature.kind == "date" for feature in mattering(fit))


def _level_moved(live: Fit, level: float, least: float) -> str | None:
    if not live.constant or abs(level - live.constant) <= least or 1 / DRIFT < level / live.constant < DRIFT:
        return None
    return f"{quote(live.record.target.name)} is {number(level / live.constant, 3)} times what it was"


def _guess(live: Fit, unrelated: bool) -> str:
    target = quote(live.record.target.name)
    if unrelated:
        return f"{target} no longer follows the features, as if it were shuffled or columns were swapped"
    return f"{target} follows the features in another way"
