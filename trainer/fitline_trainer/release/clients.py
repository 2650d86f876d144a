"""Answers the gate's first question: would a client of the live version break?"""

from collections.abc import Iterator, Sequence

from fitline_models.core.text import counted, listing, quote, quoted
from fitline_models.export.labels import code_of_text, listed_texts
from fitline_models.inference.forecast import can_forecast, other_features
from fitline_models.model.intervals.methods import NoInterval
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.version import Fit
from fitline_trainer.release.evidence import named_as


def other_target(live_target: str, new: Fit) -> str | None:
    target = new.record.target.name
    if target == live_target:
        return None
    return f"It predicts {quote(target)}, and the live version predicts {quote(live_target)}."


def some_labels(feature: CategoryFeature, labels: Sequence[str]) -> str:
    """Names the first few labels, or only counts them if they may be people. Any reader can see the gate's reason."""
    return counted(len(labels), "label") if feature.many_levels else quoted(labels, 3)


def refuses_more(live: Fit, new: Fit) -> str | None:
    """Describes the requests that only the live version accepts, if there are any."""
    accepted = {feature.name: feature for feature in named_as(live.model.features, new.model.features)}
    losses = [loss for feature in new.model.features for loss in _losses(accepted.get(feature.name), feature)]
    if isinstance(new.uncertainty, NoInterval) and not isinstance(live.uncertainty, NoInterval):
        losses.append("it gives no intervals")
    if can_forecast(live) and not can_forecast(new) and not losses:
        cause = (
            f"{quoted(other_features(new))} now changes" if new.record.series else "its rows are not one for each date"
        )
        losses.append(f"it cannot forecast, as {cause}")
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
    if old.accepts_unseen and not new.accepts_unseen:
        yield "no longer takes unseen categories"
    elif gone := [
        text for text, code in listed_texts(old).items() if code is not None and code_of_text(new, text) is None
    ]:
        yield f"no longer takes {some_labels(old, gone)}"


def _lost_spellings(old: Feature, new: Feature) -> Iterator[str]:
    """Describes the cells that would now be refused, or read as another value with no error."""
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
