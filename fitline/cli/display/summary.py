"""Lays out a version's summary for a terminal."""

from collections.abc import Iterator, Sequence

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
from fitline_models.reporting.effects import effect_table, level_table
from fitline_models.reporting.equation import equation_notes, equation_parts
from fitline_models.reporting.shapes import choices, shape_table
from fitline_models.reporting.training import score_table, training_notes, worst_series_table
from fitline_models.reporting.verdict import verdict
from fitline_models.reporting.wording import Row, SummaryTable

_BRIEF_ROWS = 10


def summary(version: Version, live: bool, whole: bool = False) -> Iterator[RenderableType]:
    """Yields what fits one screen, or if `whole` every score, coefficient and effect."""
    fit = version.fit
    yield from opening(version, live, whole)
    shapes, coefficients = shape_table(fit), coefficient_table(fit)
    levels = level_table(fit.model, named=True) or worst_series_table(fit, named=True)
    notes = list(training_notes(fit.record))
    if whole:
        has_coefficients = not shapes or len(coefficients.rows) > 1  # The equation has the intercept.
        tables = score_table(fit.record), shapes, levels, effect_table(fit), coefficients if has_coefficients else None
        yield from (_laid_out(each, each.shown(whole=True), each.notes) for each in tables if each)
        yield section("Training", map(text, notes))
    else:
        for each in filter(None, (shapes or coefficients, levels)):
            rows = each.shown(whole=False)[: _BRIEF_ROWS // (1 + bool(levels))]
            more = len(rows) < len(each.shown(whole=True))
            yield _laid_out(each, rows, ["There are more, which fitline models lists."] * more)
        yield from map(text, notes[1:])  # The first says only how the descent went.
    yield from findings(fit.record)


def opening(version: Version, live: bool, whole: bool = False) -> Iterator[RenderableType]:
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
    yield _equation(version.fit, whole)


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


def _equation(fit: Fit, whole: bool) -> Group:
    """Lays out the equation, with lines that break between terms and never inside one."""
    first, *parts = map(wording.printable, equation_parts(fit))
    lines, width = [f"  {first}"], console().width
    for part in parts:
        if cell_len(f"{lines[-1]} {part}") > width:
            lines.append("     ")
        lines[-1] += f" {part}"
    notes = [text(f"  {note}", "dim") for note in equation_notes(fit) if whole]
    return Group(*(text(line, "cyan") for line in lines), *notes)


def _laid_out(found: SummaryTable, rows: Sequence[Row], notes: Sequence[str]) -> Group:
    cells = [["  " * row.inner + row.cells[0], *row.cells[1:]] for row in rows]
    return table(found.headers, cells, found.words, notes) if cells else Group(*map(text, found.notes))
