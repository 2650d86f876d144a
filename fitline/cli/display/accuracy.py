"""Shows the accuracy report in a terminal."""

from collections.abc import Iterator

from rich.console import Group

from fitline.cli.display.terminal import section, show, table, text
from fitline_models.core.text import counted
from fitline_models.monitoring.documents import AccuracyReport, Figures, PeriodAccuracy, VersionAccuracy
from fitline_models.reporting.wording import number

_PERIODS_SHOWN = 14
_KEY = (
    "Known: rows with a true value. Expected: in training. Baseline: a constant guess's, on the same rows. "
    "Bias: above 0, predictions are too high."
)


def show_accuracy(report: AccuracyReport) -> None:
    any_rows, candidate = bool(report.periods), report.candidate
    measure = "MAE" if report.versions[-1].expected.deviance is None else "Deviance"
    show(
        text(report.message, "bold red" if report.decayed else ""),
        _versions(report.versions, measure) if any_rows else None,
        _periods(report.periods, report.period, measure) if any_rows else None,
        section("Candidate", [text(candidate.message)]) if candidate else None,
        Group(*notes) if (notes := list(map(text, _notes(report)))) else None,
    )


def _versions(versions: list[VersionAccuracy], measure: str) -> Group:
    def name(each: VersionAccuracy) -> str:
        return ", ".join([str(each.version), *(key for key in ("live", "candidate", "decayed") if getattr(each, key))])

    return table(
        ["Version", *_headings(measure)], ([name(each), *_figures(each, measure)] for each in versions), notes=[_KEY]
    )


def _periods(periods: list[PeriodAccuracy], length: str, measure: str) -> Group:
    starts = sorted({each.period for each in periods})
    shown = [each for each in periods if each.period in starts[-_PERIODS_SHOWN:]]
    earlier = len(starts) - _PERIODS_SHOWN
    return table(
        [length.capitalize(), "Version", *_headings(measure)],
        ([each.period, str(each.version), *_figures(each, measure)] for each in shown),
        notes=[f"--json has {counted(earlier, f'earlier {length}')} too."] if earlier > 0 else [],
    )


def _headings(measure: str) -> list[str]:
    return ["Predicted", "Known", measure, "Expected", "Baseline", "Bias"]


def _figures(each: Figures, measure: str) -> list[str]:
    errors = [getattr(part, measure.lower(), None) for part in (each.metrics, each.expected, each.baseline)]
    return [
        f"{each.predictions:,}",
        f"{each.rows:,}",
        *map(number, [*errors, each.metrics.bias if each.metrics else None]),
    ]


def _notes(report: AccuracyReport) -> Iterator[str]:
    if unmatched := report.actuals.unmatched:
        yield f"No prediction matches {counted(unmatched, 'true value')}."
    for gap in report.gaps:
        yield f"The journal lacks {counted(gap.rows, 'row')} from {gap.start} to {gap.end}: the store failed."
    if report.journal_error:
        yield report.journal_error
