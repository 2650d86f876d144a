"""The commands that list a store's versions and change which are live, tried or kept."""

import sys

import click

from fitline.cli import options
from fitline.cli.display.catalogue import model_list, show_change, version_list
from fitline.cli.display.summary import summary
from fitline.cli.display.terminal import command_line, commands, section, show, show_json, text
from fitline_models.core.errors import InputError
from fitline_models.core.text import counted, listing, quote
from fitline_models.registry.jobs import Promotion
from fitline_models.registry.store import Store, check_name
from fitline_models.registry.store.documents import (
    model_document,
    models_document,
    version_document,
)
from fitline_models.registry.store.snapshot import snapshot_of


@click.command()
@click.argument("address", type=options.AddressType(), metavar="[NAME[:VERSION]]", required=False)
@options.store_option
@options.json_option
def models(address: options.Address | None, location: str | None, as_json: bool) -> None:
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
    elif document.models:
        show(*model_list(document))
    else:
        first = command_line("demo"), command_line("train", "DATA", "--target", "COL")
        show(text(f"There are no models in {store.location}."), commands("Next", *first))


def _show_version(store: Store, name: str, number: int, as_json: bool) -> None:
    if as_json:
        show_json(snapshot_of(store, name, number).record())
        return
    state = store.state(name)
    held = store.held(state, number)
    show(
        *summary(store.load(name, number), number == state.live, whole=True),
        section("Held back", [text(held)]) if held else None,
    )


@click.command()
@options.numbered_argument
@options.reason_option
@options.store_option
@options.json_option
def promote(address: options.Address, reason: str | None, location: str | None, as_json: bool) -> None:
    """Make a version live, whatever the gate said. A running service switches to it by itself."""
    store = Store(location)
    number = store.state(address.name).number(address.number)
    store.promote(address.name, number, reason)
    show_change(store, address.name, f"{address.name}:{number} is live.", as_json)


@click.command()
@click.argument("name")
@options.reason_option
@options.store_option
@options.json_option
def rollback(name: str, reason: str | None, location: str | None, as_json: bool) -> None:
    """Go back to the version that was live before. Run it again to go further back."""
    store = Store(location)
    number = store.rollback(name, reason)
    show_change(store, name, f"{name}:{number} is live again.", as_json)


@click.command()
@options.address_argument
@click.option("--percent", type=float, metavar="P", help="Of the requests that name no version, answer P%. Default: 0.")
@click.option("--stop", is_flag=True, help="End the trial. Give NAME alone.")
@options.reason_option
@options.store_option
@options.json_option
def candidate(
    address: options.Address, percent: float | None, stop: bool, reason: str | None, location: str | None, as_json: bool
) -> None:
    """Try a version beside the live one: it predicts the same requests, and `fitline accuracy` compares the two.

    Promoting it, deleting it or --stop ends the trial.
    """
    store, name, number = Store(location), address.name, address.number
    if stop and number is None and percent is None:
        stopped = store.stop_candidate(name, reason)
        sentence = f"{name}:{stopped} is no longer the candidate." if stopped else f"{name} has no candidate."
    elif number is not None and not stop:
        store.set_candidate(name, number, percent or 0.0, reason)
        share = f"answers {percent:g}% of the requests" if percent else "predicts in the shadow"
        sentence = f"{name}:{number} is the candidate, and {share}."
    else:
        raise InputError(f"Write {name}:VERSION [--percent P] to start a trial, or {name} --stop to end it.")
    show_change(store, name, sentence, as_json)


@click.command()
@options.address_argument
@click.option("--yes", is_flag=True, help="Remove a whole model without asking.")
@options.store_option
@options.json_option
def delete(address: options.Address, yes: bool, location: str | None, as_json: bool) -> None:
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


@click.command()
@click.argument("name")
@click.option("--keep", type=click.IntRange(min=0), required=True, metavar="N", help="How many of the newest stay.")
@options.store_option
@options.json_option
def prune(name: str, keep: int, location: str | None, as_json: bool) -> None:
    """Remove all but NAME's newest versions. The live one, the candidate and rollback's target stay."""
    store = Store(location)
    if numbers := store.prune(name, keep):
        sentence = f"Deleted {counted(len(numbers), 'version')} of {name}: {listing([str(each) for each in numbers])}."
    else:
        sentence = f"{name} has no version to delete."
    show_change(store, name, sentence, as_json)


@click.command()
@options.address_argument
@click.option("--to", "destination", required=True, metavar="PATH_OR_URL", help="The store that gets the version.")
@options.promote_option
@options.store_option
@options.json_option
def copy(address: options.Address, destination: str, promote: Promotion, location: str | None, as_json: bool) -> None:
    """Add a version to another store, under its next number there.

    It goes live there unless that store's gate holds it back, and then the exit code is 3.
    """
    from fitline.cli.display.outcome import raise_if_held
    from fitline_trainer.release.publishing import copy

    source, target = Store(location), Store(destination)
    number = source.state(address.name).number(address.number)
    outcome = copy(source, address.name, number, target, promote)
    if as_json:
        show_json(version_document(outcome.version, outcome.live, outcome.held))
    else:
        copied = f"{address.name}:{outcome.version.number} in {target.location}"
        show(text(f"Copied {address.name}:{number} to {copied}. It is {'live' if outcome.live else 'not live'} there."))
    raise_if_held(outcome, destination)
