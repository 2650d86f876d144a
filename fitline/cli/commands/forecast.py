"""`fitline forecast`."""

from pathlib import Path

import click

from fitline.cli import options
from fitline.cli.commands.predict import warn
from fitline.cli.whole_file import whole_file
from fitline.client.forecasting import future_table
from fitline.client.inputs import asked_for, table_for
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.table_prediction import write_predictions
from fitline_models.io.output.form import Form
from fitline_models.registry.store import Store


@click.command()
@options.address_argument
@click.option("--periods", type=int, required=True, metavar="N", help="How many dates to go ahead.")
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper bounds, at a level such as 0.9.")
@click.option("--explain", is_flag=True, help="Add a base, and what the trend and each cycle contribute.")
@click.option(
    "--output", "-o", type=options.OUTPUT_FILE, help="Write this file, not standard output. Its name picks the format."
)
@options.store_option
def forecast(
    address: options.Address,
    periods: int,
    interval: float | None,
    explain: bool,
    output: Path | None,
    location: str | None,
) -> None:
    """Write the next dates of a series, each with its prediction.

    A table of several series gets these dates for each. If the model needs other columns too, use predict.
    """
    asked = asked_for(interval, explain, "error", "error", "error")
    form = Form() if output in (None, Path("-")) else Form.named(str(output), False)
    version = Store(location).load(address.name, address.number)
    with table_for(version, [future_table(version.fit, periods)], {}) as table, whole_file(output) as out:
        written = write_predictions(Predictor(version), table, asked, out, form)
    warn(written.notices, written.skipped, written.rows, "")
