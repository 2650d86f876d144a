"""Whether a new version may replace the live one. Each rule gives its reason for holding it back, or None."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from fitline_models.export.labels import code_of_text, listed_texts
from fitline_models.predict.intervals import NoInterval
from fitline_models.terms.features import CategoryFeature, Feature
from fitline_models.text import counted, listing, quote, quoted
from fitline_models.version.version import Fit
from fitline_trainer.release.comparison import Comparison, named_as, quantile_of

# A lucky live version stays live and meets every later retraining, so noise has to be very unlikely to
# trip a rule. The drops are in standard errors.
CONFIDENCE = 0.999
PLAIN_DROP = 5.0  # On the held-out rows, by itself.
CONFIRMING_DROP = 4.0  # On all the rows, when the held-out ones show a drop of more than one.
FEWEST_HELD_OUT = 8  # Fewer rows cannot show a plain drop.
SMALLEST_DROP = 0.01  # In R². Among near-perfect fits, a smaller one can be significant but means nothing.
# With skewed data, one wild row can sink R² as a shuffle would. But only a shuffle spoils the targets' order,
# so while the live version still ranks them well, a drop has to be larger.
CLEAR_AGREEMENT = 3.0
BENEFIT_OF_DOUBT = 1.75


def judge(live: Fit, new: Fit, comparison: Comparison | None) -> str | None:
    return (
        not_converged(new)
        or other_target(live.record.target.name, new)
        or _refuses_more(live, new)
        or _clearly_worse(comparison)
        or _lost_its_signal(live, new, comparison)
    )


def not_converged(new: Fit) -> str | None:
    training = new.record.training
    return None if training.converged else f"It did not converge in {counted(training.epochs, 'epoch')}."


def other_target(live_target: str, new: Fit) -> str | None:
    target = new.record.target.name
    if target == live_target:
        return None
    return f"It predicts {quote(target)}, and the live version predicts {quote(live_target)}."


def _refuses_more(live: Fit, new: Fit) -> str | None:
    accepted = {feature.name: feature for feature in named_as(live.model.features, new.model.features)}
    losses = [loss for feature in new.model.features for loss in _losses(accepted.get(feature.name), feature)]
    if isinstance(new.uncertainty, NoInterval) and not isinstance(live.uncertainty, NoInterval):
        losses.append("it gives no intervals")
    return f"It would refuse requests that the live version accepts: {listing(losses, 4)}." if losses else None


def _losses(old: Feature | None, new: Feature) -> Iterator[str]:
    name = quote(new.name)
    if old is None:
        yield f"it needs the new feature {name}"
    elif old.kind != new.kind:
        yield f"{name} was a {old.kind} and is now a {new.kind}"
    elif old.nullable and not new.nullable:
        yield f"{name} may no longer be null"
    elif isinstance(old, CategoryFeature) and isinstance(new, CategoryFeature):
        yield from (f"{name} {loss}" for loss in _lost_labels(old, new))
    else:
        yield from (f"{name} {loss}" for loss in _lost_spellings(old, new))


def _lost_labels(old: CategoryFeature, new: CategoryFeature) -> Iterator[str]:
    accepted = [text for text, code in listed_texts(old).items() if code is not None]
    if old.accepts_unseen and not new.accepts_unseen:
        yield "no longer takes unseen categories"
    elif gone := [text for text in accepted if code_of_text(new, text) is None]:
        yield f"no longer takes {quoted(gone, 3)}"


def _lost_spellings(old: Feature, new: Feature) -> Iterator[str]:
    """A cell that would be read as another value counts too, since its client would get no error."""
    was, now = old.spelling, new.spelling
    if not now.accepts(was.unit):
        yield f"no longer takes the unit {quote(was.unit)}"
    if old.nullable and (gone := sorted(was.missing_quantities - now.missing_quantities)):
        yield f"no longer reads {quoted(gone, 3)} as missing"
    if old.kind == "date":
        if was.date_order not in (None, now.date_order) or was.date_format not in (None, now.date_format):
            yield "reads dates another way"
    elif was.decimal != now.decimal:
        yield f"reads {quote(now.decimal)} as its decimal mark, not {quote(was.decimal)}"
    if was.dash_is_zero and not now.dash_is_zero:
        yield "no longer reads a dash as 0"


def _clearly_worse(comparison: Comparison | None) -> str | None:
    from scipy.special import stdtrit  # Slow to import, and a model's first version needs none of it.

    if comparison is None or comparison.excess <= stdtrit(comparison.rows - 1, CONFIDENCE):
        return None
    return (
        f"It is clearly worse: on {counted(comparison.rows, 'row')} that neither saw, its {comparison.loss} "
        f"loss is {comparison.loss_ratio:,.2f} times the live version's."
    )


@dataclass(frozen=True)
class _Skill:
    """R² on new rows. Its noise is skewed, but that of log(1 - R²) is near normal."""

    r2: float
    rows: int
    noise: float  # The standard error of log(1 - R²), were there one row.

    def drop_to(self, other: "_Skill") -> float:
        """In standard errors of the difference."""
        if self.r2 - other.r2 <= SMALLEST_DROP:
            return 0.0
        error = math.hypot(*(each.noise / math.sqrt(each.rows) for each in (self, other)))
        return math.log(_unexplained(other.r2) / _unexplained(self.r2)) / error if error else math.inf


def _lost_its_signal(live: Fit, new: Fit, comparison: Comparison | None) -> str | None:
    """Catches shuffled or corrupt labels, on which the live version does no better than the new one."""
    if new.record.metrics.train.r2 is None and live.record.metrics.train.r2 is not None:
        return "Its target has one value in every row, and the live version's varied. Check the column."
    if quantile_of(live.record.recipe) != quantile_of(new.record.recipe):
        return None  # A fit of another quantile is meant to sit elsewhere, which R² would count against it.
    doubt = BENEFIT_OF_DOUBT if comparison and comparison.agreement > CLEAR_AGREEMENT else 1.0
    before, after = _overall(live), _overall(new)
    confirmed = before and after and before.drop_to(after) > doubt * CONFIRMING_DROP
    if (tested := _held_out(live)) and (retested := _held_out(new)):
        drop, kind, before, after = tested.drop_to(retested), "held-out", tested, retested
        plain = drop > doubt * PLAIN_DROP and min(tested.rows, retested.rows) >= FEWEST_HELD_OUT
        lost = plain or (confirmed and drop > 1)
    else:
        lost, kind = confirmed, "expected"
    if not (lost and before and after):
        return None
    return (
        f"Its {kind} R² is {after.r2:.3f}, and the live version's was {before.r2:.3f}. That is more than "
        "sampling error: check the features, and whether the target's values are shuffled or corrupt."
    )


def _held_out(fit: Fit) -> _Skill | None:
    test, rows = fit.record.metrics.test, fit.record.rows.held_out
    if not (test and fit.evaluation) or test.r2 is None or fit.evaluation.r2_error is None:
        return None
    measured = fit.evaluation.r2_error * math.sqrt(rows) / _unexplained(test.r2)
    return _Skill(test.r2, rows, max(measured, _normal_noise(test.r2)))


def _overall(fit: Fit) -> _Skill | None:
    """From all the rows. Akaike's final prediction error takes the optimism out of the training R²."""
    trained, rows, terms = fit.record.metrics.train.r2, fit.record.rows.used, fit.model.encoder.size + 1
    if trained is None or rows <= 2 * terms:
        return None
    r2, tested = 1 - (1 - trained) * (rows + terms) / (rows - terms), _held_out(fit)
    return _Skill(r2, rows - terms, max(tested.noise if tested else 1.0, _normal_noise(r2)))


def _normal_noise(r2: float) -> float:
    """A few rows often understate their own noise, so it is never taken as less than normal data's."""
    return 2 * math.sqrt(max(r2, 0))


def _unexplained(r2: float) -> float:
    return max(1 - r2, 1e-12)
