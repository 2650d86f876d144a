"""Defines `fitline train`, `retrain` and `sweep`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from fitline.cli import options
from fitline.cli.whole_file import whole_file
from fitline.client import connect
from fitline.client.inputs import TrainingRequest
from fitline_models.core.errors import InputError
from fitline_models.core.text import listing
from fitline_models.io.sources.source import Source
from fitline_models.model.recipe import OPTIONS, TEXTBOOK_OPTIONS, Recipe, flag
from fitline_models.registry.job import Promotion

_MOST_SWEPT_VALUES = 24
_OFFERED = [name for name in OPTIONS if name != "log_every"]  # The page shows every loss.
_SWEEPABLE = [
    name for name in _OFFERED if OPTIONS[name].group not in ("columns", "reading") and OPTIONS[name].type != "flag"
]


@click.command(cls=options.GroupedCommand)
@options.data_argument
@click.option("--name", metavar="NAME", help="The model's name. Default: the file's.")
@options.promote_option
@options.scheduler_option
@options.store_option
@options.json_option
@options.recipe_options()
def train(
    data: tuple[Source, ...],
    name: str | None,
    promote: Promotion,
    scheduler: str | None,
    location: str | None,
    as_json: bool,
    **recipe: Any,
) -> None:
    """Fit a model to DATA and store it as a new version.

    DATA is one or more tables (CSV, Excel, Parquet or JSON), a folder, a glob, a database's address with
    --query, or - for standard input.

    \b
      fitline train homes.csv --target price
      fitline train homes.csv --target price --log-target --l2 auto
    """
    _train(location, TrainingRequest(name, data, options.recipe_from(recipe), promote, scheduler), as_json)


@click.command(cls=options.GroupedCommand)
@click.argument("name")
@options.data_argument
@options.promote_option
@options.scheduler_option
@options.store_option
@options.json_option
@options.file_options
def retrain(
    name: str,
    data: tuple[Source, ...],
    promote: Promotion,
    scheduler: str | None,
    location: str | None,
    as_json: bool,
    **reading: str | None,
) -> None:
    """Fit DATA with the options and features of NAME's live version.

    The new version accepts every request that the live one does. It goes live unless the gate holds it
    back, and then the exit code is 3. After a rollback it is held until someone promotes a version.
    """
    _train(location, TrainingRequest(name, data, None, promote, scheduler, reading), as_json)


def _train(location: str | None, request: TrainingRequest, as_json: bool) -> None:
    # Help and a wrong option should not wait for these.
    from fitline.cli.progress import terminal_progress
    from fitline.cli.summary import show_trained

    client = connect(location)
    with terminal_progress() as progress:
        trained = client.train(request, progress)
    show_trained(client, request, trained, as_json)


@click.command(cls=options.GroupedCommand)
@options.data_argument
@options.output_option("Write the comparison as a self-contained HTML page.")
@options.json_option
@options.scheduler_option
@options.recipe_options(_OFFERED)
def sweep(data: tuple[str, ...], output: Path | None, as_json: bool, scheduler: str | None, **recipe: Any) -> None:
    """Compare values of one option, and store nothing.

    Give that option its values with commas between them, as in --degree 1,2,3 or --loss squared,huber.
    With no --optimizer, a sweep of --learning-rate uses sgd, and one of --init-weight uses batch.
    """
    option, recipes = _recipes(options.given(recipe))

    from fitline.cli.progress import terminal_progress
    from fitline.cli.terminal import say, show, show_json, table, text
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
        headers, rows = result.table()  # The headers take two lines, so that the table fits 80 columns.
        show(table([each.replace(" ", "\n") for each in headers], rows, left=(0, 1)), text(result.summary()) or None)
        if output:
            plotted = any(each.fit and each.fit.points and len(each.fit.model.features) == 1 for each in result.trials)
            say(f"Wrote {output}." + " It plots training rows; --no-points leaves them out." * plotted)


def _recipes(given: Mapping[str, Any]) -> tuple[str, dict[str, Recipe]]:
    """Returns the option that has several values, and a checked recipe for each value."""
    listed = [name for name in _SWEEPABLE if "," in given.get(name, "")]
    if not listed:
        raise InputError(
            "Give one option several values, as in --degree 1,2,3. "
            f"These can be swept: {listing([flag(name) for name in _SWEEPABLE], len(_SWEEPABLE))}."
        )
    option, *others = listed
    if others:
        raise InputError(f"{listing([flag(name) for name in listed])} have several values. Sweep one at a time.")
    values = list(dict.fromkeys(filter(None, map(str.strip, given[option].split(",")))))
    if not 2 <= len(values) <= _MOST_SWEPT_VALUES:
        raise InputError(f"{flag(option)} needs 2 to {_MOST_SWEPT_VALUES} different values, and has {len(values)}.")
    return option, {
        value: options.recipe_from(_with_implied_options({**given, option: value}, option)) for value in values
    }


def _with_implied_options(given: dict[str, Any], option: str) -> dict[str, Any]:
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
