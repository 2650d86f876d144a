"""`fitline delete`."""

import sys

import click

from fitline.commands import options
from fitline.display.catalogue import show_change
from fitline.display.terminal import show, show_json, text
from fitline_models.core.errors import InputError
from fitline_models.core.text import counted, quote
from fitline_models.registry.store import Store, check_name


@click.command("delete")
@options.address_argument
@click.option("--yes", is_flag=True, help="Remove a whole model without asking.")
@options.store_option
@options.json_option
def command(address: options.Address, yes: bool, location: str | None, as_json: bool) -> None:
    """Remove a version that is not live or, with no version, the whole model and its journal.

    A number is never used again, even by a new model of the same name.
    """
    store, name = Store(location), address.name
    if address.number is not None:
        store.delete(name, address.number)
        show_change(store, name, f"{name}:{address.number} is deleted.", as_json)
        return
    if not yes:
        _confirm(name, len(store.state(check_name(name)).versions))
    store.delete_model(name)
    if as_json:
        show_json({"name": name, "deleted": True})
    else:
        show(text(f"{name} is deleted."))


def _confirm(name: str, versions: int) -> None:
    click.echo(
        f"Delete {quote(name)}, with its {counted(versions, 'version')} and its journal? [y/N] ", nl=False, err=True
    )
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError(
            "Nothing was deleted. Pass --yes to delete the whole model, or write NAME:VERSION for one version."
        )
