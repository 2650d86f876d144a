"""Defines the commands that list a store's versions, and change which are live or kept."""

import sys
from collections.abc import Iterator

import click
from rich.console import RenderableType

from fitline.cli import options
from fitline.cli.progress import terminal_progress
from fitline.cli.summary import raise_if_held, summary
from fitline.cli.terminal import command_line, commands, section, show, show_change, show_json, show_result, table, text
from fitline.client import Client, connect
from fitline_models.core.errors import InputError
from fitline_models.core.text import counted, listing, quote
from fitline_models.registry.job import Promotion
from fitline_models.registry.store import check_name
from fitline_models.registry.store.documents import ModelDetail, ModelList, Overview, VersionSummary
from fitline_models.registry.store.entries import Candidate
from fitline_models.reporting.verdict import leading_score
from fitline_models.reporting.wording import UNDEFINED, ratio

_FIGURES = ["Rows", "Score", "Trained (UTC)"]
_R2_NOTE = "The score is R² unless named, on held-out rows, or on training rows where marked *."


@click.command()
@click.argument("address", callback=options.parsed_address, metavar="[NAME[:VERSION]]", required=False)
@options.store_option
@options.json_option
def models(address: options.Address | None, location: str | None, as_json: bool) -> None:
    """List the models, or NAME's versions and history, or describe one version in full."""
    client = connect(location)
    if address is None:
        listed = client.list_models()
        first = [command_line("demo")] * (not client.is_served) + [command_line("train", "DATA", "--target", "COL")]
        empty = text(f"There are no models in {client.location}."), commands("Next", *first)
        show_result(listed, as_json, _model_list(listed) if listed.models else empty)
    elif address.number is None:
        show_result(model := client.describe(address.name), as_json, _version_list(model))
    elif as_json:
        show_json(client.record(address.name, address.number))
    else:
        found = client.snapshot(address.name, address.number)
        held = section("Held back", [text(found.held)]) if found.held else None
        show(*summary(found.version, found.live, whole=True), held)


@click.command()
@click.argument("address", callback=options.parsed_address, metavar="NAME:VERSION")
@options.reason_option
@options.store_option
@options.json_option
def promote(address: options.Address, reason: str | None, location: str | None, as_json: bool) -> None:
    """Make a version live, whatever the gate said. A running service switches to it by itself."""
    if address.number is None:
        raise InputError(f"Say which version of {quote(address.name)}: write NAME:VERSION, such as price:3.")
    (client := connect(location)).promote(address.name, address.number, reason)
    show_change(client, address.name, f"{address.name}:{address.number} is live.", as_json)


@click.command()
@click.argument("name")
@options.reason_option
@options.store_option
@options.json_option
def rollback(name: str, reason: str | None, location: str | None, as_json: bool) -> None:
    """Go back to the version that was live before. Run it again to go further back."""
    client = connect(location)
    number = client.rollback(name, reason)
    show_change(client, name, f"{name}:{number} is live again.", as_json)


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
        show_change(client, name, f"{name}:{address.number} is deleted.", as_json)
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
    show_change(client, name, sentence, as_json)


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


def _model_list(document: ModelList) -> Iterator[RenderableType]:
    models = document.models
    rows = [
        [
            each.name,
            each.target or UNDEFINED,
            str(each.live_version or UNDEFINED),
            str(each.version_count),
            *_figures(each),
        ]
        for each in models
    ]
    yield table(["Model", "Target", "Live", "Versions", *_FIGURES], rows, left=(0, 1), notes=[_R2_NOTE])
    if problems := [text(f"{each.name}: {each.error}") for each in models if each.error]:
        yield section("Problems", problems)


def _version_list(document: ModelDetail) -> Iterator[RenderableType]:
    versions = document.versions
    rows = [
        [
            f"{document.name}:{each.version}",
            _state(each, document.candidate),
            each.target or UNDEFINED,
            *_figures(each),
        ]
        for each in versions
    ]
    yield table(["Version", "State", "Target", *_FIGURES], rows, left=(0, 1, 2), notes=[_R2_NOTE])
    if held := [text(f"Version {each.version}: {each.held}") for each in versions if each.held]:
        yield section("Held back", held)
    if problems := dict.fromkeys(filter(None, [document.error, *(each.error for each in versions)])):
        yield section("Problems", map(text, problems))
    if history := [[_time(each.at), str(each.version), each.reason] for each in document.history]:
        yield table(["When (UTC)", "Version", "Why"], history, left=(0, 2))


def _state(version: VersionSummary, candidate: Candidate | None) -> str:
    if candidate and candidate.version == version.version:
        return f"candidate, {candidate.percent:g}%"
    return next((state for state in ("error", "live", "held") if getattr(version, state)), "")


def _figures(version: Overview) -> list[str]:
    if not ((metrics := version.metrics) and version.rows and version.created_at):
        return [UNDEFINED] * len(_FIGURES)
    name, value = leading_score(metrics.test or metrics.train)
    score = f"{name.split()[0]} " * (name != "R²") + "*" * (not metrics.test) + ratio(value)
    return [f"{version.rows.used:,}", score, _time(version.created_at)]


def _time(stamp: str) -> str:
    return stamp[:16].replace("T", " ")
