"""`fitline prune`."""

import click

from fitline.commands import options
from fitline.display.catalogue import show_change
from fitline_models.core.text import counted, listing
from fitline_models.registry.store import Store


@click.command("prune")
@click.argument("name")
@click.option("--keep", type=click.IntRange(min=0), required=True, metavar="N", help="How many of the newest stay.")
@options.store_option
@options.json_option
def command(name: str, keep: int, location: str | None, as_json: bool) -> None:
    """Remove all but NAME's newest versions. The live one and the candidate always stay."""
    store = Store(location)
    if numbers := store.prune(name, keep):
        sentence = f"Deleted {counted(len(numbers), 'version')} of {name}: {listing([str(each) for each in numbers])}."
    else:
        sentence = f"{name} has no version to delete."
    show_change(store, name, sentence, as_json)
