"""Previews a file, so that its sheet, its header and its target can be chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fitline_models.core.errors import InputError
from fitline_models.core.literals.date_parts import units_in
from fitline_models.core.literals.spelling import Spelling
from fitline_models.io.cells.evidence import gather
from fitline_models.io.cells.parsing import cells_of
from fitline_models.io.sources.opening import file_head, open_table
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables.table import Places
from fitline_models.model.recipe import Recipe

_MAX_ROWS, _MAX_EXAMPLES, _MAX_CELL_LENGTH = 200, 4, 40
_HEAD_ROWS, _ROWS_BELOW_HEADER, _MAX_COLUMNS = 25, 4, 100


@dataclass(frozen=True)
class ColumnPreview:
    name: str
    kind: str
    examples: list[str]
    dated: bool  # It holds dates, or is headed like a part of one.
    labels: list[str]  # Its values, if it may be a yes or no.


@dataclass(frozen=True)
class Preview:
    sheets: tuple[str, ...]
    sheet: str | None
    rows: list[tuple[int, list[str]]]  # Each with its number in the file.
    header_row: int  # 0 in a format that names its own columns.
    columns: list[ColumnPreview]
    problem: InputError | None = None  # Why there are no columns. Another sheet or header row may mend it.


def preview_of(upload: Upload, recipe: Recipe, expected: Sequence[str], ask_sheet: bool) -> Preview:
    """Previews the file's first piece. With `ask_sheet`, no sheet is guessed among several."""
    top = file_head(upload, recipe, expected, rows=_HEAD_ROWS)
    if ask_sheet and top.sheets[1:] and not recipe.sheet:
        return Preview(top.sheets, None, [], 0, [])
    header_row = top.header_row or 0
    last = sum(line <= header_row for line, _ in top.rows) + _ROWS_BELOW_HEADER
    rows = [(line, list(map(_shown, cells[:_MAX_COLUMNS]))) for line, cells in top.rows[:last]]
    preview = Preview(top.sheets, top.sheet, rows, header_row, [])
    try:
        with open_table([upload], replace(recipe, sheet=top.sheet), expected) as table:
            cells = table.pieces[0].read(table.keys, as_text=table.keys)
    except InputError as error:
        if not rows:
            raise
        return replace(preview, problem=error)
    frame, places = cells.frame.head(_MAX_ROWS), Places(table.pieces[0], cells.lines)
    spelling = Spelling(na=recipe.na, keep=recipe.keep, date_format=recipe.date_format)
    columns = [_column(frame[key], _kind(cells_of(frame, key), places, spelling)) for key in table.keys]
    own = [table.keys, *frame.head(_ROWS_BELOW_HEADER).rows()]
    rows = rows or [(line, list(map(_shown, row[:_MAX_COLUMNS]))) for line, row in enumerate(own)]
    return replace(preview, rows=rows, columns=columns)


def _kind(cells: pl.Series, places: Places, spelling: Spelling) -> str:
    """Returns what most of the cells are. Training decides from the whole column what becomes of it."""
    evidence = gather(cells, places, spelling)
    half = evidence.count("filled") / 2
    numbers = evidence.count("bare", "zero") + max((each.count for each in evidence.units.values()), default=0)
    return (
        "empty" if not half else "dates" if evidence.count("date") > half else "numbers" if numbers > half else "text"
    )


def _column(cells: pl.Series, kind: str) -> ColumnPreview:
    values = list(dict.fromkeys(map(_shown, cells.drop_nulls().to_list())))
    dated = kind == "dates" or bool(units_in(cells.name))
    return ColumnPreview(cells.name, kind, values[:_MAX_EXAMPLES], dated, [] if values[2:] else values)


def _shown(cell: object) -> str:
    text = "" if cell is None else f"{cell:.12g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"
