"""A version's summary, laid out for a terminal."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fitline.cli.display.terminal import console, section, table, text
from fitline_models.core.text import counted
from fitline_models.model.record import Record
from fitline_models.model.version import Fit, Version
from fitline_models.reporting import wording
from fitline_models.reporting.coefficients import coefficient_table
from fitline_models.reporting.effects import effect_table
from fitline_models.reporting.equation import equation_notes, equation_parts
from fitline_models.reporting.levels import level_table
from fitline_models.reporting.series import worst_series_table
from fitline_models.reporting.shapes import choices, shape_table
from fitline_models.reporting.table import SummaryTable
from fitline_models.reporting.training import score_table, training_notes
from fitline_models.reporting.verdict import verdict


def summary(version: Version, live: bool, whole: bool = False) -> Iterator[RenderableType]:
    """`whole` lists every coefficient however many there are, and the effects that make up the shapes."""
    fit = version.fit
    yield from opening(version, live)
    yield _laid_out(score_table(fit.record), whole)
    if shapes := shape_table(fit):
        yield _laid_out(shapes, whole)
    if levels := level_table(fit.model, named=True) or worst_series_table(fit, named=True):
        yield _laid_out(levels, whole)
    if whole and (effects := effect_table(fit)):
        yield _laid_out(effects, whole)
    coefficients = coefficient_table(fit)
    if not shapes or len(coefficients.shown(whole)) > 1:  # The equation has the intercept.
        yield _laid_out(coefficients, whole)
    yield section("Training", map(text, training_notes(fit.record)))
    yield from findings(fit.record)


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
    yield text(verdict(version.fit))
    if chosen := choices(version.fit):
        yield text(chosen)
    yield _equation(version.fit)


def findings(record: Record) -> Iterator[RenderableType]:
    for title, about_data in (("Skipped or filled in", True), ("Findings", False)):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True, style="dim" if about_data else "yellow")
        grid.add_column(overflow="fold")
        for finding in record.findings:
            if (finding.code in wording.ABOUT_THE_DATA) == about_data:
                grid.add_row(text(finding.code), text(finding.message))
        if grid.row_count:
            yield section(title, [grid])


def _equation(fit: Fit) -> Group:
    """Its lines break between terms, never inside one."""
    first, *parts = map(wording.printable, equation_parts(fit))
    lines, width = [f"  {first}"], console().width
    for part in parts:
        if cell_len(f"{lines[-1]} {part}") > width:
            lines.append("     ")
        lines[-1] += f" {part}"
    notes = [text(f"  {note}", "dim") for note in equation_notes(fit)]
    return Group(*(text(line, "cyan") for line in lines), *notes)


def _laid_out(found: SummaryTable, whole: bool) -> Group:
    rows = [["  " * row.inner + row.cells[0], *row.cells[1:]] for row in found.shown(whole)]
    notes = [found.left_out, *found.notes] if found.left_out and not whole else found.notes
    return table(found.headers, rows, found.words, notes) if rows else Group(*map(text, notes))
