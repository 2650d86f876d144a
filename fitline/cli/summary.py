"""Lays out a version for a terminal: its summary, and after a training how it differs from the one that was live."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fitline.cli import HeldError
from fitline.cli.terminal import command_line, commands, console, section, show_result, table, text
from fitline.client import Client
from fitline.client.inputs import Trained, TrainingRequest
from fitline_models.core.errors import NotFoundError
from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted, quoted
from fitline_models.inference.forecast import can_forecast
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import FILE_OPTIONS, flag
from fitline_models.model.record import Record
from fitline_models.model.version import Fit, Version
from fitline_models.registry.job import Changes
from fitline_models.registry.store.snapshot import Snapshot
from fitline_models.reporting import wording
from fitline_models.reporting.coefficients import MOST_LISTED_TERMS, coefficient_table
from fitline_models.reporting.effects import effect_table, level_table
from fitline_models.reporting.equation import equation_notes, equation_parts, strengths
from fitline_models.reporting.shapes import choices, shape_table
from fitline_models.reporting.training import score_table, spelt_metrics, training_notes, worst_series_table
from fitline_models.reporting.verdict import verdict
from fitline_models.reporting.wording import UNDEFINED, Row, SummaryTable, moved_references, number

_BRIEF_ROWS = 10


def summary(version: Version, live: bool, whole: bool = False) -> Iterator[RenderableType]:
    """Yields what fits one screen, or if `whole` every score, coefficient and effect."""
    fit = version.fit
    yield from _opening(version, live, whole)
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
    yield from _findings(fit.record)


def _opening(version: Version, live: bool, whole: bool = False) -> Iterator[RenderableType]:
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


def _findings(record: Record) -> Iterator[RenderableType]:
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


def show_trained(client: Client, request: TrainingRequest, trained: Trained, as_json: bool) -> None:
    """Prints a new version, and then raises `HeldError` if the gate held it back."""
    show_result(trained.snapshot.record(), as_json, _blocks(client, request, trained))
    raise_if_held(trained.snapshot)


def raise_if_held(snapshot: Snapshot, store: str | None = None) -> None:
    """Raises `HeldError` with the gate's reason. `store` is the version's, where that is not the command's own."""
    if snapshot.held:
        address = f"{snapshot.version.name}:{snapshot.version.number}"
        promote = (
            f"fitline promote {address} --store {shlex.quote(store)}" if store else command_line("promote", address)
        )
        raise HeldError(
            f"\n{address} was stored, but is not live. {snapshot.held}\nTo make it live anyway, run:\n  {promote}"
        )


def _blocks(client: Client, request: TrainingRequest, trained: Trained) -> Iterator[RenderableType | None]:
    snapshot, changes = trained
    version, retrained = snapshot.version, request.recipe is None
    yield from (_opening if retrained else summary)(version, snapshot.live)
    if changes:
        with suppress(NotFoundError):  # It may have been pruned since.
            old = client.snapshot(version.name, changes.previous).version
            if old.fit.record.target.name == version.fit.record.target.name:
                yield _score_changes(old, version, changes)
                yield _coefficient_changes(old, version) if retrained and not version.fit.record.is_forecast else None
        if changes.new_columns:
            yield text(f"New columns, left out: {quoted(changes.new_columns)}. To use them, run `fitline train`.")
    if retrained:
        yield from _findings(version.fit.record)
    if not snapshot.held:
        yield _next(snapshot, request.sources, is_served=client.is_served)


def _next(snapshot: Snapshot, data: Sequence[Source], is_served: bool) -> RenderableType:
    version, recipe = snapshot.version, snapshot.version.fit.record.recipe
    numbered = f"{version.name}:{version.number}"
    address = version.name if snapshot.live else numbered
    rows = data[0] if isinstance(data[0], str) and Path(data[0]).is_file() else "rows.csv"
    layout = [word for name in FILE_OPTIONS if (value := getattr(recipe, name)) for word in (flag(name), str(value))]
    return commands(
        "Next",
        command_line("models", numbered),
        command_line("forecast", address, "--periods", str(series.dates_in_horizon))
        if (series := version.fit.record.series) and can_forecast(version.fit)
        else command_line("predict", address, rows, *layout),
        command_line("report", address, "--output", f"{version.name}.html"),
        *([command_line("promote", address)] if not snapshot.live else [] if is_served else [command_line("serve")]),
    )


def _score_changes(old: Version, new: Version, changes: Changes) -> Group:
    before, after = old.fit.record, new.fit.record
    scaled = before.metrics.scaled, after.metrics.scaled
    rows = [
        ["Rows", f"{before.rows.used:,}", f"{after.rows.used:,}"],
        *([["Scaled error", *(number(each.mase if each else None, 3) for each in scaled)]] if scaled[1] else []),
        *_scores("training", before.metrics.train, after.metrics.train),
        *_scores("held out", before.metrics.test, after.metrics.test),
        *_scores("latest rows", before.metrics.latest, after.metrics.latest),
    ]
    notes = []
    if changes.rows:
        rows += _scores("same rows", changes.old, changes.new)
        notes.append(f"Same rows: {counted(changes.rows, 'row')} of this table that neither saw.")
    return table(["Score", *_titles(old, new)], rows, notes=notes)


def _coefficient_changes(old: Version, new: Version) -> Group:
    before, after = ({"(intercept)": each.fit.record.intercept, **each.fit.record.coefficients} for each in (old, new))
    terms = list(after | before)
    effects = strengths(new.fit)
    if len(terms) > MOST_LISTED_TERMS:
        terms[1:] = sorted(terms[1:], key=lambda term: -effects.get(term, 0))
    rows = [
        [term, number(before.get(term)), number(after.get(term)), _change(before.get(term), after.get(term))]
        for term in terms[:MOST_LISTED_TERMS]
    ]
    moved = moved_references(old.fit.model.encoder, new.fit.model.encoder)
    rest = [f"And {counted(len(terms) - len(rows), 'more term')}."] if len(terms) > len(rows) else []
    return table(["Term", *_titles(old, new), "Change"], rows, notes=rest + moved)


def _titles(old: Version, new: Version) -> list[str]:
    return [f"Old (v{old.number})", f"New (v{new.number})"]


def _scores(rows: str, old: Metrics | None, new: Metrics | None) -> list[list[str]]:
    if not (like := new or old):
        return []
    spelt = [spelt_metrics(each or Metrics(None, None, None, None), like) for each in (old, new)]
    return [[f"{name}, {rows}", *(each[name] for each in spelt)] for name in list(spelt[0])[:2]]


def _change(old: float | None, new: float | None) -> str:
    if old is None or new is None:
        return "added" if old is None else "gone"
    if not old:
        return UNDEFINED
    change = (new - old) / abs(old)
    return f"{change:+z.1%}" if abs(change) < 10 else f"× {number(new / old, 2)}"
