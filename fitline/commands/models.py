"""`fitline models`."""

import click

from fitline.commands import options
from fitline.display.catalogue import model_list, version_list
from fitline.display.summary import summary
from fitline.display.terminal import command_line, commands, section, show, show_json, text
from fitline_models.registry.store import Store
from fitline_models.registry.store.documents import model_document, models_document, stored_version_document


@click.command("models")
@click.argument("address", type=options.AddressType(), metavar="[NAME[:VERSION]]", required=False)
@options.store_option
@options.json_option
def command(address: options.Address | None, location: str | None, as_json: bool) -> None:
    """List the models, or NAME's versions and history, or describe one version in full."""
    store = Store(location)
    if address is None:
        _show_models(store, as_json)
    elif address.number is None:
        document = model_document(store, address.name)
        if as_json:
            show_json(document)
        else:
            show(*version_list(document))
    else:
        _show_version(store, address.name, address.number, as_json)


def _show_models(store: Store, as_json: bool) -> None:
    document = models_document(store.models())
    if as_json:
        show_json(document)
    elif document["models"]:
        show(*model_list(document))
    else:
        first = command_line("demo"), command_line("train", "DATA", "--target", "COL")
        show(text(f"There are no models in {store.location}."), commands("Next", *first))


def _show_version(store: Store, name: str, number: int, as_json: bool) -> None:
    if as_json:
        show_json(stored_version_document(store, name, number))
        return
    state = store.state(name)
    held = store.held(state, number)
    show(
        *summary(store.load(name, number), number == state.live, whole=True),
        section("Held back", [text(held)]) if held else None,
    )
