"""What `GET /models/NAME/accuracy` and `fitline accuracy` say."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from msgspec.structs import asdict

from fitline_models.core.text import counted, listing
from fitline_models.model.version import Version
from fitline_models.monitoring.decay import CLEAR, FEWEST_ROWS, MATERIAL, judge, judge_model
from fitline_models.monitoring.entries import Shadowed, expectation_of
from fitline_models.monitoring.summary import Day, Summary, total
from fitline_models.monitoring.sums import Misses
from fitline_models.registry.store import ModelState
from fitline_models.reporting.wording import number

Document = dict[str, Any]
Period = Literal["day", "week", "month"]

PERIODS: tuple[Period, ...] = ("day", "week", "month")
FEWEST_SHOWN = 3  # Figures from fewer rows give their true values away, so only the admin sees them.


@dataclass(frozen=True)
class Report:
    state: ModelState
    version: Version  # See `accuracy.watched_version`.
    summary: Summary
    admin: bool

    def document(self, period: Period = "day", journal_error: str | None = None) -> Document:
        state, summary, record = self.state, self.summary, self.version.fit.record
        numbers = {day.version for day in summary.days} | {self.version.number}
        decay, _ = judge_model(summary, state.live)
        if summary.damaged and not journal_error:
            journal_error = f"Some of the journal is damaged, and was left out: {listing(summary.damaged, 3)}."
        document = {
            "model": state.name,
            "target": record.target.name,
            "id": ", ".join(record.recipe.id) or None,
            "live_version": state.live,
            "as_of": _moment(summary.made),
            "decayed": bool(decay and decay.decayed),
            "message": self._message(),
            "versions": [self._version(each) for each in sorted(numbers)],
            "period": period,
            "periods": self._periods(period),
            "candidate": self._candidate(),
            "actuals": {"rows": summary.actuals, "unmatched": summary.unmatched},
            "gaps": [{"start": _moment(gap.start), "end": _moment(gap.end), "rows": gap.rows} for gap in summary.gaps],
            "journal_error": journal_error,
        }
        return document | ({"worst": list(map(asdict, summary.worst))} if self.admin else {})

    def _version(self, version: int) -> Document:
        days, candidate = self.summary.days_of(version), self.state.candidate
        decay = judge(days, self.summary.expectations)
        return {
            "version": version,
            "live": version == self.state.live,
            "candidate": bool(candidate and candidate.version == version),
            **self._figures(version, days),
            "recent": decay and {"rows": decay.rows, "mae": decay.mae, "threshold": decay.threshold},
            "decayed": bool(decay and decay.decayed),
        }

    def _periods(self, period: Period) -> list[Document]:
        grouped: defaultdict[tuple[date, int], list[Day]] = defaultdict(list)
        for day in self.summary.days:
            grouped[_start(day.day, period), day.version].append(day)
        return [
            {"period": start.isoformat(), "version": version, **self._figures(version, days)}
            for (start, version), days in sorted(grouped.items())
        ]

    def _figures(self, version: int, days: list[Day]) -> Document:
        predictions, misses, baseline = total(days)
        expected = self.summary.expectations.get(version) or expectation_of(self.version)
        return {
            "predictions": predictions,
            "rows": misses.rows,
            "metrics": self._metrics(misses, baseline),
            "baseline": self._metrics(baseline, baseline),
            "expected": {"mae": expected.mae, "rmse": expected.rmse},
        }

    def _shown(self, misses: Misses) -> bool:
        return misses.rows >= (1 if self.admin else FEWEST_SHOWN)

    def _metrics(self, misses: Misses, baseline: Misses) -> Document | None:
        return misses.metrics(baseline) if self._shown(misses) else None

    def _message(self) -> str:
        name, live, summary = self.state.name, self.state.live, self.summary
        if not summary.days:
            if not self.version.fit.record.recipe.id:
                return "Nothing is journalled: this version has no id column. Train one with --id COLUMN."
            return "No prediction is journalled yet. A row is journalled if it is sent with its id."
        if not (known := total(summary.days)[1].rows):
            return f"No prediction has a true value yet. Send them with: fitline actuals {name} FILE"
        decay, alone = judge_model(summary, live)
        if decay is None:
            return f"Too few true values to judge: {known:,} so far, and it takes {FEWEST_ROWS} of answered rows."
        who = f"version {live}" if alone else "the versions that answered"
        figures = (
            f"On the latest {counted(decay.rows, 'row')} with a true value, {who} missed by {number(decay.mae)} "
            f"on average, where training expected {number(decay.expected)}."
        )
        if decay.decayed:
            return f"Accuracy has decayed. {figures} Check the inputs, or retrain on recent rows."
        return f"No {'clear ' if decay.mae > MATERIAL * decay.expected else ''}decay. {figures}"

    def _candidate(self) -> Document | None:
        if not (candidate := self.state.candidate):
            return None
        duel, shadowed = self.summary.duel, self.summary.shadowed or Shadowed(0, 0)
        apart, better = shadowed.differences, _better(duel.excess)
        shown = self._shown(apart)
        return {
            "version": candidate.version,
            "percent": candidate.percent,
            "message": self._candidate_message(candidate.version, shadowed, better),
            "difference": {
                "rows": apart.rows,
                "mean": apart.mean if shown else None,
                "mean_absolute": apart.mae if shown else None,
                "largest": apart.largest if shown else None,
                "refused": shadowed.refused,
                "dropped": shadowed.dropped,
            },
            "rows": duel.live.rows,
            "metrics": self._metrics(duel.candidate, duel.baseline),
            "live_metrics": self._metrics(duel.live, duel.baseline),
            "better": better,
        }

    def _candidate_message(self, candidate: int, shadowed: Shadowed, better: str | None) -> str:
        duel, apart, live = self.summary.duel, shadowed.differences, self.state.live
        sentences = []
        if self._shown(duel.live):
            verdict = {"candidate": "is better", "live": "is worse", None: "is not clearly better or worse"}[better]
            sentences.append(
                f"Version {candidate} {verdict}: on the same {counted(duel.live.rows, 'row')} it missed by "
                f"{number(duel.candidate.mae)} on average, and version {live} by {number(duel.live.mae)}."
            )
        if self._shown(apart):
            sentences.append(
                f"Over {counted(apart.rows, 'row')} of traffic, the predictions of versions {candidate} and {live} "
                f"differ by {number(apart.mae)} on average, and by {number(apart.largest)} at most."
            )
        if shadowed.refused:
            sentences.append(f"Version {candidate} refused {counted(shadowed.refused, 'row')} that {live} accepted.")
        return " ".join(sentences) or f"Version {candidate} has seen too little traffic to be compared."


def _better(excess: Misses) -> Literal["candidate", "live"] | None:
    """A paired test, since both versions find the same rows hard."""
    if excess.rows < FEWEST_ROWS or abs(excess.mean) <= CLEAR * math.sqrt(excess.variance / excess.rows):
        return None
    return "candidate" if excess.mean < 0 else "live"


def _start(day: int, period: Period) -> date:
    when = date(1970, 1, 1) + timedelta(days=day)
    return when - timedelta(days={"day": 0, "week": when.weekday(), "month": when.day - 1}[period])


def _moment(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
