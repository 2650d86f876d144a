"""Defines `fitline serve`, `worker` and `token`, and `demo`, which serves a model of the bundled table."""

import csv
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import click

from fitline.cli.options import json_option, store_option
from fitline_models.core.errors import InputError
from fitline_models.model.recipe import Recipe
from fitline_models.model.version import Version
from fitline_models.registry.claims import job_minutes
from fitline_models.registry.store import Store, check_name
from fitline_service.tokens import admin_token

HOST, PORT = "127.0.0.1", 8000
_MOST_DEFAULT_WORKERS = 4
_OTHER_SERVERS_SETTINGS = ("WEB_CONCURRENCY", "FORWARDED_ALLOW_IPS")  # gunicorn checks these, though it is given ours.

TABLE = Path(__file__).parents[2] / "data" / "diabetes.csv"
_CREDIT = "The demo's table: 442 diabetes patients, from Efron, Hastie, Johnstone and Tibshirani (2004)."
_DEMO_RECIPE = Recipe(target="Y")


def run_server(
    store: str | None = None,
    *,
    host: str = HOST,
    port: int = PORT,
    workers: int | None = None,
    default_model: str | None = None,
    trainer: bool = True,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serves until stopped. `on_ready` gets the address."""
    for name in _OTHER_SERVERS_SETTINGS:
        os.environ.pop(name, None)

    from fitline_service import console
    from fitline_service.server import processes
    from fitline_service.settings import read_settings
    from fitline_service.telemetry.logs import configure_logging

    if trainer:
        job_minutes()  # A wrong value fails here, and not in each start of the worker.
    opened = Store(store)
    settings = read_settings(
        store=opened.location,
        host=host,
        default_model=check_name(default_model) if default_model else None,
        token=admin_token(opened),
    )

    def announce(address: str) -> None:
        click.echo(f"Serving {opened.location} at {address}", err=True)
        if not settings.token:
            click.echo("Writes are off: there is nowhere to keep a token. Set FITLINE_TOKEN.", err=True)
        elif _is_interactive():
            click.echo(f"Open the console, signed in: {console.sign_in_link(address, settings.token)}", err=True)
        else:
            click.echo("To sign in to the console, run: fitline token", err=True)
        if on_ready:
            on_ready(address)

    configure_logging()
    # -P keeps a fitline.py in the working folder from being run in our place.
    beside = processes.Trainer([sys.executable, "-P", "-m", "fitline", "worker", "--store", opened.location])
    processes.run(settings, port, workers or _default_workers(), beside if trainer else None, announce)


def _is_interactive() -> bool:
    """Tells whether a person sees the output. A container may have a terminal too, but its output is logged."""
    is_a_containers_command = 1 in (os.getpid(), os.getppid()) or "FITLINE_CONTAINER" in os.environ
    return sys.stderr.isatty() and not is_a_containers_command


def _default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_WORKERS)


class _Port(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        """Kubernetes sets FITLINE_PORT=tcp://… in every pod that can see a Service called fitline."""
        value = super().resolve_envvar_value(ctx)
        return None if value and "://" in value else value


_port_option = click.option(
    "--port", cls=_Port, type=click.IntRange(0, 65535), default=PORT, envvar="FITLINE_PORT", show_default=True,
    metavar="PORT", help="0 picks a free one.",
)  # fmt: skip


@click.command()
@click.option("--host", default=HOST, envvar="FITLINE_HOST", show_default=True, help="The address to bind.")
@_port_option
@click.option(
    "--workers", type=click.IntRange(1, 256), envvar="FITLINE_WORKERS", metavar="N",
    help=f"Web processes. Default: one a core, up to {_MOST_DEFAULT_WORKERS}.",
)  # fmt: skip
@click.option("--default-model", envvar="FITLINE_DEFAULT_MODEL", metavar="NAME", help="For requests that name none.")
@click.option("--no-trainer", is_flag=True, help="Leave uploaded jobs to a `fitline worker` elsewhere.")
@store_option
def serve(
    host: str, port: int, workers: int | None, default_model: str | None, no_trainer: bool, location: str | None
) -> None:
    """Answer predictions over HTTP, for every model in the store.

    On any address but loopback, reads need a token too. `fitline token` prints it.
    """
    run_server(location, host=host, port=port, workers=workers, default_model=default_model, trainer=not no_trainer)


@click.command()
@store_option
def worker(location: str | None) -> None:
    """Run uploaded training jobs until stopped. Several workers may share a store."""
    from fitline_service.telemetry.logs import configure_logging
    from fitline_trainer.jobs.worker import run_worker

    configure_logging()  # Under `fitline serve`, it shares the service's log.
    run_worker(Store(location))


@click.command()
@store_option
@json_option
def token(location: str | None, as_json: bool) -> None:
    """Print the admin token: FITLINE_TOKEN, or else the one generated for this store."""

    if not (token := admin_token(Store(location))):
        raise InputError("There is no token, and nowhere private to keep one. Set FITLINE_TOKEN.")
    click.echo(json.dumps({"token": token}) if as_json else token)


def demo_version(store: Store) -> Version:
    """Returns the live version that an earlier demo left, or else trains a new model. No other model is touched."""
    from fitline_trainer.pipeline import fit_sources, train  # The process that serves must not load Polars.

    fitted = fit_sources([TABLE], _DEMO_RECIPE).record
    names = _demo_names()
    while (state := store.look_up(name := next(names))).exists:
        if state.manifest and state.manifest.target == _DEMO_RECIPE.target:
            version = store.load(name)
            if (version.fit.record.fingerprint, version.fit.record.recipe) == (fitted.fingerprint, fitted.recipe):
                return version
    return train(store, [TABLE], _DEMO_RECIPE, name).version


def _demo_names() -> Iterator[str]:
    yield from ("diabetes", "diabetes-demo")
    yield from (f"diabetes-demo-{number}" for number in count(2))


def curl_command(address: str, name: str) -> str:
    """Returns a command that predicts the table's first row."""
    with TABLE.open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    row = {column: json.loads(cell) for column, cell in first.items() if column != _DEMO_RECIPE.target}
    body = json.dumps({"model": name, "rows": [row], "interval": 0.95}, separators=(",", ":"))
    command = shlex.join(["curl", f"{address}/predict", "-H", "Content-Type: application/json", "-d", body])
    if os.environ.get("FITLINE_READ_TOKEN"):
        command += ' -H "Authorization: Bearer $FITLINE_READ_TOKEN"'  # By name, so that it is not printed.
    return command


@click.command()
@_port_option
@store_option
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
    show(text(_CREDIT, "dim"), *summary(version, live=True), "")
    # Polars's threads do not survive the fork of a web worker, so the server starts from a fresh interpreter.
    again = ["demo", "--port", str(port), "--store", store.location, "--trained", version.name]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "fitline", *again])


def _invite(address: str, name: str) -> None:
    click.echo(f"\nTry it from another terminal. Ctrl-C stops the server.\n\n{curl_command(address, name)}\n")
