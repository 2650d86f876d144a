"""Defines `fitline serve`, `worker` and `token`."""

import json
import os
import sys
from collections.abc import Callable

import click

from fitline.cli.options import json_option, store_option
from fitline_models.core.errors import InputError

HOST, PORT = "127.0.0.1", 8000
_MOST_DEFAULT_WORKERS = 4
_OTHER_SERVERS_SETTINGS = ("WEB_CONCURRENCY", "FORWARDED_ALLOW_IPS")  # gunicorn checks these, though it is given ours.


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

    from fitline_models.registry.claims import job_minutes
    from fitline_models.registry.store import Store, check_name
    from fitline_service import console
    from fitline_service.server import processes
    from fitline_service.settings import read_settings
    from fitline_service.telemetry.logs import configure_logging
    from fitline_service.tokens import admin_token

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
        elif _is_watched():
            click.echo(f"Open the console, signed in: {console.sign_in_link(address, settings.token)}", err=True)
        else:
            click.echo("To sign in to the console, run: fitline token", err=True)
        if on_ready:
            on_ready(address)

    configure_logging()
    # -P keeps a fitline.py in the working folder from being run in our place.
    beside = processes.Trainer([sys.executable, "-P", "-m", "fitline", "worker", "--store", opened.location])
    processes.run(settings, port, workers or _default_workers(), beside if trainer else None, announce)


def _is_watched() -> bool:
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


port_option = click.option(
    "--port", cls=_Port, type=click.IntRange(0, 65535), default=PORT, envvar="FITLINE_PORT", show_default=True,
    metavar="PORT", help="0 picks a free one.",
)  # fmt: skip


@click.command()
@click.option("--host", default=HOST, envvar="FITLINE_HOST", show_default=True, help="The address to bind.")
@port_option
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
    from fitline_models.registry.store import Store
    from fitline_service.telemetry.logs import configure_logging
    from fitline_trainer.jobs.worker import run_worker

    configure_logging()  # Under `fitline serve`, it shares the service's log.
    run_worker(Store(location))


@click.command()
@store_option
@json_option
def token(location: str | None, as_json: bool) -> None:
    """Print the admin token: FITLINE_TOKEN, or else the one generated for this store."""
    from fitline_models.registry.store import Store
    from fitline_service.tokens import admin_token

    if not (token := admin_token(Store(location))):
        raise InputError("There is no token, and nowhere private to keep one. Set FITLINE_TOKEN.")
    click.echo(json.dumps({"token": token}) if as_json else token)
