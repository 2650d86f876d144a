"""Defines `fitline forecast`."""

from pathlib import Path

import click

from fitline.cli import options
from fitline.cli.commands.predict import json_in, output_form, warn
from fitline.cli.display.terminal import say
from fitline.cli.whole_file import whole_file
from fitline.client import connect
from fitline.client.inputs import asked_for
from fitline_models.core.errors import InputError
from fitline_models.inference import forecast as forecasting
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.table_prediction import forecast_table
from fitline_models.io.output.writing import write_frames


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
@click.option(
    "--output", "-o", type=options.OUTPUT_FILE, help="Write this file, not standard output. Its name picks the format."
)
@click.option("--no-journal", is_flag=True, help="Keep no record of these forecasts for `fitline accuracy`.")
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
    asked, scope = asked_for(interval, explain), forecasting.Scope(periods, where, () if total else total_by or None)
    form, client = output_form(output, as_json), connect(location)
    predictor = Predictor(client.snapshot(address.name, address.number).version)
    with client.journal(predictor.version, enabled=not no_journal) as journal, whole_file(output) as out:
        ahead = forecasting.forecast(predictor, scope, asked)
        if ahead.rows:
            journal.observe(ahead.rows, ahead.prediction)
        if as_json:
            out.write(json_in(form, ahead.document()))
        else:
            write_frames([forecast_table(ahead, form.format in ("text", "json", "jsonl"))], out, form)
    warn(ahead.prediction.notices, 0, 0, "")
    if journal.warning:
        say(f"Warning: {journal.warning}")
