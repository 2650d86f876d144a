"""Decides whether a new version may replace the live one, by three questions.

1. Would clients break? (`clients.py`)
2. Is this the same kind of table? It is not if it has lost or redefined something (`columns.py`), or if the live
   version misses its rows, or for series forecasts the same dates far from it (`forecasts.py`). The gate cannot know
   which side is right, so it says what moved.
3. Is it worse?

Every difference in error must meet the policy `BLOCK`. Errors are mean absolute ones, which few wild rows cannot sway.
"""

import math
from dataclasses import replace

import numpy as np

from fitline_models.core.comparison import BLOCK, DRIFT, Comparison, recorded_errors
from fitline_models.core.metrics import Errors
from fitline_models.core.text import counted, quote
from fitline_models.model.recipe import FILE_OPTIONS
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import number
from fitline_trainer.release.clients import other_target, refuses_more
from fitline_trainer.release.columns import (
    COLLAPSE,
    NEGLIGIBLE,
    furthest_moved,
    leaks,
    mattering,
    table_change,
    target_spread,
)
from fitline_trainer.release.evidence import GateEvidence, PairedSample, held_out_alike, named_as
from fitline_trainer.release.forecasts import forecasts_apart

MOST_ERROR_RATIO = 2.0  # Times the live version's expected error.
_OUTLIER_RATIO = 10  # Times the expected error. Such a row would hide how the new version does on all the others.


@np.errstate(all="ignore")
def judge(live: Fit, new: Fit, evidence: GateEvidence) -> str | None:
    """Returns the reason to hold the new version back, if there is one."""
    if reason := not_converged(new) or other_target(live.record.target.name, new):
        return reason
    change = table_change(live, new) or _live_misses(live, new, evidence.sample)
    # A table that was cut short loses labels and intervals too, and a person should hear of both.
    reasons = refuses_more(live, new), change and f"Its table is unlike the live version's: {change}."
    return " ".join(filter(None, reasons)) or forecasts_apart(live, new) or _worse(live, new, evidence)


def not_converged(new: Fit) -> str | None:
    training = new.record.training
    return None if training.converged else f"It did not converge in {counted(training.epochs, 'epoch')}."


def _expected_errors(fit: Fit, forecast: bool = True) -> Errors:
    """Returns the error that a version's record promises: the held-out one, or training's plus its optimism if larger.

    A series holds out its future, which says nothing of rows within its own dates.
    """
    scores, rows = fit.record.metrics, fit.record.rows
    freedom = rows.used - fit.model.encoder.fixed.size - 1
    trained = (scores.train.mae or 0) * (math.sqrt(2 * rows.used / freedom - 1) if freedom > 0 else 1)
    least = max(trained, NEGLIGIBLE * target_spread(fit))  # Between near-perfect fits, a ratio of errors means nothing.
    if fit.record.series and not forecast and freedom > 0:
        return recorded_errors(least, freedom)
    count = rows.held_out if fit.record.series else max(rows.held_out, freedom)
    return recorded_errors(max(least, (scores.test and scores.test.mae) or 0), count)


def _exceeds(errors: Errors, others: Errors, ratio: float) -> bool:
    return BLOCK.is_met(Comparison.unpaired(errors, others), ratio)


def _same_aim(live: Fit, new: Fit) -> bool:
    """Tells whether their errors and constants compare. Other losses or quantiles are meant to sit elsewhere."""
    was, now = live.record.recipe, new.record.recipe
    return all(getattr(was, name) == getattr(now, name) for name in ("loss", "quantile", "log_target", "exposure"))


def _live_misses(live: Fit, new: Fit, sample: PairedSample | None) -> str | None:
    """Says how the live version fails on the new rows, if it misses them by far or they no longer follow it."""
    if sample is None:  # With no rows to predict, the two records must do.
        least = MOST_ERROR_RATIO * _expected_errors(live).mae
        return _level_moved(live, new.constant, least) if _same_aim(live, new) else None
    for forecast in np.unique(sample.forecast).tolist():
        rows, expected = sample.take(sample.forecast == forecast), _expected_errors(live, forecast)
        guesses, allowed, lost = [rows.live], expected, _lost_signal(live, rows)
        if forecast and (live.record.series or any(feature.kind == "date" for feature in mattering(live))):
            # A forecast decays by nature, and may run wild. So the rows must be far from the old level too.
            guesses.append(np.full_like(rows.live, live.constant))
            allowed = recorded_errors(max(expected.mae, target_spread(live)), expected.rows)
            lost &= _r2(new) < COLLAPSE * _r2(live)
        drifted = [
            each * np.clip((rows.weights @ rows.actual) / (rows.weights @ each), 1 / DRIFT, DRIFT) for each in guesses
        ]
        best = min(map(rows.errors, guesses + drifted), key=lambda errors: errors.mae)
        if lost or _exceeds(best, allowed, MOST_ERROR_RATIO):
            level = new.constant if _same_aim(live, new) and not forecast else best.mean
            cause = _level_moved(live, level, expected.mae) or furthest_moved(live, new) or _guess(live, lost)
            sizes = f"{number(rows.errors(rows.live).mae, 3)}, and was {number(expected.mae, 3)}"
            return (
                f"{cause}; the live version's typical error on {'the newer' if forecast else 'these'} rows is {sizes}"
            )
    return None


def _lost_signal(live: Fit, rows: PairedSample) -> bool:
    """Tells whether the targets have stopped following the predictions, which a weak model's error cannot show.

    Their slope on the predictions is 0 after a shuffle. Otherwise, in any range, it is Copas's shrinkage, 1 - 1/F.
    """
    r2, terms = live.record.metrics.train.r2 or 0.0, live.model.encoder.fixed.size
    chance = (1 - r2) * (terms + BLOCK.z * math.sqrt(2 * terms))  # At its luckiest, as a lucky version stays live.
    if r2 <= 0 or (signal := r2 * (live.record.rows.used - terms - 1)) <= chance:
        return False
    shares = rows.weights / rows.weights.sum()
    x, y = (np.clip(each, *np.quantile(each, [0.01, 0.99])) for each in (rows.live, rows.actual))
    x, y = ((each - shares @ each) / np.ptp(x) for each in (x, y))
    slope = shares @ (x * y) / (shares @ x**2)
    noise = max(np.linalg.norm(shares * x * (y - slope * x)), math.sqrt(shares @ y**2) * np.linalg.norm(shares * x))
    expected = 1 - chance / signal
    return bool(slope < COLLAPSE * expected and (expected - slope) * (shares @ x**2) > BLOCK.z * noise)


def _r2(fit: Fit) -> float:
    scores = fit.record.metrics
    return max(0.0, min(each.r2 or 0.0 for each in (scores.train, scores.test) if each))


def _level_moved(live: Fit, level: float, least: float) -> str | None:
    if not live.constant or abs(level - live.constant) <= least or 1 / DRIFT < level / live.constant < DRIFT:
        return None
    return f"{quote(live.record.target.name)} is {number(level / live.constant, 3)} times what it was"


def _guess(live: Fit, lost: bool) -> str:
    target = quote(live.record.target.name)
    if lost:
        return f"{target} no longer follows the features, as if it were shuffled or columns were swapped"
    return f"{target} follows the features in another way"


def _worse(live: Fit, new: Fit, evidence: GateEvidence) -> str | None:
    """Says how the new version is worse: on rows that neither saw, by its record, or on its own rows."""
    if leaks(live) - {each.name for each in named_as(new.model.features, live.model.features)}:
        return None  # No honest model can match one that was told the answer.
    expected, sample, scores = _expected_errors(live), evidence.sample, evidence.scores
    series = bool(live.record.series and new.record.series)
    # One stretch of a series can favour any fit by luck, and then holding would keep a stale forecast live.
    renewed = series and _same_options(live, new)
    if scores and not renewed and BLOCK.is_met(scores.losses):
        loss = "absolute" if new.record.recipe.loss == "huber" else new.record.recipe.loss  # As `loss_of` has it.
        return (
            f"It is clearly worse: on {counted(scores.rows, 'row')} that neither saw, its {loss} "
            f"loss is {number(scores.losses.ratio, 3)} times the live version's."
        )
    if not _same_aim(live, new):
        return None
    pairs = {}
    if (sample is None or (series and not renewed)) and held_out_alike(live, new):
        pairs["on the latest rows, in its backtest," if series else "that it recorded"] = (
            _expected_errors(new),
            expected,
        )
    if sample:  # A wild row among the held-out ones spoils the published fit, and not the one that was compared.
        rows = sample.take(np.abs(sample.actual - sample.live) <= _OUTLIER_RATIO * expected.mae)
        pairs["on its own rows"] = rows.errors(rows.new), max(rows.errors(rows.live), expected, key=lambda e: e.mae)
    for where, (own, other) in pairs.items():
        if _exceeds(own, other, DRIFT):
            sizes = f"{number(own.mae, 3)}, and the live version's is {number(other.mae, 3)}"
            return f"It is clearly worse: the typical error {where} is {sizes}."
    return None


def _same_options(live: Fit, new: Fit) -> bool:
    aside = {name: getattr(new.record.recipe, name) for name in ("feature", "exclude", "categorical", *FILE_OPTIONS)}
    same_features = len(live.model.features) == len(new.model.features)  # It has none that the live one lacks.
    return same_features and replace(live.record.recipe, **aside) == new.record.recipe
