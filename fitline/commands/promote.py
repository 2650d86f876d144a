"""`fitline promote`."""

import click

from fitline.commands import options
from fitline.display.catalogue import show_change
from fitline_models.registry.store import Store


@click.command("promote")
@options.numbered_argument
@options.reason_option
@options.store_option
@options.json_option
def command(address: options.Address, reason: str | None, location: str | None, as_json: bool) -> None:
    """Make a version live, whatever the gate said. A running service switches to it by itself."""
    store = Store(location)
    number = store.state(address.name).number(address.number)
    store.promote(address.name, number, reason)
    show_change(store, address.name, f"{address.name}:{number} is live.", as_json)
