"""`fitline predict`."""

import gzip
from pathlib import Path
from typing import Any

import click

from fitline.asking import asked_for
from fitline.commands import options
from fitline.commands.row_options import report, row_options
from fitline.display.progress import terminal_progress, tracked
from fitline.display.terminal import json_bytes, say
from fitline.inputs import table_for
from fitline.whole_file import whole_file
from fitline_models.core.errors import InputError
from fitline_models.inference.answers import OrAverage, OrSkip
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.table_prediction import predict_table, write_predictions
from fitline_models.io.output.form import Form
from fitline_models.io.tables.sources import Source
from fitline_models.monitoring.recording import recording
from fitline_models.registry.store import Store


@click.command("predict", cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add lower and upper bounds, at a level such as 0.95.")
@click.option("--explain", is_flag=True, help="Add a base and each feature's contribution.")
@row_options
@click.option(
    "--output",
    "-o",
    type=options.OUTPUT_FILE,
    help="Write this file, not standard output. Its name picks the format: .csv, .xlsx, .parquet, .jsonl, .csv.gz.",
)
@click.option("--plain-csv", is_flag=True, help="Write commas and decimal points, whatever DATA has.")
@click.option("--no-journal", is_flag=True, help="Keep no record of these predictions for `fitline accuracy`.")
@options.store_option
@options.json_option
@options.file_options
def command(
    address: options.Address,
    data: tuple[Source, ...],
    interval: float | None,
    explain: bool,
    unknown: OrAverage,
    missing: OrAverage,
    on_error: OrSkip,
    output: Path | None,
    plain_csv: bool,
    no_journal: bool,
    location: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Write the rows of DATA back, with a prediction column.

    Every row is kept, in order. If any row is refused, nothing is written, unless such rows are skipped.
    """
    asked = asked_for(interval, explain, unknown, on_error, missing)
    form = Form(plain=plain_csv) if output in (None, Path("-")) else Form.named(str(output), plain_csv)
    if as_json and form.format not in ("text", "json"):
        raise InputError(f"--json writes one JSON document, which {output} is not. Drop --json, or name a .json file.")
    store = Store(location)
    predictor = Predictor(store.load(address.name, address.number))
    with (
        recording(store, predictor.version, enabled=not no_journal) as journal,
        whole_file(output) as out,
        terminal_progress() as progress,
        table_for(predictor.version, data, reading) as opened,
    ):
        table = tracked(opened, progress, "Predicting")
        if as_json:
            answer = predict_table(predictor, table, asked, journal.observe)
            document = json_bytes(answer.document())
            out.write(gzip.compress(document, mtime=0) if form.gzip else document)
            told = answer.notices, answer.skipped, len(answer.predictions), '"errors" says why.'
        else:
            written = write_predictions(predictor, table, asked, out, form, journal.observe)
            told = written.notices, written.skipped, written.rows, 'The column "error" says why.'
    report(*told)
    if journal.warning:
        say(f"Warning: {journal.warning}")
