"""Prints to a terminal. Users' text is never markup or an escape here, and never more than one word of a command."""

import shlex
from collections.abc import Iterable, Sequence

import click
import msgspec
from click.core import ParameterSource
from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fitline.client import Client
from fitline_models.core import documents
from fitline_models.core.errors import NotFoundError
from fitline_models.reporting.wording import printable

_NARROWEST_WORDS = 12  # A column of words is never wrapped to fewer characters.
_COLUMN_GAP = 2


def console(stderr: bool = False) -> Console:
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise  # Rich would pick an exit code of its own.


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,), notes: Iterable[str] = ()
) -> Group:
    """Lays out a table. The `left` columns hold words, and wrap; the others hold figures, which are never cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    body = [[text(cell) for cell in row] for row in rows]
    for index, title in enumerate(map(Text, headers)):  # They are never users' text, and may have several lines.
        widest = max(each.cell_len for each in (*title.split(), *(row[index] for row in body)))
        if index in left:
            grid.add_column(title, overflow="fold", min_width=min(widest, _NARROWEST_WORDS))
        else:
            grid.add_column(title, justify="right", no_wrap=True, min_width=widest)
    least = sum((column.min_width or 0) + _COLUMN_GAP for column in grid.columns) - _COLUMN_GAP
    if least > console().width:
        grid.width = least  # Rich would drop whole columns to fit.
    for row in body:
        grid.add_row(*row)
    return Group(grid, *(text(note, "dim") for note in notes))


def section(title: str, lines: Iterable[RenderableType]) -> Group:
    return Group(text(title, "bold"), Padding.indent(Group(*lines), 2))


def commands(title: str, *lines: str) -> Group:
    """Lays out commands to copy. Each stays on one line, however narrow the terminal."""
    unbroken = (Text(f"  {printable(line)}", no_wrap=True, overflow="ignore") for line in lines)
    return Group(text(title, "bold"), *unbroken)


def show(*blocks: RenderableType | None) -> None:
    """Prints results, with a blank line between them."""
    out = console()
    for index, block in enumerate(block for block in blocks if block is not None):
        if index:
            out.print()
        out.print(block, crop=False)


def json_bytes(document: object) -> bytes:
    return msgspec.json.format(documents.json_bytes(document)) + b"\n"


def show_json(document: object) -> None:
    click.echo(json_bytes(document), nl=False)


def show_result(document: object, as_json: bool, blocks: Iterable[RenderableType | None]) -> None:
    """Prints the document under `--json`, and otherwise the blocks."""
    if as_json:
        show_json(document)
    else:
        show(*blocks)


def say(message: str) -> None:
    """Prints a message, which is no part of the result."""
    click.echo(printable(message), err=True)


def command_line(*words: str) -> str:
    """Returns a `fitline` command to copy, which names the store if the running command did."""
    context = click.get_current_context()
    if context.get_parameter_source("location") is ParameterSource.COMMANDLINE:
        words += ("--store", context.params["location"])
    return shlex.join(["fitline", *words])


def show_change(client: Client, name: str, sentence: str, as_json: bool) -> None:
    """Says what was done to a model, or with `--json` prints the model as it now stands."""
    try:
        show_result(as_json and client.describe(name), as_json, [text(sentence)])
    except NotFoundError:  # Its last version has gone.
        show_json({"name": name, "deleted": True})
