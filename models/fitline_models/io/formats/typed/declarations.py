"""What Arrow's schema and pandas' notes in it say about columns, and Polars does not pass on."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from fitline_models.io.formats.typed.arrow_stream import footer_of
from fitline_models.io.formats.typed.flatbuffers import FlatTable, number_at
from fitline_models.io.tables.table import Table

_UNNAMED_INDEX = "__index_level_"
# The members of `Type` in Arrow's Schema.fbs that Polars cannot load.
_FOREIGN_TYPES = {11: "interval", 14: "union", 22: "run-end encoded", 25: "list view", 26: "list view"}
_DECIMAL = 7


@dataclass
class Declarations:
    """Columns go by their names in the source."""

    categories: set[str] = field(default_factory=set)
    index: set[str] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)  # With each one's type.

    def add_pandas(self, notes: str) -> None:
        with suppress(ValueError, LookupError, TypeError, RecursionError):  # The columns can be read without them.
            found = json.loads(notes)
            self.index |= {name for name in found["index_columns"] if isinstance(name, str)}
            self.categories |= {each["field_name"] for each in found["columns"] if each["pandas_type"] == "categorical"}

    def applied(self, table: Table, names: list[str]) -> Table:
        key_of = dict(zip(names, table.keys, strict=True))
        return replace(
            table,
            categories=frozenset(key_of[name] for name in self.categories if name in key_of),
            index=frozenset(key_of[name] for name in self.index if name in key_of),
            unreadable={key_of[name]: kind for name, kind in self.unreadable.items() if name in key_of},
        )


def of_arrow(schema: FlatTable) -> Declarations:
    found = Declarations()
    for column in schema.tables(1):
        if column.has(4):
            found.categories.add(column.text(0))
        if kind := _foreign_type(column):
            found.unreadable[column.text(0)] = kind
    for pair in schema.tables(2):
        if pair.text(0) == "pandas":
            found.add_pandas(pair.text(1))
    return found


def of_parquet(metadata: Mapping[str, str]) -> Declarations:
    found = Declarations()
    if "ARROW:schema" in metadata:
        with suppress(ValueError, EOFError):
            found = of_arrow(stream_schema(base64.b64decode(metadata["ARROW:schema"])))
    found.add_pandas(metadata.get("pandas", ""))
    return found


def file_schema(content: bytes) -> FlatTable:
    return footer_of(content).table(1)


def stream_schema(content: bytes) -> FlatTable:
    """The first message of a stream, which follows a marker and its length."""
    return FlatTable(content, 8 + number_at(content, "<I", 8)).table(2)


def shown(names: list[str]) -> list[str]:
    """Without the names that pandas makes up for an index."""
    return ["" if name.startswith(_UNNAMED_INDEX) else name for name in names]


def _foreign_type(column: FlatTable) -> str | None:
    kind = column.number(2, "<B")
    if kind == _DECIMAL and column.table(3).number(2, "<i") > 128:
        return "256-bit decimal"
    return _FOREIGN_TYPES.get(kind)
