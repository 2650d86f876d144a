"""Defines `fitline report` and `export`, which write a version to a file."""

from importlib.util import find_spec
from pathlib import Path
from typing import IO, BinaryIO, cast

import click

from fitline.cli.options import Address, address_argument, output_option, store_option
from fitline.cli.whole_file import whole_file
from fitline.client import connect
from fitline_models.core.errors import InputError
from fitline_models.model.version import Version


@click.command()
@address_argument
@output_option("The HTML file, or - for standard output.", required=True)
@click.option("--no-points", is_flag=True, help="Leave out the sample of training rows.")
@store_option
def report(address: Address, output: Path, no_points: bool, location: str | None) -> None:
    """Write a version's page as one self-contained HTML file."""
    from fitline.cli.terminal import say
    from fitline_models.core.text import counted
    from fitline_service.console.pages import report

    version = connect(location).snapshot(address.name, address.number).version
    with whole_file(output) as file:
        file.write(report(version, with_points=not no_points).encode())
    place = "standard output" if output == Path("-") else output
    message = f"Wrote the report on {version.name}:{version.number} to {place}."
    if version.fit.points and not no_points:
        rows = counted(len(version.fit.points.actual), "training row")
        message += f" It holds the plotted values of {rows}; --no-points leaves them out."
    say(message)


@click.command()
@address_argument
@click.option(
    "--format", "form", type=click.Choice(["sql", "onnx", "joblib", "csv"]), required=True, help="What to write."
)
@output_option("The file to write, or - for standard output.", required=True)
@click.option("--table", metavar="NAME", help="The table that the SQL reads. Default: data.")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "duckdb", "postgresql"]),
    help="The database that runs the SQL. Default: one statement for both SQLite and DuckDB.",
)
@store_option
def export(
    address: Address, form: str, output: Path, table: str | None, dialect: str | None, location: str | None
) -> None:
    """Write a model as SQL, ONNX, joblib or a CSV table of effects, for use without Fitline."""
    if form != "sql" and (table is not None or dialect):
        raise InputError(f"{'--dialect' if dialect else '--table'} is for --format sql. Leave it out.")
    if form == "onnx" and not find_spec("onnx"):
        raise InputError("ONNX export needs an extra: pip install 'fitline[onnx]'")
    version = connect(location).snapshot(address.name, address.number).version
    with whole_file(output) as file:
        _write(version, form, "data" if table is None else table, dialect, file)
    if output != Path("-"):
        click.echo(f"Wrote {version.name}:{version.number} to {click.format_filename(output)}.", err=True)


def _write(version: Version, form: str, table: str, dialect: str | None, file: IO[bytes]) -> None:
    if form == "sql":
        from fitline_models.export.sql import to_sql

        file.write(to_sql(version, table, dialect).encode(errors="surrogateescape"))
    elif form == "csv":
        from fitline_models.export.effects import effects_frame
        from fitline_models.io.output.writing import write_frames

        write_frames([effects_frame(version.fit)], cast(BinaryIO, file))
    elif form == "onnx":
        from fitline_models.export.onnx_graph import to_onnx

        file.write(to_onnx(version).SerializeToString())
    else:
        from fitline_models.export.joblib_file import write_joblib

        write_joblib(version, file)
