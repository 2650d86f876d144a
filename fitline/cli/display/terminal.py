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

from fitline_models.core import documents
from fitline_models.reporting.wording import printable

_NARROWEST_WORDS = 12
_GAP = 2  # Between columns.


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
    titles, *body = [[text(cell) for cell in row] for row in (headers, *rows)]
    for index, title in enumerate(titles):
        widest = max(row[index].cell_len for row in (titles, *body))
        if index in left:
            grid.add_column(title, overflow="fold", min_width=min(widest, _NARROWEST_WORDS))
        else:
            grid.add_column(title, justify="right", no_wrap=True, min_width=widest)
    least = sum((column.min_width or 0) + _GAP for column in grid.columns) - _GAP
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
