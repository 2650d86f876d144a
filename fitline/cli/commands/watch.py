"""Defines `fitline candidate`, `actuals` and `accuracy`, which follow a model in use."""

from collections.abc import Iterator
from typing import Any

import click
from rich.console import Group

from fitline.cli import options
from fitline.cli.progress import terminal_progress
from fitline.cli.terminal import command_line, commands, section, show, show_change, show_json, show_result, table, text
from fitline.client import connect
from fitline_models.core.errors import InputError
from fitline_models.core.text import counted
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import ACTUALS_OPTIONS
from fitline_models.monitoring.documents import (
    PERIODS,
    AccuracyReport,
    Figures,
    Period,
    PeriodAccuracy,
    VersionAccuracy,
)
from fitline_models.reporting.wording import number

_PERIODS_SHOWN = 14
_LEGEND = (
    "Known: rows with a true value. Expected: in training. Baseline: a constant guess's, on the same rows. "
    "Bias: above 0, predictions are too high."
)


@click.command()
@options.address_argument
@click.option("--percent", type=float, metavar="P", help="Of the requests that name no version, answer P%. Default: 0.")
@click.option("--stop", is_flag=True, help="End the trial. Give NAME alone.")
@options.reason_option
@options.store_option
@options.json_option
def candidate(
    address: options.Address, percent: float | None, stop: bool, reason: str | None, location: str | None, as_json: bool
) -> None:
    """Try a version beside the live one: it predicts the same requests, and `fitline accuracy` compares the two.

    Promoting it, deleting it or --stop ends the trial.
    """
    client, name, number = connect(location), address.name, address.number
    if stop and number is None and percent is None:
        stopped = client.stop_candidate(name, reason)
        sentence = f"{name}:{stopped} is no longer the candidate." if stopped else f"{name} has no candidate."
    elif number is not None and not stop:
        client.set_candidate(name, number, percent or 0.0, reason)
        share = f"answers {percent:g}% of the requests" if percent else "predicts in the shadow"
        sentence = f"{name}:{number} is the candidate, and {share}."
    else:
        raise InputError(f"Write {name}:VERSION [--percent P] to start a trial, or {name} --stop to end it.")
    show_change(client, name, sentence, as_json)


@click.command(cls=options.GroupedCommand)
@click.argument("name")
@options.data_argument
@options.store_option
@options.json_option
@options.recipe_options(ACTUALS_OPTIONS)
def actuals(name: str, data: tuple[Source, ...], location: str | None, as_json: bool, **reading: Any) -> None:
    """Send the true values of rows that a model predicted.

    DATA needs the id and the target. A value belongs to its id's latest prediction, and a blank withdraws it.
    """
    with terminal_progress() as progress:
        receipt = connect(location).add_actuals(name, data, reading, progress)
    show_result(receipt, as_json, [text(receipt.message), commands("Next", command_line("accuracy", name))])


@click.command()
@click.argument("name")
@click.option("--period", type=click.Choice(PERIODS), default="day", help="How to group the rows. Default: day.")
@options.store_option
@options.json_option
def accuracy(name: str, period: Period, location: str | None, as_json: bool) -> None:
    """Show how accurate a model's predictions turned out to be, by version and by period.

    It needs a version trained with --id or on a series, and true values from `fitline actuals`.
    """
    (show_json if as_json else _show_accuracy)(connect(location).accuracy(name, period))


def _show_accuracy(report: AccuracyReport) -> None:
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
        ["Version", *_headings(measure)], ([name(each), *_figures(each, measure)] for each in versions), notes=[_LEGEND]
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
