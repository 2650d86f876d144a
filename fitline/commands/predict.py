"""`fitline predict`."""

from pathlib import Path
from typing import Any

import click

from fitline.commands import options
from fitline.display.progress import terminal_progress, tracked
from fitline.display.terminal import json_bytes, say
from fitline.inputs import Unknown, asked_for, table_for
from fitline.whole_file import whole_file
from fitline_models.predict.prediction import Predictor
from fitline_models.predict.table_prediction import predict_table, write_predictions
from fitline_models.store import Store


@click.command("predict", cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper bounds, at a level such as 0.95.")
@click.option("--explain", is_flag=True, help="Add a base and each feature's contribution.")
@options.unknown_option
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="Write this file, not standard output.")
@options.store_option
@options.json_option
@options.file_options
def command(
    address: options.Address,
    data: tuple[str, ...],
    interval: float | None,
    explain: bool,
    unknown: Unknown,
    output: Path | None,
    location: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write the rows of DATA back as CSV, with a prediction column.

    Every row is kept, in order. If any row is refused, nothing is written.
    """
    asked = asked_for(interval, explain, unknown)
    predictor = Predictor(Store(location).load(address.name, address.number))
    with (
        whole_file(output) as out,
        terminal_progress() as progress,
        table_for(predictor.version, data, reading) as opened,
    ):
        table = tracked(opened, progress, "Predicting")
        if as_json:
            prediction = predict_table(predictor, table, asked)
            out.write(json_bytes(prediction.document()))
            notices = prediction.notices
        else:
            notices = write_predictions(predictor, table, asked, out)
    for notice in notices:
        say(f"Warning: {notice}")
