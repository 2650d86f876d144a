"""`fitline accuracy`."""

import click

from fitline.commands import options
from fitline.display.accuracy import show_accuracy
from fitline.display.terminal import show_json
from fitline_models.monitoring.accuracy import current_summary, watched_version
from fitline_models.monitoring.report import PERIODS, Period, Report
from fitline_models.monitoring.retention import Retention
from fitline_models.registry.store import Store


@click.command("accuracy")
@click.argument("name")
@click.option("--period", type=click.Choice(PERIODS), default="day", help="How to group the rows. Default: day.")
@options.store_option
@options.json_option
def command(name: str, period: Period, location: str | None, as_json: bool) -> None:
    """Show how accurate a model's predictions turned out to be, by version and by period.

    It needs a version trained with --id, and true values from `fitline actuals`.
    """
    store = Store(location)
    state = store.state(name)
    summary = current_summary(store, state, Retention.from_environment())
    document = Report(state, watched_version(store, state), summary, admin=True).document(period)
    (show_json if as_json else show_accuracy)(document)
