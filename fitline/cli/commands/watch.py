"""Defines `fitline actuals` and `accuracy`."""

from typing import Any

import click

from fitline.cli import options
from fitline.cli.display.accuracy import show_accuracy
from fitline.cli.display.progress import terminal_progress
from fitline.cli.display.terminal import command_line, commands, show_json, show_result, text
from fitline.client import connect
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import ACTUALS_OPTIONS
from fitline_models.monitoring.documents import PERIODS, Period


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
    (show_json if as_json else show_accuracy)(connect(location).accuracy(name, period))
