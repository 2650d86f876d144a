"""Defines `fitline train` and `retrain`."""

from typing import Any

import click

from fitline.cli import options
from fitline.client import connect
from fitline.client.interface import TrainingRequest
from fitline_models.io.sources.source import Source
from fitline_models.registry.job import Promotion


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
    _train(location, TrainingRequest(name, data, options.recipe_from(recipe), promote, scheduler), as_json)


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
    _train(location, TrainingRequest(name, data, None, promote, scheduler, reading), as_json)


def _train(location: str | None, request: TrainingRequest, as_json: bool) -> None:
    # Help and a wrong option should not wait for these.
    from fitline.cli.display.outcome import show_trained
    from fitline.cli.display.progress import terminal_progress

    client = connect(location)
    with terminal_progress() as progress:
        trained = client.train(request, progress)
    show_trained(client, request, trained, as_json)
