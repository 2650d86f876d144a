"""`fitline demo`."""

import os
import sys

import click

from fitline.commands import options
from fitline.commands.serve import port_option, serve
from fitline.demo import CREDIT, curl_command, demo_version
from fitline_models.registry.store import Store


@click.command("demo")
@port_option
@options.store_option
@click.option("--trained", hidden=True)
def command(port: int, location: str | None, trained: str | None) -> None:
    """Train on a bundled table of diabetes patients, serve the model, and print a request to try."""
    if trained:
        serve(location, port=port, default_model=trained, on_ready=lambda address: _invite(address, trained))
        return

    from fitline.display.summary import summary
    from fitline.display.terminal import show, text

    store = Store(location)
    version = demo_version(store)
    show(text(CREDIT, "dim"), *summary(version, live=True), "")
    # Polars's threads do not survive the fork of a web worker, so the server starts from a fresh interpreter.
    again = ["demo", "--port", str(port), "--store", store.location, "--trained", version.name]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "fitline", *again])


def _invite(address: str, name: str) -> None:
    click.echo(f"\nTry it from another terminal. Ctrl-C stops the server.\n\n{curl_command(address, name)}\n")
