"""Has traffic moved away from training? The population stability index, allowing for chance."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.text import counted, quoted
from fitline_models.model import stability as seasons
from fitline_models.model.version import Fit, Version
from fitline_service.telemetry.drift.bins import ABOVE, BELOW, MISSING, Axis, Bins, by_column
from fitline_service.telemetry.drift.counts import DAY, LONGEST_WINDOW, Window

MINIMUM_ROWS = 100
NOTABLE_PSI = 0.2  # The customary line between a small change and one worth a look.
FALSE_ALARMS = 1e-3  # The chance of any flag on a model whose traffic is like its training.
ROWS_PER_BIN = 10  # Neighbouring bins of a number are joined until each expects this many rows.
SEASON_MARGIN = 1.1  # The next year's extremes may be a little beyond those that training saw.


@dataclass(frozen=True)
class Verdict:
    """One column, in the window where it stands highest against its threshold."""

    psi: float | None = None
    threshold: float | None = None
    drifted: bool = False
    window: str | None = None


@dataclass(frozen=True)
class Drift:
    version: Version
    rows: int
    days: int  # That those rows came in.
    features: dict[str, Verdict]
    prediction: Verdict

    @property
    def enough_rows(self) -> bool:
        return self.rows >= MINIMUM_ROWS

    @property
    def drifted(self) -> bool:
        return any(each.drifted for each in [*self.features.values(), self.prediction])

    def document(self, enabled: bool) -> dict[str, Any]:
        """What `/models/NAME/drift` answers."""
        return {
            "model": self.version.name,
            "version": self.version.number,
            "enabled": enabled,
            "rows": self.rows,
            "window_seconds": self.days * DAY,
            "minimum_rows": MINIMUM_ROWS,
            "enough_rows": self.enough_rows,
            "drifted": self.drifted,
            "message": self._message() if enabled else "Drift is turned off. Unset FITLINE_DRIFT to count it.",
            "features": {name: asdict(verdict) for name, verdict in self.features.items()},
            "prediction": asdict(self.prediction),
        }

    def _message(self) -> str:
        if not self.enough_rows:
            days = LONGEST_WINDOW // DAY
            return f"Too few rows to judge: {self.rows} in the last {days} days, and it takes {MINIMUM_ROWS}."
        names = [name for name, verdict in self.features.items() if verdict.drifted]
        moved = [quoted(names)] * bool(names) + ["the predictions"] * self.prediction.drifted
        if moved:
            return f"Drift in {', and in '.join(moved)}. Check the inputs, or retrain on recent rows."
        span = "day's" if self.days == 1 else f"{self.days} days'"
        return f"No drift in the last {span} {counted(self.rows, 'row')}."


def judge(version: Version, windows: Mapping[str, Window], now: float) -> Drift:
    fit, axes = version.fit, Bins(version.fit).axes
    dated = any(axis.kind == "date" for axis in axes)
    swings = fit.reference.swings or [()] * len(axes)
    chance = FALSE_ALARMS / (len(axes) * 2)
    verdicts, worst = [Verdict()] * len(axes), [-1.0] * len(axes)
    for name, window in windows.items():
        tally = window.tally
        for column, counts in enumerate(by_column(axes, tally.counts)):
            if round(rows := counts.sum()) < MINIMUM_ROWS:  # Fewer than the window's, for a new feature.
                continue
            noise = 1 / fit.reference.rows + tally.rows / rows / tally.effective_rows
            swing = _swing(fit, swings[column], rows, dated)
            for psi, threshold in _tests(axes[column], counts / rows, noise, chance, swing):
                # The day speaks, being the steadier, unless the latest rows show drift more clearly.
                if worst[column] < 0 or psi / threshold > max(worst[column], 1):
                    worst[column] = psi / threshold
                    verdicts[column] = Verdict(psi, threshold, psi > threshold, name)
    *of_features, prediction = verdicts
    if dated and prediction.drifted and not any(each.drifted for each in of_features):
        prediction = Verdict(prediction.psi, None, False, prediction.window)  # It only follows the date.
    by_name = dict(zip((axis.name for axis in axes), of_features, strict=False))
    widest = max(windows.values(), key=lambda window: round(window.tally.rows), default=None)
    days = max(1, math.ceil((now - widest.start) / DAY)) if widest else 1
    features = {each.name: by_name[each.name] for each in fit.model.features}
    return Drift(version, round(widest.tally.rows) if widest else 0, days, features, prediction)


def _swing(fit: Fit, swings: tuple[float, ...], rows: float, dated: bool) -> float | None:
    """How far as many consecutive training rows strayed. With dates, any number of rows may come at one moment."""
    if not swings:
        return None
    return seasons.swing_over(swings, 0 if dated else rows * fit.reference.rows / fit.record.rows.used)


def _tests(axis: Axis, seen: Floats, noise: float, chance: float, swing: float | None) -> Iterator[tuple[float, float]]:
    """Pairs of an index and its threshold."""
    expected, ordered = np.array(axis.shares), 0
    if axis.kind == "date":  # Dates move on. Only blanks, and dates from before the training rows, are news.
        expected, seen = (
            np.array([each[:MISSING].sum() + each[ABOVE], *each[MISSING:ABOVE]]) for each in (expected, seen)
        )
    elif axis.kind == "number":
        ordered = len(expected) + MISSING
        expected, seen = (np.append(each[:BELOW], each[BELOW:].sum()) for each in (expected, seen))
    if swing is not None and axis.kind != "date":
        smoothing = max(noise, seasons.SMOOTHING)
        yield float(seasons.psi(expected, seen, smoothing)), SEASON_MARGIN * swing + _threshold(expected, noise, chance)
        # No season excuses values of a kind that training never saw.
        known, ordered = expected > 0, 0
        expected, seen = (np.array([each[known].sum(), each[~known].sum()]) for each in (expected, seen))
    expected, seen = _joined(expected, seen, ordered, noise)
    yield float(seasons.psi(expected, seen, noise)), _threshold(expected, noise, chance)


def _joined(expected: Floats, seen: Floats, ordered: int, noise: float) -> tuple[Floats, Floats]:
    """Joins neighbours among the first `ordered` bins: with few rows, wide bins see a shift better."""
    least = ROWS_PER_BIN * noise
    starts, share, remaining = [0], 0.0, float(expected[:ordered].sum())
    for index in range(ordered):
        if share >= least and remaining >= least:
            starts.append(index)
            share = 0.0
        share += expected[index]
        remaining -= expected[index]
    starts += range(max(ordered, 1), len(expected))
    return np.add.reduceat(expected, starts), np.add.reduceat(seen, starts)


def _threshold(expected: Floats, noise: float, chance: float) -> float:
    """Between m and n rows of one population, PSI is about (1/m + 1/n)·χ² on one degree fewer than bins.

    The empty bins together count as one more. The quantile of χ² is Wilson and Hilferty's.
    """
    degrees = int(np.count_nonzero(expected))
    spread = 2 / (9 * degrees)
    quantile = degrees * (1 - spread - NormalDist().inv_cdf(chance) * spread**0.5) ** 3
    return max(NOTABLE_PSI, float(noise * quantile))
