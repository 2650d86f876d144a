"""`fitline retrain`."""

import click

from fitline.commands import options
from fitline.display.outcome import report
from fitline.display.progress import terminal_progress
from fitline_models.io.tables.sources import Source
from fitline_models.registry.jobs import Promotion
from fitline_models.registry.store import Store
from fitline_trainer.pipeline import retrain


@click.command("retrain", cls=options.GroupedCommand)
@click.argument("name")
@options.data_argument
@options.promote_option
@options.scheduler_option
@options.store_option
@options.json_option
@options.file_options
def command(
    name: str,
    data: tuple[Source, ...],
    promote: Promotion,
    scheduler: str | None,
    location: str | None,
    as_json: bool,
    **reading: str | None,
) -> None:
    """Fit DATA with the options and features of NAME's live version.

    The new version accepts every request that the live one does. It goes live unless the gate holds it
    back, and then the exit code is 3. After a rollback it is held until someone promotes a version.
    """
    with terminal_progress() as progress:
        outcome = retrain(Store(location), name, data, promote, scheduler, progress, reading=reading)
    report(outcome, data, as_json, retrained=True)
