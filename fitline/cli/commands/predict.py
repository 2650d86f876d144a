"""Defines `fitline predict`, `forecast` and `score`."""

import gzip
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import click
from rich.console import Group

from fitline.cli import options
from fitline.cli.options import Decorated
from fitline.cli.progress import terminal_progress
from fitline.cli.terminal import json_bytes, say, show, show_json, table, text
from fitline.cli.whole_file import whole_file
from fitline.client import connect
from fitline.client.inputs import predict_options, table_for, tracked
from fitline_models.core.errors import InputError
from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted
from fitline_models.inference import forecast as forecasting
from fitline_models.inference.answers import OrAverage, OrSkip, PredictOptions
from fitline_models.inference.notices import Notice
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.table_prediction import forecast_table, predict_table, score_table, write_predictions
from fitline_models.io.output.form import Form
from fitline_models.io.output.writing import write_frames
from fitline_models.io.sources.source import Source
from fitline_models.reporting import wording
from fitline_models.reporting.training import spelt_metrics, tenths_table

_ROW_OPTIONS = {
    "--unknown": (OrAverage, "What a category that training never saw is: an error (the default), or the average."),
    "--missing": (OrAverage, "The same for a blank in a feature that had none in training."),
    "--on-error": (OrSkip, "A refused row ends the command (the default), or is skipped."),
}
_output_option = options.output_option(
    "Write this file, not standard output. Its name picks the format: .csv, .xlsx, .parquet, .jsonl, .csv.gz."
)
_journal_option = click.option("--no-journal", is_flag=True, help="Keep no record of the rows for `fitline accuracy`.")


def _row_options(command: Decorated) -> Decorated:
    for flag, (kind, words) in reversed(_ROW_OPTIONS.items()):
        command = click.option(flag, type=click.Choice(get_args(kind)), default="error", help=words)(command)
    return command


def _output_form(output: Path | None, as_json: bool, plain: bool = False) -> Form:
    form = Form(plain=plain) if output in (None, Path("-")) else Form.named(str(output), plain)
    if as_json and form.format not in ("text", "json"):
        raise InputError(f"--json writes one JSON document, which {output} is not. Drop --json, or name a .json file.")
    return form


def _json_in(form: Form, document: object) -> bytes:
    return gzip.compress(json_bytes(document), mtime=0) if form.gzip else json_bytes(document)


def _warn(
    notices: Iterable[Notice], skipped: int = 0, rows: int = 0, why: str = "", journal: str | None = None
) -> None:
    """Prints the doubts about some predictions, how many rows were skipped, and any failure to journal them."""
    for notice in notices:
        say(f"Warning: {notice.in_file}")
    if skipped:
        say(f"Skipped {skipped:,} of {rows:,} rows. {why}")
    if journal:
        say(f"Warning: {journal}")


def _separated(given: dict[str, Any]) -> tuple[PredictOptions, dict[str, Any]]:
    """Separates the options of the prediction from those that say how to read the file."""
    asked = {each.name: given.pop(each.name) for each in fields(PredictOptions) if each.name in given}
    return predict_options(**asked), given


@click.command(cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper bounds, at a level such as 0.95.")
@click.option("--explain", is_flag=True, help="Add a base and each feature's contribution.")
@_row_options
@_output_option
@click.option("--plain-csv", is_flag=True, help="Write commas and decimal points, whatever DATA has.")
@_journal_option
@options.store_option
@options.json_option
@options.file_options
@options.spelling_options
def predict(
    address: options.Address,
    data: tuple[Source, ...],
    output: Path | None,
    plain_csv: bool,
    no_journal: bool,
    location: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Write the rows of DATA back, with a prediction column.

    Every row is kept, in order. If any row is refused, nothing is written, unless such rows are skipped.
    """
    asked, reading = _separated(given)
    form, client = _output_form(output, as_json, plain_csv), connect(location)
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
            out.write(_json_in(form, answer.document()))
            told = answer.notices, answer.skipped, len(answer.predictions), '"errors" says why.'
        else:
            written = write_predictions(predictor, table, asked, out, form, journal.observe)
            told = written.notices, written.skipped, written.rows, 'The column "error" says why.'
    _warn(*told, journal.warning)


@click.command(cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add the share of rows inside intervals of this level.")
@_row_options
@options.store_option
@options.json_option
@options.file_options
@options.spelling_options
def score(
    address: options.Address, data: tuple[Source, ...], location: str | None, as_json: bool, **given: Any
) -> None:
    """Measure a model on the rows of DATA that hold its target."""
    asked, reading = _separated(given)
    version = connect(location).snapshot(address.name, address.number).version
    with terminal_progress() as progress, table_for(version, data, reading, scoring=True) as opened:
        score = score_table(Predictor(version), tracked(opened, progress, "Scoring"), asked)
    document = score.document()
    _warn(score.notices, score.skipped, score.skipped + score.errors.rows, 'With --json, "errors" says why.')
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
    if interval := asked.interval:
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


def _conditions(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"Write it as COL=VALUE, not {pair!r}.")
        where.setdefault(name, []).append(value)
    return where


@click.command()
@options.address_argument
@click.option("--periods", type=int, required=True, metavar="N", help="How many dates to go ahead.")
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper bounds, at a level such as 0.9.")
@click.option("--explain", is_flag=True, help="Add a base, and what the trend and each cycle contribute.")
@click.option("--where", multiple=True, metavar="COL=VALUE", callback=_conditions, help="Only these series.")
@click.option("--total-by", multiple=True, metavar="COL", help="Add up the series that share this column's value.")
@click.option("--total", is_flag=True, help="Add up all the series.")
@_output_option
@_journal_option
@options.store_option
@options.json_option
def forecast(
    address: options.Address,
    periods: int,
    interval: float | None,
    explain: bool,
    where: dict[str, list[str]],
    total_by: tuple[str, ...],
    total: bool,
    output: Path | None,
    no_journal: bool,
    location: str | None,
    as_json: bool,
) -> None:
    """Write the next dates of a series, each with its prediction.

    A table of several series gets these dates for each. If the model needs other columns too, use predict.
    """
    if total and total_by:
        raise InputError("--total adds up all the series, and --total-by some of them. Drop one.")
    asked, scope = (
        predict_options(interval, explain),
        forecasting.Scope(periods, where, () if total else total_by or None),
    )
    form, client = _output_form(output, as_json), connect(location)
    predictor = Predictor(client.snapshot(address.name, address.number).version)
    with client.journal(predictor.version, enabled=not no_journal) as journal, whole_file(output) as out:
        ahead = forecasting.forecast(predictor, scope, asked)
        if ahead.rows:
            journal.observe(ahead.rows, ahead.prediction)
        if as_json:
            out.write(_json_in(form, ahead.document()))
        else:
            write_frames([forecast_table(ahead, form.format in ("text", "json", "jsonl"))], out, form)
    _warn(ahead.prediction.notices, journal=journal.warning)
