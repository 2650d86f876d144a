"""Keeps the stored summary up to date, and words it for `GET /models/NAME/accuracy` and `fitline accuracy`."""

import hashlib
import math
import random
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

import msgspec

from fitline_models.core.comparison import BLOCK, DRIFT, Comparison
from fitline_models.core.errors import StoreError
from fitline_models.core.literals.dates import date_of
from fitline_models.core.metrics import Errors, finite
from fitline_models.core.rows import ID_SEPARATOR
from fitline_models.core.text import counted, listing
from fitline_models.model.version import Version
from fitline_models.monitoring.documents import (
    AccuracyReport,
    ActualsCount,
    CandidateAccuracy,
    ExpectedError,
    JournalGap,
    LiveMetrics,
    Period,
    PeriodAccuracy,
    PredictionDifference,
    RecentError,
    VersionAccuracy,
    WorstMiss,
    shown_id,
)
from fitline_models.monitoring.entries import Expectation, Shadowed, expectation_of, microseconds
from fitline_models.monitoring.segments import ModelPaths, Segments
from fitline_models.monitoring.summary import (
    MIN_SCORED_ROWS,
    SUMMARY_KEY,
    TRAINING_ROWS_FOLDER,
    Day,
    ScoreSums,
    Summary,
    stored_summary,
    total,
    watched_version,
)
from fitline_models.registry.store import ModelState, Store
from fitline_models.registry.store.objects import timestamp
from fitline_models.reporting.wording import number

_joining = threading.Lock()  # One at a time, so that a process's memory stays bounded.


def accuracy_report(
    store: Store, name: str, period: Period = "day", admin: bool = True, journal_error: str | None = None
) -> AccuracyReport:
    state = store.state(name)
    reporter = Reporter(state, current_summary(store, state), admin)
    return reporter.report(watched_version(store, state), period, journal_error)


@dataclass(frozen=True)
class Reporter:
    """Turns a summary into figures: exact ones for the admin, and for a reader ones that give no true value away."""

    state: ModelState
    summary: Summary
    admin: bool

    def report(self, watched: Version, period: Period, journal_error: str | None) -> AccuracyReport:
        state, summary, record = self.state, self.summary, watched.fit.record
        expectations = {watched.number: expectation_of(watched)} | summary.expectations
        grouped: defaultdict[tuple[date, int], list[Day]] = defaultdict(list)
        for day in summary.days:
            grouped[_start(day.day, period), day.version].append(day)
        decay, _ = summary.verdict(state.live)
        if summary.damaged and not journal_error:
            journal_error = f"Some of the journal is damaged, and was left out: {listing(summary.damaged, 3)}."
        worst = [WorstMiss(shown_id(each.id), each.version, each.prediction, each.actual) for each in summary.worst]
        return AccuracyReport(
            model=state.name,
            target=record.target.name,
            id=shown_id(ID_SEPARATOR.join(record.id_columns)) or None,
            live_version=state.live,
            as_of=timestamp(summary.made / 1e6),
            judged=bool(decay),
            decayed=bool(decay and decay.decayed),
            message=self._message(bool(record.id_columns)),
            versions=[self.version(expectations[each]) for each in sorted(expectations)],
            period=period,
            periods=[
                PeriodAccuracy(**self._figures(expectations[version], total(days)), period=start.isoformat())
                for (start, version), days in sorted(grouped.items())
            ],
            candidate=self._candidate(expectations.get(state.live or 0)),
            actuals=ActualsCount(summary.actuals, summary.unmatched, summary.trained_on),
            gaps=[JournalGap(timestamp(gap.start / 1e6), timestamp(gap.end / 1e6), gap.rows) for gap in summary.gaps],
            journal_error=journal_error,
            worst=worst if self.admin else None,
        )

    def version(self, by: Expectation) -> VersionAccuracy:
        days, candidate = self.summary.days_of(by.version), self.state.candidate
        figures, decay, recent = self._figures(by, total(days)), self.summary.decay(days), None
        if decay and self._may_show(decay.scores.errors):
            errors, losses = decay.scores.errors, decay.scores.losses
            recent = RecentError(losses.rows, self._shown(errors.mae, errors), self._shown(decay.threshold, losses))
            recent.deviance = self._shown(losses.mae, losses) if decay.by_deviance else None
        if (ranks := self.summary.ranks.get(by.version)) and figures["metrics"]:
            for name in ("auc", "gini"):
                if (value := getattr(ranks.metrics, name)) is not None:
                    setattr(figures["metrics"], name, self._shown(value, total(days).errors, 0.25))
        return VersionAccuracy(
            **figures,
            live=by.version == self.state.live,
            candidate=bool(candidate and candidate.version == by.version),
            recent=recent,
            decayed=bool(decay and decay.decayed),
            tenths=ranks.tenths if ranks and self.admin else None,
        )

    def _figures(self, by: Expectation, scores: ScoreSums) -> dict[str, Any]:
        expected, weight = ExpectedError(by.mae, by.rmse, by.deviance), scores.losses.weight
        if by.mae and by.rmse and by.deviance is None and not math.isclose(scores.expected_loss, weight * by.mae):
            expected.mae = scores.expected_loss / weight  # A series expects more of some rows than of others.
            expected.rmse = by.rmse * (expected.mae / by.mae)
        return {
            "version": by.version,
            "predictions": scores.predictions,
            "rows": scores.errors.rows,
            "metrics": self._metrics(by, scores),
            "baseline": self._metrics(by, scores, constant=True),
            "expected": expected,
        }

    def _metrics(self, by: Expectation | None, scores: ScoreSums, constant: bool = False) -> LiveMetrics | None:
        errors, losses = scores.baseline if constant else scores.errors, scores.losses
        if not (by and self._may_show(errors)):
            return None
        rmse, r2 = self._shown(errors.rmse, errors), errors.metrics.r2
        metrics = LiveMetrics(
            self._shown(errors.mae, errors),
            rmse,
            rmse * rmse,
            None if r2 is None else self._shown(r2, errors, 1 - r2),
            self._shown(errors.bias, errors, errors.mae),
        )
        if by.deviance is not None and losses.rows:
            metrics.deviance = finite(
                self._shown(scores.constant_loss / losses.weight if constant else losses.mae, losses)
            )
        return metrics

    def _may_show(self, errors: Errors) -> bool:
        """Tells whether the figures rest on enough rows. Where most targets are 0, a reader needs 5 that are not."""
        if self.admin or errors.rows < MIN_SCORED_ROWS:
            return self.admin and errors.rows > 0
        losses = {by.loss for by in self.summary.expectations.values() if by.family}
        means = [errors.mean, 1 - errors.mean] if "logistic" in losses else [errors.mean] if losses else []
        return all(errors.rows * mean**2 > 5 * (mean**2 + errors.spread**2) for mean in means)

    def _shown(self, value: float, errors: Errors, scale: float | None = None) -> float:
        """Rounds a figure for a reader, up or down at random, to a step that is about its standard error.

        No row moves a mean by more than RMSE / √rows, so the change between two reports does not tell its value,
        even to someone who chose the predictions. The draw follows the figure, so asking again tells nothing more.
        """
        error = min(0.5, errors.rmse / errors.mae / math.sqrt(errors.rows)) * (scale or value) if errors.mae else 0
        if self.admin or not 0 < error < math.inf:
            return value
        step = 2.0 ** math.floor(math.log2(error))
        return step * math.floor(value / step + random.Random(f"{self.summary.secret}{value:.8g}").random())

    def _loss(self, scores: ScoreSums, by_deviance: bool) -> str:
        mean = number(
            self._shown(scores.losses.mae, scores.losses)
            if by_deviance
            else self._shown(scores.errors.mae, scores.errors)
        )
        return f"had a mean deviance of {mean}" if by_deviance else f"missed by {mean} on average"

    def _message(self, has_id: bool) -> str:
        name, live, summary = self.state.name, self.state.live, self.summary
        if not summary.expectations:
            if not has_id:
                return "Nothing is journalled: this version has no id column. Train one with --id COLUMN."
            return "No prediction is journalled yet. A row is journalled if it is sent with its id."
        (decay, alone), known = summary.verdict(live), total(summary.days).errors.rows
        left_out = ""
        if summary.trained_on:
            left_out = f" It leaves out {counted(summary.trained_on, 'true value')} of rows that were trained on."
        if not known:
            return f"No prediction has a true value yet.{left_out} Send them with: fitline actuals {name} FILE"
        if decay is None:
            return f"Too few true values to judge: {known:,} so far, and it takes {MIN_SCORED_ROWS}.{left_out}"
        who, losses = f"version {live}" if alone else "the versions that answered", decay.scores.losses
        expected = decay.scores.expected_loss / losses.weight  # The floor under `decay.expected` follows true values.
        figures = (
            f"On the latest {counted(losses.rows, 'row')} with a true value, {who} "
            f"{self._loss(decay.scores, decay.by_deviance)}, where training expected {number(expected)}."
        ) + left_out
        if not self._may_show(decay.scores.errors):
            figures = "Its figures rest on so few events that only the admin sees them."
        if decay.decayed:
            return f"Accuracy has decayed. {figures} Check the inputs, or retrain on recent rows."
        return f"No {'clear ' if self._shown(losses.mae, losses) > DRIFT * decay.expected else ''}decay. {figures}"

    def _candidate(self, by: Expectation | None) -> CandidateAccuracy | None:
        if not (candidate := self.state.candidate):
            return None
        (old, new), shadowed = self.summary.paired, self.summary.shadowed or Shadowed(0, 0)
        apart, live, rows = shadowed.differences, self.state.live, old.errors.rows
        difference = PredictionDifference(apart.rows, None, None, None, shadowed.refused, shadowed.dropped)
        z = Comparison.of_pairs(self.summary.excess).z if rows >= MIN_SCORED_ROWS else 0.0
        better: Literal["candidate", "live"] | None = "live" if z > BLOCK.z else "candidate" if z < -BLOCK.z else None
        sentences, by_deviance = [], bool(by and by.deviance is not None)
        if self._may_show(old.errors):
            verdict = {"candidate": "is better", "live": "is worse", None: "is not clearly better or worse"}[better]
            sentences.append(
                f"Version {candidate.version} {verdict}: on the same {counted(rows, 'row')} it "
                f"{self._loss(new, by_deviance)}, and version {live} {self._loss(old, by_deviance)}."
            )
        if apart.rows >= (1 if self.admin else MIN_SCORED_ROWS):
            difference.mean, difference.mean_absolute = apart.total / apart.rows, apart.absolute / apart.rows
            difference.largest = apart.largest
            sentences.append(
                f"Over {counted(apart.rows, 'row')} of traffic, the predictions of versions {candidate.version} and "
                f"{live} differ by {number(difference.mean_absolute)} on average, "
                f"and by {number(apart.largest)} at most."
            )
        if shadowed.refused:
            sentences.append(
                f"Version {candidate.version} refused {counted(shadowed.refused, 'row')} that {live} accepted."
            )
        message = " ".join(sentences) or f"Version {candidate.version} has seen too little traffic to be compared."
        metrics = self._metrics(by, new), self._metrics(by, old)
        sent = total(day for day in self.summary.days if day.version == candidate.version and not day.shadow)
        return CandidateAccuracy(
            candidate.version, candidate.percent, message, difference, rows, *metrics, better, sent.predictions
        )


def _start(day: int, period: Period) -> date:
    when = date_of(day)
    return when - timedelta(days={"day": 0, "week": when.weekday(), "month": when.day - 1}[period])


def lacks_true_values(paths: ModelPaths, summary: Summary | None) -> bool:
    """Tells whether true values have come or gone since the summary was made."""
    known = Segments(paths, "actuals").sizes()
    return summary.inputs[0] != _digest(known) if summary else bool(known)


def current_summary(store: Store, state: ModelState) -> Summary:
    """Returns the summary, joined again if anything has changed. After a slow join, new predictions wait a while."""
    paths = ModelPaths(store, state.name, state.identity)
    journal, actuals = Segments(paths, "journal"), Segments(paths, "actuals")
    rivals = (state.live, state.candidate.version) if state.live and state.candidate else None
    with _joining:
        predicted, known, remembered = (
            journal.sizes(),
            actuals.sizes(),
            store.objects.list(paths.key(TRAINING_ROWS_FOLDER)),
        )
        inputs, now = (_digest(known), _digest(predicted), _digest((rivals, remembered))), microseconds()
        if not (predicted or known):
            return Summary(made=now, inputs=inputs)
        stored = stored_summary(paths)
        if stored and stored.inputs[::2] == inputs[::2] and (stored.inputs == inputs or stored.backing_off):
            return stored
        from fitline_models.monitoring.join import join  # Polars is slow to import.

        started = microseconds()
        summary = join(paths, journal.read(predicted), actuals.read(known), remembered, rivals)
        summary.made, summary.took, summary.inputs = now, microseconds() - started, inputs
        summary.secret, summary.damaged = min(known, default=""), journal.damaged + actuals.damaged
        with suppress(StoreError):  # A store that is read-only can still be reported on.
            if paths.exists():
                store.objects.put(paths.key(SUMMARY_KEY), [msgspec.json.encode(summary)])
        return summary


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
