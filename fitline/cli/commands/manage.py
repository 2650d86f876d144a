"""These commands list a store's versions, and change which are live, tried or kept."""

import sys

import click

from fitline.cli import options
from fitline.cli.display.catalogue import model_list, version_list
from fitline.cli.display.summary import summary
from fitline.cli.display.terminal import command_line, commands, section, show, show_json, show_result, text
from fitline.client import connect
from fitline.client.interface import Client
from fitline_models.core.errors import InputError, NotFoundError
from fitline_models.core.text import counted, listing, quote
from fitline_models.registry.job import Promotion
from fitline_models.registry.store import check_name


@click.command()
@click.argument("address", type=options.AddressType(), metavar="[NAME[:VERSION]]", required=False)
@options.store_option
@options.json_option
def models(address: options.Address | None, location: str | None, as_json: bool) -> None:
    """List the models, or NAME's versions and history, or describe one version in full."""
    client = connect(location)
    if address is None:
        listed = client.list_models()
        first = [command_line("demo")] * (not client.is_served) + [command_line("train", "DATA", "--target", "COL")]
        empty = text(f"There are no models in {client.location}."), commands("Next", *first)
        show_result(listed, as_json, model_list(listed) if listed.models else empty)
    elif address.number is None:
        show_result(model := client.describe(address.name), as_json, version_list(model))
    elif as_json:
        show_json(client.record(address.name, address.number))
    else:
        found = client.snapshot(address.name, address.number)
        held = section("Held back", [text(found.held)]) if found.held else None
        show(*summary(found.version, found.live, whole=True), held)


@click.command()
@options.numbered_argument
@options.reason_option
@options.store_option
@options.json_option
def promote(address: options.Address, reason: str | None, location: str | None, as_json: bool) -> None:
    """Make a version live, whatever the gate said. A running service switches to it by itself."""
    assert address.number is not None
    (client := connect(location)).promote(address.name, address.number, reason)
    _show_change(client, address.name, f"{address.name}:{address.number} is live.", as_json)


@click.command()
@click.argument("name")
@options.reason_option
@options.store_option
@options.json_option
def rollback(name: str, reason: str | None, location: str | None, as_json: bool) -> None:
    """Go back to the version that was live before. Run it again to go further back."""
    client = connect(location)
    number = client.rollback(name, reason)
    _show_change(client, name, f"{name}:{number} is live again.", as_json)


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
    client, name, number = connect(location), address.name, address.number
    if stop and number is None and percent is None:
        stopped = client.stop_candidate(name, reason)
        sentence = f"{name}:{stopped} is no longer the candidate." if stopped else f"{name} has no candidate."
    elif number is not None and not stop:
        client.set_candidate(name, number, percent or 0.0, reason)
        share = f"answers {percent:g}% of the requests" if percent else "predicts in the shadow"
        sentence = f"{name}:{number} is the candidate, and {share}."
    else:
        raise InputError(f"Write {name}:VERSION [--percent P] to start a trial, or {name} --stop to end it.")
    _show_change(client, name, sentence, as_json)


@click.command()
@options.address_argument
@click.option("--yes", is_flag=True, help="Remove a whole model without asking.")
@options.store_option
@options.json_option
def delete(address: options.Address, yes: bool, location: str | None, as_json: bool) -> None:
    """Remove a version that is not live or, with no version, the whole model and its journal.

    A number is never used again, even by a new model of the same name.
    """
    client, name = connect(location), address.name
    if address.number is not None:
        client.delete(name, address.number)
        _show_change(client, name, f"{name}:{address.number} is deleted.", as_json)
        return
    client.remove_model(name, None if yes else _confirmed(client, name))
    show_result({"name": name, "deleted": True}, as_json, [text(f"{name} is deleted.")])


def _confirmed(client: Client, name: str) -> int | None:
    """Asks before a model is deleted, and returns the newest version that the user agreed to lose."""
    versions = [each.version for each in client.describe(check_name(name)).versions]
    question = f"Delete {quote(name)}, with its {counted(len(versions), 'version')} and its journal? [y/N] "
    click.echo(question, nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError(
            "Nothing was deleted. Pass --yes to delete the whole model, or write NAME:VERSION for one version."
        )
    return max(versions, default=None)


@click.command()
@click.argument("name")
@click.option("--keep", type=click.IntRange(min=0), required=True, metavar="N", help="How many of the newest stay.")
@options.store_option
@options.json_option
def prune(name: str, keep: int, location: str | None, as_json: bool) -> None:
    """Remove all but NAME's newest versions. The live one, the candidate and rollback's target stay."""
    client = connect(location)
    if numbers := client.prune(name, keep):
        sentence = f"Deleted {counted(len(numbers), 'version')} of {name}: {listing([str(each) for each in numbers])}."
    else:
        sentence = f"{name} has no version to delete."
    _show_change(client, name, sentence, as_json)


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
    from fitline.cli.display.progress import terminal_progress

    source, target = connect(location), connect(destination)
    original = source.snapshot(address.name, address.number, to_copy=True)
    named = f"{address.name}:{original.version.number}"
    if target.location == source.location:
        raise InputError(f"{named} is already in {source.location}. Give another store.")
    with terminal_progress() as progress:
        added = target.add(original, promote, progress)
    copied = f"Copied {named} to {address.name}:{added.version.number} in {target.location}."
    show_result(added.record(), as_json, [text(f"{copied} It is {'live' if added.live else 'not live'} there.")])
    raise_if_held(added, destination)


def _show_change(client: Client, name: str, sentence: str, as_json: bool) -> None:
    """Says what was done to a model, or with `--json` prints the model as it now stands."""
    try:
        show_result(as_json and client.describe(name), as_json, [text(sentence)])
    except NotFoundError:  # Its last version has gone.
        show_json({"name": name, "deleted": True})
