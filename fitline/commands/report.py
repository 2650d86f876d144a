"""`fitline report`."""

from pathlib import Path

import click

from fitline.commands.options import OUTPUT_FILE, Address, address_argument, store_option
from fitline.whole_file import whole_file


@click.command()
@address_argument
@click.option("--output", type=OUTPUT_FILE, required=True, help="The HTML file, or - for standard output.")
@click.option("--no-points", is_flag=True, help="Leave out the sample of training rows.")
@store_option
def command(address: Address, output: Path, no_points: bool, location: str | None) -> None:
    """Write a version's page as one self-contained HTML file."""
    from fitline.display.terminal import say
    from fitline_models.core.text import counted
    from fitline_models.registry.store import Store
    from fitline_service.console.pages import report

    version = Store(location).load(address.name, address.number)
    with whole_file(output) as file:
        file.write(report(version, with_points=not no_points).encode())
    place = "standard output" if output == Path("-") else output
    message = f"Wrote the report on {version.name}:{version.number} to {place}."
    if version.fit.points and not no_points:
        rows = counted(len(version.fit.points.actual), "training row")
        message += f" It holds the plotted values of {rows}; --no-points leaves them out."
    say(message)
