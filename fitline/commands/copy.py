"""`fitline copy`."""

import click

from fitline.commands import options
from fitline.display.outcome import raise_if_held
from fitline.display.terminal import show, show_json, text
from fitline_models.registry.jobs import Promotion
from fitline_models.registry.store import Store
from fitline_models.registry.store.documents import version_document
from fitline_trainer.release.publishing import copy


@click.command("copy")
@options.address_argument
@click.option("--to", "destination", required=True, metavar="PATH_OR_URL", help="The store that gets the version.")
@options.promote_option
@options.store_option
@options.json_option
def command(
    address: options.Address, destination: str, promote: Promotion, location: str | None, as_json: bool
) -> None:
    """Add a version to another store, under its next number there.

    It goes live there unless that store's gate holds it back, and then the exit code is 3.
    """
    source, target = Store(location), Store(destination)
    number = source.state(address.name).number(address.number)
    outcome = copy(source, address.name, number, target, promote)
    if as_json:
        show_json(version_document(outcome.version, outcome.live, outcome.held))
    else:
        copied = f"{address.name}:{outcome.version.number} in {target.location}"
        show(text(f"Copied {address.name}:{number} to {copied}. It is {'live' if outcome.live else 'not live'} there."))
    raise_if_held(outcome, destination)
