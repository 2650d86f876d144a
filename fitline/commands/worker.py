"""`fitline worker`."""

import logging

import click

from fitline.commands import options
from fitline_models.registry.store import Store
from fitline_service.telemetry.logs import JsonFormatter
from fitline_trainer.jobs.worker import run_worker


@click.command("worker")
@options.store_option
def command(location: str | None) -> None:
    """Run uploaded training jobs until stopped. Several workers may share a store."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())  # Under `fitline serve`, it shares the service's log.
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    run_worker(Store(location))
