"""Whether a new version may replace the live one. Each rule gives its reason for holding it back, or None."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from fitline_models.features import CategoryFeature, Feature
from fitline_models.intervals import NoInterval
from fitline_models.text import counted, fold, listing, quote, quoted
from fitline_models.version import Fit
from fitline_trainer.comparison import Comparison, quantile_of

CONFIDENCE = 0.99  # One-sided, in each of the two statistical rules.
SMALLEST_DROP = 0.01  # In R². Among near-perfect fits, a smaller one can be significant but means nothing.


def judge(live: Fit, new: Fit, comparison: Comparison | None) -> str | None:
    return (
        not_converged(new)
        or other_target(live.record.target.name, new)
        or _refuses_more(live, new)
        or _clearly_worse(comparison)
        or _lost_its_signal(live, new)
    )


def not_converged(new: Fit) -> str | None:
    training = new.record.training
    return None if training.converged else f"It did not converge in {counted(training.epochs, 'epoch')}."


def other_target(live_target: str, new: Fit) -> str | None:
    target = new.record.target.name
    if fold(target) == fold(live_target):
        return None
    return f"It predicts {quote(target)}, and the live version predicts {quote(live_target)}."


def _refuses_more(live: Fit, new: Fit) -> str | None:
    accepted = {feature.name: feature for feature in live.model.features}
    losses = [loss for feature in new.model.features for loss in _losses(accepted.get(feature.name), feature)]
    if isinstance(new.uncertainty, NoInterval) and not isinstance(live.uncertainty, NoInterval):
        losses.append("it gives no intervals")
    return (
        f"It would refuse requests that the live version accepts: {listing(losses, 4)}." if losses else None
    )


def _losses(old: Feature | None, new: Feature) -> Iterator[str]:
    name = quote(new.name)
    if old is None:
        yield f"it needs the new feature {name}"
    elif old.kind != new.kind:
        yield f"{name} was a {old.kind} and is now a {new.kind}"
    else:
        if old.nullable and not new.nullable:
            yield f"{name} may no longer be null"
        if isinstance(old, CategoryFeature) and isinstance(new, CategoryFeature) and not new.accepts_unseen:
            if old.accepts_unseen:
                yield f"{name} no longer takes unseen categories"
            elif gone := [
                each for each in (*old.levels, *old.pooled, *old.retired) if new.code_of(each) is None
            ]:
                yield f"{name} no longer takes {quoted(gone, 3)}"


def _clearly_worse(comparison: Comparison | None) -> str | None:
    if comparison is None or comparison.excess <= _critical(comparison.rows):
        return None
    return (
        f"It is clearly worse: on {counted(comparison.rows, 'row')} that neither saw, its {comparison.loss} "
        f"loss is {comparison.loss_ratio:,.2f} times the live version's."
    )


@dataclass(frozen=True)
class _Skill:
    """R² on new rows. Its noise is skewed, but that of log(1 - R²) is near normal."""

    r2: float
    error: float  # The standard error of log(1 - R²).
    rows: int

    @property
    def log_unexplained(self) -> float:
        return math.log(max(1 - self.r2, 1e-12))


def _lost_its_signal(live: Fit, new: Fit) -> str | None:
    """Catches shuffled or corrupt labels, on which the live version does no better than the new one."""
    before, after = _skill(live), _skill(new)
    if quantile_of(live.record.recipe) != quantile_of(new.record.recipe) or not (before and after):
        return (
            None  # A fit of another quantile is meant to sit elsewhere, and R² would count that against it.
        )
    noise = _critical(min(before.rows, after.rows)) * math.hypot(before.error, after.error)
    if before.r2 - after.r2 <= SMALLEST_DROP or after.log_unexplained - before.log_unexplained <= noise:
        return None
    kind = "held-out" if live.evaluation and new.evaluation else "expected"
    return (
        f"Its {kind} R² is {after.r2:.3f}, and the live version's was {before.r2:.3f}. That is more than "
        "sampling error: check the target's values, which may be shuffled or corrupt."
    )


def _skill(fit: Fit) -> _Skill | None:
    scores, rows, terms = fit.record.metrics, fit.record.rows, fit.model.encoder.size + 1
    if scores.test and fit.evaluation:
        r2, count, measured = scores.test.r2, rows.held_out, fit.evaluation.r2_error
    elif scores.train.r2 is not None and rows.used > 2 * terms:
        # With no held-out rows, Akaike's final prediction error takes the optimism out of the training R².
        r2 = 1 - (1 - scores.train.r2) * (rows.used + terms) / (rows.used - terms)
        count, measured = rows.used - terms, 2 * (1 - r2) / math.sqrt(rows.used / 2)
    else:
        return None
    if r2 is None or measured is None or count < 2:
        return None
    # A few rows often understate their own noise, so it is never taken as less than normal data would give.
    normal = 2 * math.sqrt(max(r2, 0) / count)
    return _Skill(r2, max(normal, measured / max(1 - r2, 1e-12)), count)


def _critical(rows: int) -> float:
    from scipy.special import stdtrit  # Slow to import, and a model's first version needs none of it.

    return float(stdtrit(rows - 1, CONFIDENCE))
