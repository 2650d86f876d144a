"""`fitline score`."""

from typing import Any

import click

from fitline.commands import options
from fitline.display.progress import terminal_progress, tracked
from fitline.display.summary import score_table
from fitline.display.terminal import show, show_json, text
from fitline.inputs import Unknown, asked_for, table_for
from fitline_models.predict import table_prediction
from fitline_models.predict.prediction import Predictor
from fitline_models.store import Store
from fitline_models.text import counted


@click.command("score", cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@options.unknown_option
@options.store_option
@options.json_option
@options.file_options
def command(
    address: options.Address,
    data: tuple[str, ...],
    unknown: Unknown,
    location: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Measure a model on the rows of DATA that hold its target."""
    version = Store(location).load(address.name, address.number)
    with terminal_progress() as progress, table_for(version, data, reading, scoring=True) as table:
        score = table_prediction.score_table(
            Predictor(version), tracked(table, progress, "Scoring"), asked_for(unknown=unknown)
        )
    document = score.document()
    if as_json:
        show_json(document)
        return
    columns = {
        "These rows": score.errors.metrics,
        "Baseline": score.baseline_errors.metrics,
        "Held out": version.fit.record.metrics.test,
    }
    notes = ["Baseline: a constant, on these rows. Held out: as recorded in training."]
    if weight := version.fit.record.recipe.weight:
        notes.append(f"These rows count equally, but the held-out ones were weighted by {weight}.")
    show(
        text(f"{version.name}:{version.number}, scored on {counted(score.errors.rows, 'row')}."),
        score_table(columns, notes),
    )
