"""Defines `fitline predict` and `score`."""

import gzip
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import click
from rich.console import Group

from fitline.cli import options
from fitline.cli.display.progress import terminal_progress
from fitline.cli.display.terminal import json_bytes, say, show, show_json, table, text
from fitline.cli.options import Decorated
from fitline.cli.whole_file import whole_file
from fitline.client import connect
from fitline.client.inputs import asked_for, table_for, tracked
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted
from fitline_models.inference.answers import OrAverage, OrSkip
from fitline_models.inference.notices import Notice
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.table_prediction import predict_table, score_table, write_predictions
from fitline_models.io.output.form import Form
from fitline_models.io.sources.source import Source
from fitline_models.reporting import wording
from fitline_models.reporting.training import spelt_metrics, tenths_table

_OPTIONS = {
    "--unknown": (OrAverage, "What a category that training never saw is: an error (the default), or the average."),
    "--missing": (OrAverage, "The same for a blank in a feature that had none in training."),
    "--on-error": (OrSkip, "A refused row ends the command (the default), or is skipped."),
}


def row_options(command: Decorated) -> Decorated:
    for flag, (kind, words) in reversed(_OPTIONS.items()):
        command = click.option(flag, type=click.Choice(get_args(kind)), default="error", help=words)(command)
    return command


def output_form(output: Path | None, as_json: bool, plain: bool = False) -> Form:
    form = Form(plain=plain) if output in (None, Path("-")) else Form.named(str(output), plain)
    if as_json and form.format not in ("text", "json"):
        raise InputError(f"--json writes one JSON document, which {output} is not. Drop --json, or name a .json file.")
    return form


def json_in(form: Form, document: object) -> bytes:
    return gzip.compress(json_bytes(document), mtime=0) if form.gzip else json_bytes(document)


def warn(notices: Iterable[Notice], skipped: int, rows: int, why: str) -> None:
    for notice in notices:
        say(f"Warning: {notice.in_file}")
    if skipped:
        say(f"Skipped {skipped:,} of {rows:,} rows. {why}")


@click.command(cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper bounds, at a level such as 0.95.")
@click.option("--explain", is_flag=True, help="Add a base and each feature's contribution.")
@row_options
@click.option(
    "--output",
    "-o",
    type=options.OUTPUT_FILE,
    help="Write this file, not standard output. Its name picks the format: .csv, .xlsx, .parquet, .jsonl, .csv.gz.",
)
@click.option("--plain-csv", is_flag=True, help="Write commas and decimal points, whatever DATA has.")
@click.option("--no-journal", is_flag=True, help="Keep no record of these predictions for `fitline accuracy`.")
@options.store_option
@options.json_option
@options.file_options
@options.spelling_options
def predict(
    address: options.Address,
    data: tuple[Source, ...],
    interval: float | None,
    explain: bool,
    unknown: OrAverage,
    missing: OrAverage,
    on_error: OrSkip,
    output: Path | None,
    plain_csv: bool,
    no_journal: bool,
    location: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write the rows of DATA back, with a prediction column.

    Every row is kept, in order. If any row is refused, nothing is written, unless such rows are skipped.
    """
    asked = asked_for(interval, explain, unknown, on_error, missing)
    form, client = output_form(output, as_json, plain_csv), connect(location)
    predictor = Predictor(client.snapshot(address.name, address.number).version)
    with (
        client.journal(predictor.version, enabled=not no_journal) as journal,
        whole_file(output) as out,
        terminal_progress() as progress,
        table_for(predictor.version, data, reading) as opened,
    ):
        table = tracked(opened, progress, "Predicting")
        if as_json:
            answer = predict_table(predictor, table, asked, journal.observe)
            out.write(json_in(form, answer.document()))
            told = answer.notices, answer.skipped, len(answer.predictions), '"errors" says why.'
        else:
            written = write_predictions(predictor, table, asked, out, form, journal.observe)
            told = written.notices, written.skipped, written.rows, 'The column "error" says why.'
    warn(*told)
    if journal.warning:
        say(f"Warning: {journal.warning}")


@click.command(cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add the share of rows inside intervals of this level.")
@row_options
@options.store_option
@options.json_option
@options.file_options
@options.spelling_options
def score(
    address: options.Address,
    data: tuple[Source, ...],
    interval: float | None,
    unknown: OrAverage,
    missing: OrAverage,
    on_error: OrSkip,
    location: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Measure a model on the rows of DATA that hold its target."""
    asked = asked_for(interval, False, unknown, on_error, missing)
    version = connect(location).snapshot(address.name, address.number).version
    with terminal_progress() as progress, table_for(version, data, reading, scoring=True) as opened:
        score = score_table(Predictor(version), tracked(opened, progress, "Scoring"), asked)
    document = score.document()
    warn(score.notices, score.skipped, score.skipped + score.errors.rows, 'With --json, "errors" says why.')
    if as_json:
        show_json(document)
        return
    columns = {
        "These rows": score.errors.metrics,
        "Baseline": score.baseline_errors.metrics,
        "Held out": version.fit.record.metrics.test,
    }
    notes = ["Baseline: a constant, on these rows. Held out: as recorded in training."]
    if weight := version.fit.record.recipe.weight:
        notes.append(f"Rows are weighted by {weight}, if they have it.")
    if exposure := version.fit.record.recipe.exposure:
        notes.append(f"Errors and bias are for one unit of {exposure}, and weighted by it.")
    by = tenths_table(document.tenths) if document.tenths else None
    side = "too high" if score.errors.bias > 0 else "too low"
    lines = [f"Bias: predictions are {wording.number(abs(score.errors.bias))} {side} on average."]
    if interval is not None:
        lines.append(f"Coverage: {document.coverage:.1%} of the rows are inside their {interval * 100:g}% interval.")
    show(
        text(f"{version.name}:{version.number}, scored on {counted(score.errors.rows, 'row')}."),
        _side_by_side(columns, notes),
        *([table(by.headers, [row.cells for row in by.rows], notes=by.notes)] if by else []),
        Group(*map(text, lines)),
    )


def _side_by_side(columns: Mapping[str, Metrics | None], notes: Iterable[str]) -> Group:
    """Lays out scores in columns, leaving out any column that has none."""
    present = {title: metrics for title, metrics in columns.items() if metrics}
    spelt = [spelt_metrics(each, next(iter(present.values()))) for each in present.values()]
    return table(["Score", *present], [[name, *(each[name] for each in spelt)] for name in spelt[0]], notes=notes)
