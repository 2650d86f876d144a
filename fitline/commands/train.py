"""`fitline train`."""

from typing import Any

import click

from fitline.commands import options
from fitline_models.io.tables.sources import Source
from fitline_models.registry.jobs import Promotion
from fitline_models.registry.store import Store


@click.command("train", cls=options.GroupedCommand)
@options.data_argument
@click.option("--name", metavar="NAME", help="The model's name. Default: the file's.")
@options.promote_option
@options.scheduler_option
@options.store_option
@options.json_option
@options.recipe_options()
def command(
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
    from fitline.display.outcome import report
    from fitline.display.progress import terminal_progress
    from fitline_trainer.pipeline import train

    with terminal_progress() as progress:
        outcome = train(Store(location), data, checked, name, promote, scheduler, progress)
    report(outcome, data, as_json)
