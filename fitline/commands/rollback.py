"""`fitline rollback`."""

import click

from fitline.commands import options
from fitline.display.catalogue import show_change
from fitline_models.registry.store import Store


@click.command("rollback")
@click.argument("name")
@options.reason_option
@options.store_option
@options.json_option
def command(name: str, reason: str | None, location: str | None, as_json: bool) -> None:
    """Go back to the version that was live before. Run it again to go further back."""
    store = Store(location)
    number = store.rollback(name, reason)
    show_change(store, name, f"{name}:{number} is live again.", as_json)
