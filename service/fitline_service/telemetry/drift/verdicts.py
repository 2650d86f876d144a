"""Judges drift by the population stability index, allowing for chance, and says what moved."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Literal

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.documents import Document
from fitline_models.core.text import counted, day, quote, quoted
from fitline_models.model import stability
from fitline_models.model.terms.features import CategoryFeature, Feature, Kind
from fitline_models.model.version import Fit, Version
from fitline_models.reporting.wording import number
from fitline_service.telemetry.drift.bins import ABOVE, BELOW, GROUPED, MISSING, Bins, ColumnBins, by_column
from fitline_service.telemetry.drift.counts import DAY, MAX_WINDOW_SECONDS, Counts

MINIMUM_ROWS = 100
NOTABLE_PSI = 0.2  # The customary line between a small change and one worth a look.
NOTABLE_REFUSALS = 0.05  # Of the rows, as in the alert.
FALSE_ALARMS = 1e-3  # The chance of any flag on a model whose traffic is like its training.
ROWS_PER_BIN = 10  # Neighbouring bins of a number are joined until each expects this many rows.
SEASON_MARGIN = 1.1  # The next year's extremes may be a little beyond those that training saw.


class DriftChange(Document):
    """Names the `values` whose share of the rows has grown the most, such as `above 120` or `blank`."""

    values: str
    share: float
    training_share: float
    direction: Literal["up", "down"] | None
    message: str


class DriftVerdict(Document):
    """Judges one column in the window where it stands highest against its threshold: `day` or `latest`."""

    kind: Kind
    psi: float | None
    threshold: float | None
    drifted: bool
    window: str | None
    change: DriftChange | None


class Refused(Document):
    """Counts the rows of the last day that the version refused, and their share of all that it was asked for."""

    rows: int
    share: float
    notable: bool


class DriftReport(Document):
    model: str
    version: int
    enabled: bool
    rows: int
    window_seconds: int
    minimum_rows: int
    enough_rows: bool
    drifted: bool
    message: str
    features: dict[str, DriftVerdict]
    prediction: DriftVerdict
    refused: Refused


def judge(version: Version, counts: Counts, live: bool, now: float, enabled: bool) -> DriftReport:
    fit, windows, axes = version.fit, counts.windows(version, live, now), Bins.of(version.fit).axes
    features = [*fit.model.encoder.numbers, *fit.model.encoder.categories, None]
    dated, swings = any(axis.kind == "date" for axis in axes), fit.reference.swings or [()] * len(axes)
    verdicts = [DriftVerdict(each.kind if each else "number", None, None, False, None, None) for each in features]
    worst = [-1.0] * len(axes)
    for name, window in windows.items():
        tally = window.tally
        for at, seen in enumerate(by_column(axes, tally.counts)):
            if round(rows := seen.sum()) < MINIMUM_ROWS:  # Fewer than the window's, for a new feature.
                continue
            noise = 1 / fit.reference.rows + tally.rows / rows / tally.effective_rows
            swing, chance = _swing(fit, swings[at], rows, dated), FALSE_ALARMS / (2 * len(axes))
            for psi, threshold in _tests(axes[at], seen / rows, noise, chance, swing):
                # The day speaks, being the steadier, unless the latest rows show drift more clearly.
                if worst[at] < 0 or psi / threshold > max(worst[at], 1):
                    worst[at], change = psi / threshold, _change(axes[at], seen / rows, features[at])
                    verdicts[at] = DriftVerdict(verdicts[at].kind, psi, threshold, psi > threshold, name, change)
    *of_features, prediction = verdicts
    if dated and prediction.drifted and not any(each.drifted for each in of_features):
        prediction.threshold, prediction.drifted = None, False  # It only follows the date.
    by_name = dict(zip((axis.name for axis in axes), of_features, strict=False))
    widest = max(windows.values(), key=lambda window: round(window.tally.rows), default=None)
    count, days = (round(widest.tally.rows), max(1, math.ceil((now - widest.start) / DAY))) if widest else (0, 1)
    refused, asked = counts.refusals(version, now)
    refusing = asked >= MINIMUM_ROWS and refused > NOTABLE_REFUSALS * asked
    report = DriftReport(
        model=version.name,
        version=version.number,
        enabled=enabled,
        rows=count,
        window_seconds=days * DAY,
        minimum_rows=MINIMUM_ROWS,
        enough_rows=count >= MINIMUM_ROWS,
        drifted=count >= MINIMUM_ROWS and (refusing or any(each.drifted for each in verdicts)),
        message="Drift is turned off. Unset FITLINE_DRIFT to count it.",
        features={each.name: by_name[each.name] for each in fit.model.features},
        prediction=prediction,
        refused=Refused(refused, refused / max(1, asked), refusing),
    )
    report.message = " ".join(_sentences(report)) if enabled else report.message
    return report


def _sentences(report: DriftReport) -> Iterator[str]:
    names = [name for name, verdict in report.features.items() if verdict.drifted]
    if (refused := report.refused).notable:
        yield f"It refused {refused.share:.0%} of the last day's rows: {refused.rows:,}. The answers to them say why."
    if not report.enough_rows:
        days = MAX_WINDOW_SECONDS // DAY
        yield f"Too few rows to judge: {report.rows} in the last {days} days, and it takes {MINIMUM_ROWS}."
    elif moved := [quoted(names)] * bool(names) + ["the predictions"] * report.prediction.drifted:
        yield f"Drift in {', and in '.join(moved)}. Check the inputs, or retrain on recent rows."
    elif not refused.notable:
        span = "day's" if report.window_seconds == DAY else f"{report.window_seconds // DAY} days'"
        yield f"No drift in the last {span} {counted(report.rows, 'row')}."


def _change(axis: ColumnBins, seen: Floats, feature: Feature | None) -> DriftChange:
    """Finds the values that gained the most. For a number, that is Kolmogorov and Smirnov's widest gap."""
    shares = np.array([seen, axis.shares])
    sets: list[tuple[str, Literal["up", "down"] | None, Floats]]
    if axis.kind == GROUPED:
        sets = [("new labels", None, shares[:, -1])]
        sets += [("in one group of labels", None, each) for each in shares.T[:-1] if len(seen) > 2]
    elif isinstance(feature, CategoryFeature):
        names = [*map(quote, feature.code_names), "new labels"]
        sets = [(name, None, each) for name, each in zip(names, shares.T, strict=True)]
    elif axis.kind == "date":
        sets = [(f"before {day(axis.knots[0])}", "down", shares[:, BELOW]), ("blank", None, shares[:, MISSING])]
    else:  # Of several cuts that gained alike, the outermost comes first.
        inside = np.pad(shares[:, :MISSING].cumsum(axis=1), ((0, 0), (1, 0))).T
        cuts = list(
            zip(map(number, axis.knots), shares[:, BELOW] + inside, shares[:, ABOVE] + inside[-1] - inside, strict=True)
        )
        cuts = cuts if feature else cuts[1:-1]  # A prediction's outer knots are no values.
        sets = [(f"above {knot}", "up", above) for knot, _, above in reversed(cuts)]
        sets += [(f"below {knot}", "down", below) for knot, below, _ in cuts]
        sets.append(("blank", None, shares[:, MISSING]))
    values, direction, (share, was) = max(sets, key=lambda each: round(each[2][0] - each[2][1], 6))
    message = f"{share:.0%} of rows are {values}, against {was:.0%} in training."
    return DriftChange(values, float(share), float(was), direction, message)


def _swing(fit: Fit, swings: tuple[float, ...], rows: float, dated: bool) -> float | None:
    """Returns how far as many consecutive training rows strayed. With dates, all may come at one moment."""
    if not swings:
        return None
    return stability.swing_over(swings, 0 if dated else rows * fit.reference.rows / fit.record.rows.used)


def _tests(
    axis: ColumnBins, seen: Floats, noise: float, chance: float, swing: float | None
) -> Iterator[tuple[float, float]]:
    """Yields pairs of an index and its threshold."""
    expected, ordered = np.array(axis.shares), 0
    if axis.kind == "date":  # Dates move on. Only blanks, and dates from before the training rows, are news.
        expected, seen = (
            np.array([each[:MISSING].sum() + each[ABOVE], *each[MISSING:ABOVE]]) for each in (expected, seen)
        )
    elif axis.kind == "number":
        ordered = len(expected) + MISSING
        expected, seen = (np.append(each[:BELOW], each[BELOW:].sum()) for each in (expected, seen))
    if swing is not None and axis.kind != "date":
        smoothing = max(noise, stability.SMOOTHING)
        yield (
            float(stability.psi(expected, seen, smoothing)),
            SEASON_MARGIN * swing + _threshold(expected, noise, chance),
        )
        # No season excuses values of a kind that training never saw.
        known, ordered = expected > 0, 0
        expected, seen = (np.array([each[known].sum(), each[~known].sum()]) for each in (expected, seen))
    expected, seen = _joined(expected, seen, ordered, noise)
    yield float(stability.psi(expected, seen, noise)), _threshold(expected, noise, chance)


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
    """Returns the PSI that chance does not reach. Between m and n rows of one population, PSI is about (1/m + 1/n)·χ²
    on one degree fewer than bins.

    The empty bins together count as one more. The quantile of χ² is Wilson and Hilferty's.
    """
    degrees = int(np.count_nonzero(expected))
    spread = 2 / (9 * degrees)
    quantile = degrees * (1 - spread - NormalDist().inv_cdf(chance) * spread**0.5) ** 3
    return max(NOTABLE_PSI, float(noise * quantile))
