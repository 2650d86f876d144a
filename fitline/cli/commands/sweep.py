"""Defines `fitline sweep`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitline.cli import options as shared
from fitline.cli.whole_file import whole_file
from fitline_models.core.errors import InputError
from fitline_models.core.text import listing
from fitline_models.model.recipe import OPTIONS, TEXTBOOK_OPTIONS, Recipe, flag

if TYPE_CHECKING:
    from rich.table import Table

MAX_VALUES = 24
_OFFERED = [name for name in OPTIONS if name != "log_every"]  # The page shows every loss.
_SWEPT = [
    name for name in _OFFERED if OPTIONS[name].group not in ("columns", "reading") and OPTIONS[name].type != "flag"
]


@click.command(cls=shared.GroupedCommand)
@shared.data_argument
@click.option("--output", "-o", type=shared.OUTPUT_FILE, help="Write the comparison as a self-contained HTML page.")
@shared.json_option
@shared.scheduler_option
@shared.recipe_options(_OFFERED)
def sweep(data: tuple[str, ...], output: Path | None, as_json: bool, scheduler: str | None, **options: Any) -> None:
    """Compare values of one option, and store nothing.

    Give that option its values with commas between them, as in --degree 1,2,3 or --loss squared,huber.
    With no --optimizer, a sweep of --learning-rate uses sgd, and one of --init-weight uses batch.
    """
    option, recipes = _recipes(shared.given(options))

    from fitline.cli.display.progress import terminal_progress
    from fitline.cli.display.terminal import say, show, show_json, text
    from fitline_service.console.pages import sweep_page
    from fitline_trainer.sweep import sweep

    if output == Path("-") and as_json:
        raise InputError("--json and --output - both need standard output. Give --output a file.")
    with terminal_progress() as progress:
        result = sweep(data, option, recipes, scheduler, progress)
    if output:
        with whole_file(output) as file:
            file.write(sweep_page(result).encode())
    if as_json:
        show_json(result.document())
    elif output != Path("-"):
        show(_table(*result.table()), text(result.summary()) or None)
        if output:
            plotted = any(each.fit and each.fit.points and len(each.fit.model.features) == 1 for each in result.trials)
            say(f"Wrote {output}." + " It plots training rows; --no-points leaves them out." * plotted)


def _table(headers: list[str], rows: list[list[str]]) -> "Table":
    """Lays out the comparison, with headers on two lines so that it fits 80 columns."""
    from rich import box
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        grid.add_column(header.replace(" ", "\n"), justify="left" if index < 2 else "right", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def _recipes(given: Mapping[str, Any]) -> tuple[str, dict[str, Recipe]]:
    """Returns the option that has several values, and a checked recipe for each value."""
    listed = [name for name in _SWEPT if "," in given.get(name, "")]
    if not listed:
        raise InputError(
            "Give one option several values, as in --degree 1,2,3. "
            f"These can be swept: {listing([flag(name) for name in _SWEPT], len(_SWEPT))}."
        )
    option, *others = listed
    if others:
        raise InputError(f"{listing([flag(name) for name in listed])} have several values. Sweep one at a time.")
    values = list(dict.fromkeys(filter(None, map(str.strip, given[option].split(",")))))
    if not 2 <= len(values) <= MAX_VALUES:
        raise InputError(f"{flag(option)} needs 2 to {MAX_VALUES} different values, and has {len(values)}.")
    return option, {value: shared.recipe_from(_completed({**given, option: value}, option)) for value in values}


def _completed(given: dict[str, Any], option: str) -> dict[str, Any]:
    """Adds the optimizer or loss that the options imply, and drops the options that this value cannot use."""
    if "batch_size" in given:
        given.setdefault("optimizer", "minibatch")
    if given.keys() & set(TEXTBOOK_OPTIONS):
        # sgd is where the rate matters most. batch has no noise to hide what the other options do.
        given.setdefault("optimizer", "sgd" if option == "learning_rate" else "batch")
    if "quantile" in given:
        given.setdefault("loss", "quantile")

    unused: list[str] = []
    if option == "loss" and given["loss"] != "quantile":
        unused += ["quantile"]
    if option == "optimizer" and given["optimizer"] != "minibatch":
        unused += ["batch_size", *(TEXTBOOK_OPTIONS if given["optimizer"] == "auto" else ())]
    return {name: value for name, value in given.items() if name not in unused}
