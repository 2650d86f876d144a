"""A version, as a person wants to read it."""

from collections.abc import Iterable, Iterator, Mapping

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fitline.display.coefficients import coefficient_table
from fitline.display.terminal import console, section, table, text
from fitline_models.metrics import Metrics
from fitline_models.summary import wording
from fitline_models.text import counted, listing, quoted
from fitline_models.version.record import Record
from fitline_models.version.version import Version

_ABOUT_THE_DATA = ("column_skipped", "rows_dropped", "missing_values")


def summary(version: Version, live: bool, whole: bool = False) -> Iterator[RenderableType]:
    """`whole` lists every coefficient, however many there are."""
    record = version.fit.record
    yield from opening(version, live)
    yield _scores(record)
    yield coefficient_table(version.fit, whole)
    yield section("Training", map(text, _training(record)))
    yield from findings(record)


def opening(version: Version, live: bool) -> Iterator[RenderableType]:
    record = version.fit.record
    yield Text.assemble(
        text(f"{version.name}:{version.number}", "bold"),
        text(" is live", "green") if live else text(" is not live", "yellow"),
        text(
            f". It predicts {record.target.name} from {counted(len(record.features), 'feature')}, "
            f"fitted to {counted(record.rows.used, 'row')}."
        ),
    )
    yield text(wording.verdict(record))
    yield _equation(record)


def score_table(columns: Mapping[str, Metrics | None], notes: Iterable[str]) -> Group:
    """Scores side by side. A column without any is left out."""
    present = {title: metrics for title, metrics in columns.items() if metrics}
    return table(
        ["Score", *present],
        [
            ["R²", *(wording.ratio(each.r2) for each in present.values())],
            ["RMSE", *(wording.number(each.rmse) for each in present.values())],
            ["MAE", *(wording.number(each.mae) for each in present.values())],
            ["MSE", *(wording.number(each.mse) for each in present.values())],
        ],
        notes=notes,
    )


def findings(record: Record) -> Iterator[RenderableType]:
    for title, about_data in (("Skipped or filled in", True), ("Findings", False)):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True, style="dim" if about_data else "yellow")
        grid.add_column(overflow="fold")
        for finding in record.findings:
            if (finding.code in _ABOUT_THE_DATA) == about_data:
                grid.add_row(text(finding.code), text(finding.message))
        if grid.row_count:
            yield section(title, [grid])


def _equation(record: Record) -> Group:
    """Its lines break between terms, never inside one."""
    first, *parts = map(wording.printable, wording.equation_parts(record))
    lines, width = [f"  {first}"], console().width
    for part in parts:
        if cell_len(f"{lines[-1]} {part}") > width:
            lines.append("     ")
        lines[-1] += f" {part}"
    notes = [text(f"  {note}", "dim") for note in wording.equation_notes(record)]
    return Group(*(text(line, "cyan") for line in lines), *notes)


def _scores(record: Record) -> Group:
    scores = record.metrics
    columns = {"Training": scores.train, "Held out": scores.test, "Baseline": scores.baseline}
    if record.recipe.split != "last":  # There the held-out rows are the latest.
        columns |= {"Latest rows": scores.latest, "Their baseline": scores.latest_baseline}
    notes = []
    if scores.test:
        which = "the last " if record.recipe.split == "last" else ""
        rows = counted(record.rows.held_out, "row")
        notes.append(f"Held out: {which}{rows}, unseen by the fit they score. Baseline: a constant.")
    if record.recipe.weight:
        notes.append(f"Rows are weighted by {record.recipe.weight}.")
    return score_table(columns, notes)


def _training(record: Record) -> Iterator[str]:
    recipe, training = record.recipe, record.training
    ending = "converged in" if training.converged else "had not converged after"
    rate = f" at learning rate {wording.number(training.learning_rate)}" if training.learning_rate else ""
    yield (
        f"{recipe.loss.capitalize()} loss. The {training.optimizer} optimizer {ending} "
        f"{counted(training.epochs, 'epoch')}{rate}."
    )
    if given := [f"--{name} {value:g}" for name in ("l1", "l2") if (value := getattr(recipe, name)) not in (0, "auto")]:
        yield f"Penalised with {listing(given)}."
    values = {name: f"--{name} {getattr(training, name):.4g}" for name in ("degree", "l1", "l2")}
    if chosen := [value for name, value in values.items() if getattr(recipe, name) == "auto"]:
        yield f"Cross-validation chose {listing(chosen)}."
    if record.droppable:
        if len(record.droppable) == len(record.features):
            weaker = "" if recipe.l1 == "auto" else " Try a lower --l1, or --l1 auto."
            yield f"The lasso gave no effect to {quoted(record.droppable, 12)}, so the model is a constant.{weaker}"
        else:
            yield f"The lasso gave no effect to {quoted(record.droppable, 12)}, which you could --exclude."
