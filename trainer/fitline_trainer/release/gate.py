"""Whether a new version may replace the live one. The gate asks three questions, and says which one failed.

1. Would clients break?
2. Is this the same kind of table? The gate cannot know which side is right, so it says what moved.
3. Is it worse?
"""

from dataclasses import replace

import numpy as np

from fitline_models.core.text import counted, quote, quoted
from fitline_models.model.file_options import FILE_OPTIONS
from fitline_models.model.version import Fit
from fitline_models.reporting.wording import number
from fitline_trainer.release.clients import other_target, refuses_more
from fitline_trainer.release.columns import changed_features, collapsed
from fitline_trainer.release.comparison import Comparison, Evidence, Sample
from fitline_trainer.release.misses import DRIFT, Miss, live_misses, same_aim
from fitline_trainer.release.pairing import named_as

CONFIDENCE = 0.999
_WILD = 10  # Times the expected error. Such a row would hide how the new version does on all the others.
_MOST_CHANGES = 3


def judge(live: Fit, new: Fit, evidence: Evidence) -> str | None:
    """The reason to hold the new version back, if there is one."""
    if reason := not_converged(new) or other_target(live.record.target.name, new):
        return reason
    # A table that was cut short loses labels and intervals too, and a person should hear of both.
    reasons = refuses_more(live, new), _another_table(live, new, evidence.sample)
    return " ".join(filter(None, reasons)) or _worse(live, new, evidence)


def not_converged(new: Fit) -> str | None:
    training = new.record.training
    return None if training.converged else f"It did not converge in {counted(training.epochs, 'epoch')}."


def _another_table(live: Fit, new: Fit, sample: Sample | None) -> str | None:
    """Each test would also fail for the reasons before it, so only the first that fails speaks."""
    changes = list(collapsed(live, new)) or list(changed_features(live, new))
    if change := "; ".join(changes[:_MOST_CHANGES]) or _new_leak(live, new) or live_misses(live, new, sample):
        return f"Its table is unlike the live version's: {change}."
    return None


def _leaks(fit: Fit) -> set[str]:
    return {name for finding in fit.record.findings if finding.code == "leakage" for name in finding.columns}


def _new_leak(live: Fit, new: Fit) -> str | None:
    """An exact relation that the live version had too is the data's nature, whichever columns it is laid to."""
    if not (names := sorted(_leaks(new))) or _leaks(live):
        return None
    target = quote(new.record.target.name)
    return f"{quoted(names)} now {'gives' if len(names) == 1 else 'give'} {target} almost exactly, which is leakage"


def _dropped_a_leak(live: Fit, new: Fit) -> bool:
    return bool(_leaks(live) - {each.name for each in named_as(new.model.features, live.model.features)})


@np.errstate(all="ignore")
def _worse(live: Fit, new: Fit, evidence: Evidence) -> str | None:
    if _dropped_a_leak(live, new):  # No honest model can match one that was told the answer.
        return None
    expected, sample = Miss.expected(live), evidence.sample
    series = bool(live.record.series and new.record.series)
    # One stretch of a series can favour any fit by luck, and then holding would keep a stale forecast live.
    renewed = series and _same_options(live, new)
    if not renewed and (reason := _higher_loss(evidence.comparison)):
        return reason
    if not same_aim(live, new):
        return None
    if sample is None or (series and not renewed):
        where = "on the latest rows, in its backtest," if series else "that it recorded"
        if reason := _larger_error(Miss.expected(new), expected, where):
            return reason
    if sample is None:
        return None
    # A wild row among the held-out ones spoils the published fit, and not the one that was compared.
    sample = sample.take(np.abs(sample.actual - sample.live) <= _WILD * expected.size)
    fair = max(Miss.of(sample, sample.live), expected, key=lambda miss: miss.size)
    return _larger_error(Miss.of(sample, sample.new), fair, "on its own rows")


def _same_options(live: Fit, new: Fit) -> bool:
    aside = {name: getattr(new.record.recipe, name) for name in ("feature", "exclude", "categorical", *FILE_OPTIONS)}
    same_features = len(live.model.features) == len(new.model.features)  # It has none that the live one lacks.
    return same_features and replace(live.record.recipe, **aside) == new.record.recipe


def _higher_loss(comparison: Comparison | None) -> str | None:
    from scipy.special import stdtrit  # Slow to import, and a model's first version needs none of it.

    if comparison is None or comparison.excess <= stdtrit(comparison.rows - 1, CONFIDENCE):
        return None
    return (
        f"It is clearly worse: on {counted(comparison.rows, 'row')} that neither saw, its {comparison.loss} "
        f"loss is {number(comparison.loss_ratio, 3)} times the live version's."
    )


def _larger_error(new: Miss, live: Miss, where: str) -> str | None:
    if not new.exceeds(live, DRIFT):
        return None
    sizes = f"{number(new.size, 3)}, and the live version's is {number(live.size, 3)}"
    return f"It is clearly worse: the typical error {where} is {sizes}."
