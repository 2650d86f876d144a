"""`fitline train` and `retrain`."""

from typing import Any

import click

from fitline.cli import options
from fitline_models.io.sources.source import Source
from fitline_models.registry.jobs import Promotion
from fitline_models.registry.store import Store


@click.command(cls=options.GroupedCommand)
@options.data_argument
@click.option("--name", metavar="NAME", help="The model's name. Default: the file's.")
@options.promote_option
@options.scheduler_option
@options.store_option
@options.json_option
@options.recipe_options()
def train(
    data: tuple[Source, ...],
    name: str | None,
    promote: Promotion,
    scheduler: str | None,
    location: str | None,
    as_json: bool,
    **recipe: Any,
) -> None:
    """Fit a model to DATA and store it as a new version.

    DATA is one or more tables (CSV, Excel, Parquet or JSON), a folder, a glob, a database's address with
    --query, or - for standard input.

    \b
      fitline train homes.csv --target price
      fitline train homes.csv --target price --log-target --l2 auto
    """
    checked = options.recipe_from(recipe)

    # Help and a wrong option should not wait for these.
    from fitline.cli.display.outcome import report
    from fitline.cli.display.progress import terminal_progress
    from fitline_trainer.pipeline import train

    with terminal_progress() as progress:
        outcome = train(Store(location), data, checked, name, promote, scheduler, progress)
    report(outcome, data, as_json)


@click.command(cls=options.GroupedCommand)
@click.argument("name")
@options.data_argument
@options.promote_option
@options.scheduler_option
@options.store_option
@options.json_option
@options.file_options
def retrain(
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
    from fitline.cli.display.outcome import report
    from fitline.cli.display.progress import terminal_progress
    from fitline_trainer.pipeline import retrain

    with terminal_progress() as progress:
        outcome = retrain(Store(location), name, data, promote, scheduler, progress, reading=reading)
    report(outcome, data, as_json, retrained=True)
