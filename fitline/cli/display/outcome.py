"""What `train` and `retrain` print."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import RenderableType

from fitline.cli import HeldError
from fitline.cli.display.comparison import coefficient_changes, score_changes
from fitline.cli.display.summary import findings, opening, summary
from fitline.cli.display.terminal import command_line, commands, show, show_json, text
from fitline_models.core.text import quoted
from fitline_models.io.sources.source import Source
from fitline_models.model.file_options import FILE_OPTIONS
from fitline_models.model.recipe import flag
from fitline_models.registry.store.documents import version_document
from fitline_models.reporting.coefficients import FEW_TERMS
from fitline_trainer.release.publishing import Outcome


def report(outcome: Outcome, data: Sequence[Source], as_json: bool, retrained: bool = False) -> None:
    """Raises `HeldError`, after printing, if the gate held the version back."""
    version = outcome.version
    if as_json:
        show_json(version_document(version, outcome.live, outcome.held))
    else:
        show(*(_retraining(outcome) if retrained else _training(outcome)), _next(outcome, data))
    raise_if_held(outcome)


def raise_if_held(outcome: Outcome, store: str | None = None) -> None:
    """`store` is the version's, where that is not the command's own."""
    if outcome.held:
        address = f"{outcome.version.name}:{outcome.version.number}"
        promote = (
            f"fitline promote {address} --store {shlex.quote(store)}" if store else command_line("promote", address)
        )
        raise HeldError(
            f"\n{address} was stored, but is not live. {outcome.held}\nTo make it live anyway, run:\n  {promote}"
        )


def _training(outcome: Outcome) -> Iterator[RenderableType]:
    yield from summary(outcome.version, outcome.live)
    if outcome.previous and outcome.previous.fit.record.target.name == outcome.version.fit.record.target.name:
        yield score_changes(outcome.previous, outcome.version, outcome.comparison)


def _retraining(outcome: Outcome) -> Iterator[RenderableType]:
    yield from opening(outcome.version, outcome.live)
    if outcome.previous:
        yield score_changes(outcome.previous, outcome.version, outcome.comparison)
        yield coefficient_changes(outcome.previous, outcome.version)
    if outcome.new_columns:
        yield text(f"New columns, left out: {quoted(outcome.new_columns)}. To use them, run `fitline train`.")
    yield from findings(outcome.version.fit.record)


def _next(outcome: Outcome, data: Sequence[Source]) -> RenderableType | None:
    if outcome.held:
        return None
    version, recipe = outcome.version, outcome.version.fit.record.recipe
    numbered = f"{version.name}:{version.number}"
    address = version.name if outcome.live else numbered
    rows = data[0] if isinstance(data[0], str) and Path(data[0]).is_file() else "rows.csv"
    layout = [word for name in FILE_OPTIONS if (value := getattr(recipe, name)) for word in (flag(name), str(value))]
    return commands(
        "Next",
        *([command_line("models", numbered)] if len(version.fit.record.coefficients) > FEW_TERMS else []),
        command_line("predict", address, rows, *layout),
        command_line("report", address, "--output", f"{version.name}.html"),
        command_line("serve") if outcome.live else command_line("promote", address),
    )
