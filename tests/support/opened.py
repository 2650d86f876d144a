"""Reading a whole small table, for the reader's tests."""

from dataclasses import dataclass

from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Upload
from fitline_models.io.tables.table import Table
from fitline_models.model.recipe import Recipe

HOMES = {"area": [50, 80.5], "city": ["Oslo", "Rome"], "price": [100, 200]}
HOMES_CSV = "area,city,price\n50,Oslo,100\n80.5,Rome,200\n"
HOMES_RECORDS = [dict(zip(HOMES, row, strict=True)) for row in zip(*HOMES.values(), strict=True)]


@dataclass
class Opened:
    table: Table
    columns: dict[str, list]
    lines: list[int]
    short_lines: list[int]


def opened(*sources, expected=("price",), as_text=False, **options) -> Opened:
    """Bytes, and text with a line break, are a file's content. Anything else is a source."""
    sources = [each.encode() if isinstance(each, str) and {"\n", "\r"} & set(each) else each for each in sources]
    sources = [Upload("homes.csv", each) if isinstance(each, bytes) else each for each in sources]
    with open_table(sources, Recipe(target="price", **options), expected) as table:
        parts = [piece.read(table.keys, table.keys if as_text else ()) for piece in table.pieces]
    return Opened(
        table,
        {key: [value for part in parts for value in part.frame[key]] for key in table.keys},
        [line for part in parts for line in part.lines.tolist()],
        [line for part in parts for line in part.short_lines.tolist()],
    )
