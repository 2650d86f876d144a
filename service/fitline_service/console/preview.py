"""A first look at a file, so that its target can be chosen."""

from dataclasses import dataclass

from fitline_models.tables.opening import open_table
from fitline_models.tables.sources import Upload
from fitline_models.version.recipe import Recipe

_ROWS, _EXAMPLES, _LONGEST = 200, 4, 40


@dataclass(frozen=True)
class ColumnPreview:
    name: str
    examples: list[str]


def columns_of(upload: Upload, recipe: Recipe) -> list[ColumnPreview]:
    """Reads only the first piece, however large the file is."""
    with open_table([upload], recipe) as table:
        frame = table.pieces[0].read(table.keys, as_text=table.keys).frame.head(_ROWS)
    return [ColumnPreview(key, _examples(frame[key].to_list())) for key in table.keys]


def _examples(cells: list[object]) -> list[str]:
    distinct = list(dict.fromkeys(_spelt(cell) for cell in cells if cell is not None))
    return [text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…" for text in distinct[:_EXAMPLES]]


def _spelt(cell: object) -> str:
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
