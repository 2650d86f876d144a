"""Draws a model's error since it went live."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.monitoring.documents import AccuracyReport, PeriodAccuracy
from fitline_models.reporting.wording import number
from fitline_service.console.pictures.figure import PALETTE_SIZE, Axis, Figure, Layer

_MAX_BASELINE_RATIO = 5  # A constant guess that is this many times worse is left off, as it would flatten the versions.


def accuracy_figure(report: AccuracyReport) -> Figure | None:
    """Draws the latest versions. The caption gives the live one's error, or else names whose it gives."""
    if not (scored := [each for each in report.periods if each.metrics]):
        return None
    last = max(scored, key=lambda each: (each.version == report.live_version, each.period, each.version))
    measure, label = ("mae", "Typical error") if last.expected.deviance is None else ("deviance", "Mean deviance")

    def errors(periods: Sequence[PeriodAccuracy], part: str) -> tuple[Floats, Floats]:
        days = [(date.fromisoformat(each.period) - date(1970, 1, 1)).days for each in periods]
        return np.array(days, float), np.array([getattr(getattr(each, part), measure) for each in periods], float)

    layers = []
    for tone, version in enumerate(sorted({each.version for each in scored})[-PALETTE_SIZE:]):
        own = [each for each in scored if each.version == version]
        days, expected = errors(own, "expected")
        margins = np.r_[days[0] - 0.5, days, days[-1] + 0.5], np.r_[expected[0], expected, expected[-1]]
        layers += [
            Layer("path", tone, f"Version {version}", *errors(own, "metrics")),
            Layer("dashes", tone, "", *margins),
        ]
    constant, top = Layer("path", "guide", "A constant guess", *errors(scored, "baseline")), _top(layers)
    if _top([constant]) <= _MAX_BASELINE_RATIO * top:
        layers.append(constant)
    whose = f"version {last.version}, which is {'' if last.version == report.live_version else 'not '}live"
    caption = (
        f"The {label.lower()} by {report.period}, most recently {number(getattr(last.metrics, measure), 3)} for "
        f"{whose}. Dashes show what training expected of each version."
    )
    across = Axis("Predicted on", "date", span=(constant.x.min() - 1.5, constant.x.max() + 1.5))
    return Figure("Error over time", caption, across, Axis(label, span=(0, 1.1 * _top(layers) or 1)), layers)


def _top(layers: Sequence[Layer]) -> float:
    return float(np.nanmax(np.concatenate([[0], *(each.y for each in layers)])))
