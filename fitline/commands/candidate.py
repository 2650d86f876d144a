"""`fitline candidate`."""

import click

from fitline.commands import options
from fitline.display.catalogue import show_change
from fitline_models.core.errors import InputError
from fitline_models.registry.store import Store


@click.command("candidate")
@options.address_argument
@click.option("--percent", type=float, metavar="P", help="Of the requests that name no version, answer P%. Default: 0.")
@click.option("--stop", is_flag=True, help="End the trial. Give NAME alone.")
@options.reason_option
@options.store_option
@options.json_option
def command(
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
