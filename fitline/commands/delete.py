"""`fitline delete`."""

import click

from fitline.commands import options
from fitline.display.catalogue import show_change
from fitline_models.store import Store


@click.command("delete")
@options.numbered_argument
@options.store_option
@options.json_option
def command(address: options.Address, location: str | None, as_json: bool) -> None:
    """Remove a version that is not live. Its number is never used again."""
    store = Store(location)
    number = store.state(address.name).number(address.number)
    store.delete(address.name, number)
    show_change(store, address.name, f"{address.name}:{number} is deleted.", as_json)
