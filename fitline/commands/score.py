"""`fitline score`."""

from collections.abc import Iterable, Mapping
from typing import Any

import click
from rich.console import Group

from fitline.asking import asked_for
from fitline.commands import options
from fitline.commands.row_options import report, row_options
from fitline.display.progress import terminal_progress, tracked
from fitline.display.terminal import show, show_json, table, text
from fitline.inputs import table_for
from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted
from fitline_models.inference.answers import OrAverage, OrSkip
from fitline_models.inference.prediction import Predictor
from fitline_models.inference.table_prediction import score_table
from fitline_models.io.tables.sources import Source
from fitline_models.registry.store import Store
from fitline_models.reporting import wording


@click.command("score", cls=options.GroupedCommand)
@options.address_argument
@options.data_argument
@click.option("--interval", type=float, metavar="LEVEL", help="Add the share of rows inside intervals of this level.")
@row_options
@options.store_option
@options.json_option
@options.file_options
def command(
    address: options.Address,
    data: tuple[Source, ...],
    interval: float | None,
    unknown: OrAverage,
    missing: OrAverage,
    on_error: OrSkip,
    location: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Measure a model on the rows of DATA that hold its target."""
    asked = asked_for(interval, False, unknown, on_error, missing)
    version = Store(location).load(address.name, address.number)
    with terminal_progress() as progress, table_for(version, data, reading, scoring=True) as opened:
        score = score_table(Predictor(version), tracked(opened, progress, "Scoring"), asked)
    document = score.document()
    report(score.notices, score.skipped, score.skipped + score.errors.rows, 'With --json, "errors" says why.')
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
    side = "too high" if score.errors.bias > 0 else "too low"
    lines = [f"Bias: predictions are {wording.number(abs(score.errors.bias))} {side} on average."]
    if interval is not None:
        lines.append(f"Coverage: {document['coverage']:.1%} of the rows are inside their {interval * 100:g}% interval.")
    show(
        text(f"{version.name}:{version.number}, scored on {counted(score.errors.rows, 'row')}."),
        _side_by_side(columns, notes),
        Group(*map(text, lines)),
    )


def _side_by_side(columns: Mapping[str, Metrics | None], notes: Iterable[str]) -> Group:
    """A column without scores is left out."""
    present = {title: metrics for title, metrics in columns.items() if metrics}
    rows = [["R²", *(wording.ratio(each.r2) for each in present.values())]]
    for name in ("rmse", "mae", "mse"):
        rows.append([name.upper(), *(wording.number(getattr(each, name)) for each in present.values())])
    return table(["Score", *present], rows, notes=notes)
