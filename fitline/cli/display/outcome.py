"""Lays out what `train` and `retrain` print: the new version, and how it differs from the one that was live."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Group, RenderableType

from fitline.cli import HeldError
from fitline.cli.display.summary import findings, opening, summary
from fitline.cli.display.terminal import command_line, commands, show_result, table, text
from fitline.client.interface import Client, Trained, TrainingRequest
from fitline_models.core.errors import NotFoundError
from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted, quoted
from fitline_models.inference.forecast import can_forecast
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import FILE_OPTIONS, flag
from fitline_models.model.version import Version
from fitline_models.registry.job import Changes
from fitline_models.registry.store.snapshot import Snapshot
from fitline_models.reporting.coefficients import FEW_TERMS
from fitline_models.reporting.equation import strengths
from fitline_models.reporting.training import spelt_metrics
from fitline_models.reporting.wording import UNDEFINED, moved_references, number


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
    yield from (opening if retrained else summary)(version, snapshot.live)
    if changes:
        with suppress(NotFoundError):  # It may have been pruned since.
            old = client.snapshot(version.name, changes.previous).version
            if old.fit.record.target.name == version.fit.record.target.name:
                yield score_changes(old, version, changes)
                yield coefficient_changes(old, version) if retrained and not version.fit.record.is_forecast else None
        if changes.new_columns:
            yield text(f"New columns, left out: {quoted(changes.new_columns)}. To use them, run `fitline train`.")
    if retrained:
        yield from findings(version.fit.record)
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


def score_changes(old: Version, new: Version, changes: Changes) -> Group:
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


def coefficient_changes(old: Version, new: Version) -> Group:
    before, after = ({"(intercept)": each.fit.record.intercept, **each.fit.record.coefficients} for each in (old, new))
    terms = list(after | before)
    effects = strengths(new.fit)
    if len(terms) > FEW_TERMS:
        terms[1:] = sorted(terms[1:], key=lambda term: -effects.get(term, 0))
    rows = [
        [term, number(before.get(term)), number(after.get(term)), _change(before.get(term), after.get(term))]
        for term in terms[:FEW_TERMS]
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
