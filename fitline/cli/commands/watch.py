"""`fitline actuals` and `accuracy`."""

from typing import Any

import click

from fitline.cli import options
from fitline.cli.display.accuracy import show_accuracy
from fitline.cli.display.progress import terminal_progress, tracked
from fitline.cli.display.terminal import command_line, commands, show, show_json, text
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.monitoring.accuracy import current_summary, watched_version
from fitline_models.monitoring.actuals import add_actuals, id_column, table_rows
from fitline_models.monitoring.report import PERIODS, Period, Report
from fitline_models.monitoring.retention import Retention
from fitline_models.registry.store import Store


@click.command(cls=options.GroupedCommand)
@click.argument("name")
@options.data_argument
@options.store_option
@options.json_option
@options.file_options
def actuals(name: str, data: tuple[Source, ...], location: str | None, as_json: bool, **reading: Any) -> None:
    """Send the true values of rows that a model predicted.

    DATA needs the id column and the target. Sending a row again changes nothing, and a new value replaces the old.
    """
    store = Store(location)
    state = store.state(name)
    version = watched_version(store, state)
    columns = [id_column(version), version.fit.record.target.name]
    recipe = load_recipe({**reading, "target": columns[1]})
    with terminal_progress() as progress, open_table(data, recipe, columns) as table:
        rows = table_rows(tracked(table, progress, "Reading"), version)
        receipt = add_actuals(store, state, rows, Retention.from_environment())
    if as_json:
        show_json(receipt.document())
    else:
        show(text(receipt.message), commands("Next", command_line("accuracy", name)))


@click.command()
@click.argument("name")
@click.option("--period", type=click.Choice(PERIODS), default="day", help="How to group the rows. Default: day.")
@options.store_option
@options.json_option
def accuracy(name: str, period: Period, location: str | None, as_json: bool) -> None:
    """Show how accurate a model's predictions turned out to be, by version and by period.

    It needs a version trained with --id, and true values from `fitline actuals`.
    """
    store = Store(location)
    state = store.state(name)
    summary = current_summary(store, state, Retention.from_environment())
    document = Report(state, watched_version(store, state), summary, admin=True).document(period)
    (show_json if as_json else show_accuracy)(document)
