"""Defines `fitline demo`, which serves a model of the bundled table."""

import csv
import json
import os
import shlex
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import click

from fitline.cli import options
from fitline.cli.commands.serve import port_option, run_server
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_models.registry.store import Store

TABLE = Path(__file__).parents[2] / "data" / "diabetes.csv"
CREDIT = "The demo's table: 442 diabetes patients, from Efron, Hastie, Johnstone and Tibshirani (2004)."
_RECIPE = Recipe(target="Y")


def demo_version(store: Store) -> Version:
    """Returns the live version that an earlier demo left, or else trains a new model. No other model is touched."""
    from fitline_trainer.pipeline import fit_sources, train  # The process that serves must not load Polars.

    fitted = fit_sources([TABLE], _RECIPE).record
    names = _names()
    while (state := store.look_up(name := next(names))).exists:
        if state.manifest and state.manifest.target == _RECIPE.target:
            version = store.load(name)
            if (version.fit.record.fingerprint, version.fit.record.recipe) == (fitted.fingerprint, fitted.recipe):
                return version
    return train(store, [TABLE], _RECIPE, name).version


def _names() -> Iterator[str]:
    yield from ("diabetes", "diabetes-demo")
    yield from (f"diabetes-demo-{number}" for number in count(2))


def curl_command(address: str, name: str) -> str:
    """Returns a command that predicts the table's first row."""
    with TABLE.open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    row = {column: json.loads(cell) for column, cell in first.items() if column != _RECIPE.target}
    body = json.dumps({"model": name, "rows": [row], "interval": 0.95}, separators=(",", ":"))
    command = shlex.join(["curl", f"{address}/predict", "-H", "Content-Type: application/json", "-d", body])
    if os.environ.get("FITLINE_READ_TOKEN"):
        command += ' -H "Authorization: Bearer $FITLINE_READ_TOKEN"'  # By name, so that it is not printed.
    return command


@click.command()
@port_option
@options.store_option
@click.option("--trained", hidden=True)
def demo(port: int, location: str | None, trained: str | None) -> None:
    """Train on a bundled table of diabetes patients, serve the model, and print a request to try."""
    if trained:
        run_server(location, port=port, default_model=trained, on_ready=lambda address: _invite(address, trained))
        return

    from fitline.cli.summary import summary
    from fitline.cli.terminal import show, text

    store = Store(location)
    version = demo_version(store)
    show(text(CREDIT, "dim"), *summary(version, live=True), "")
    # Polars's threads do not survive the fork of a web worker, so the server starts from a fresh interpreter.
    again = ["demo", "--port", str(port), "--store", store.location, "--trained", version.name]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "fitline", *again])


def _invite(address: str, name: str) -> None:
    click.echo(f"\nTry it from another terminal. Ctrl-C stops the server.\n\n{curl_command(address, name)}\n")
