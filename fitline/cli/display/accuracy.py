"""The accuracy report, for a terminal."""

from collections.abc import Iterator

from rich.console import Group

from fitline.cli.display.terminal import section, show, table, text
from fitline_models.core.text import counted
from fitline_models.monitoring.report import Document
from fitline_models.reporting.wording import number

_PERIODS_SHOWN = 14
_FIGURES = ("Predicted", "Known", "MAE", "Expected", "Baseline", "Bias")
_KEY = (
    "Known: rows with a true value. Expected: training's MAE. Baseline: a constant guess's, on the same rows. "
    "Bias: above 0, predictions are too high."
)


def show_accuracy(report: Document) -> None:
    any_rows, candidate = bool(report["periods"]), report["candidate"]
    show(
        text(report["message"], "bold red" if report["decayed"] else ""),
        _versions(report["versions"]) if any_rows else None,
        _periods(report["periods"], report["period"]) if any_rows else None,
        section("Candidate", [text(candidate["message"])]) if candidate else None,
        Group(*notes) if (notes := list(map(text, _notes(report)))) else None,
    )


def _versions(versions: list[Document]) -> Group:
    def name(each: Document) -> str:
        return ", ".join([str(each["version"]), *(key for key in ("live", "candidate", "decayed") if each[key])])

    return table(["Version", *_FIGURES], ([name(each), *_figures(each)] for each in versions), notes=[_KEY])


def _periods(periods: list[Document], length: str) -> Group:
    starts = sorted({each["period"] for each in periods})
    shown = [each for each in periods if each["period"] in starts[-_PERIODS_SHOWN:]]
    earlier = len(starts) - _PERIODS_SHOWN
    return table(
        [length.capitalize(), "Version", *_FIGURES],
        ([each["period"], str(each["version"]), *_figures(each)] for each in shown),
        notes=[f"--json has {counted(earlier, f'earlier {length}')} too."] if earlier > 0 else [],
    )


def _figures(each: Document) -> list[str]:
    metrics, baseline = each["metrics"] or {}, each["baseline"] or {}
    errors = metrics.get("mae"), each["expected"]["mae"], baseline.get("mae"), metrics.get("bias")
    return [f"{each['predictions']:,}", f"{each['rows']:,}", *map(number, errors)]


def _notes(report: Document) -> Iterator[str]:
    if unmatched := report["actuals"]["unmatched"]:
        yield f"No prediction matches {counted(unmatched, 'true value')}."
    for gap in report["gaps"]:
        yield f"The journal lacks {counted(gap['rows'], 'row')} from {gap['start']} to {gap['end']}: the store failed."
    if report["journal_error"]:
        yield report["journal_error"]
