"""A model's error since it went live."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.reporting.wording import number
from fitline_service.console.pictures.figure import PALETTE_SIZE, Axis, Figure, Series, span_of


def accuracy_figure(document: Mapping[str, Any]) -> Figure | None:
    """From what `GET /models/NAME/accuracy` answers. Only the latest versions are drawn."""
    scored = [each for each in document["periods"] if each["metrics"]]
    if not scored:
        return None
    series = []
    for tone, version in enumerate(sorted({each["version"] for each in scored})[-PALETTE_SIZE:]):
        own = [each for each in scored if each["version"] == version]
        days, expected = _errors(own, "expected")
        series += [
            Series("path", tone, f"Version {version}", *_errors(own, "metrics")),
            Series("dashes", tone, "", days[[0, -1]] + [-0.5, 0.5], expected[[0, -1]]),
        ]
    series.append(Series("path", "guide", "A constant guess", *_errors(scored, "baseline")))
    last = scored[-1]
    caption = (
        f"The typical error (MAE) by {document['period']}, most recently {number(last['metrics']['mae'], 3)}. "
        "Dashes show what training expected of each version."
    )
    top = span_of(each.y for each in series)
    across = Axis("Predicted on", "date", span=(series[-1].x.min() - 1.5, series[-1].x.max() + 1.5))
    return Figure("Error over time", caption, across, Axis("Typical error", span=top and (0, top[1])), series)


def _errors(periods: Sequence[Mapping[str, Any]], key: str) -> tuple[Floats, Floats]:
    days = [(date.fromisoformat(each["period"]) - date(1970, 1, 1)).days for each in periods]
    return np.array(days, float), np.array([(each[key] or {}).get("mae") for each in periods], float)
