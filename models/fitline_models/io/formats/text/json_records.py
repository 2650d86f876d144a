"""Reads JSON Lines, and a JSON list of records. A key that a record lacks is a missing value."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError, UnreadableError
from fitline_models.core.text import fold, quote
from fitline_models.io.formats.text.cutting import cut, text_start
from fitline_models.io.formats.text.decoding import check_utf8
from fitline_models.io.formats.typed.frames import FramePiece
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob, Region
from fitline_models.io.tables.columns import column_of, spelt
from fitline_models.io.tables.table import Cells, Table, Unit

Record = tuple[int, dict[str, Any]]  # With its line.

_SPACE = re.compile(r"\s*")
_BATCH = 20_000
_MARK_BYTES = 30  # Room for byte-order marks, which some programs repeat.


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f"the key {quote(name)} is repeated")
            seen.add(name)
    return record


# The standard decoder, because it reads the NaN that Python writes and keeps long integers exact.
_DECODER = json.JSONDecoder(object_pairs_hook=_object)


@dataclass(frozen=True)
class JsonLinesPiece:
    region: Region
    first_line: int
    key_of: Mapping[str, str]
    unit: Unit = "line"

    @property
    def file(self) -> str:
        return self.region.blob.name

    def read(self, keys: Sequence[str], as_text: Collection[str] = ()) -> Cells:
        return _piece(self.file, list(_lines(self.region, self.first_line)), self.key_of, keys).read(keys)


def open_json_lines(blob: Blob) -> Table:
    regions = list(cut(blob, text_start(blob.read(0, _MARK_BYTES)), 1))
    headers, keys, key_of = _columns(blob.name, (each for region in regions for each in _lines(*region)))
    return Table(blob.name, headers, keys, tuple(JsonLinesPiece(*region, key_of) for region in regions), format="jsonl")


def open_json_list(blob: Blob) -> Table:
    limits.check_held_bytes(blob.name, blob.size)
    check_utf8(blob.name, content := blob.read(0, blob.size))
    text = content[text_start(content) :].decode()
    headers, keys, key_of = _columns(blob.name, _items(blob.name, text))
    records, pieces = _items(blob.name, text), list[FramePiece]()
    while batch := list(islice(records, min(_BATCH, max(1, limits.PIECE_CELLS // len(keys))))):
        pieces.append(_piece(blob.name, batch, key_of, keys))
        limits.check_held_cells(blob.name, len(keys) * sum(len(piece.lines) for piece in pieces))
    return Table(blob.name, headers, keys, tuple(pieces), format="json")


def _lines(region: Region, first_line: int) -> Iterator[Record]:
    for line, content in enumerate(region.read().splitlines(), first_line):
        if text := content.decode().strip():
            record, end = _record(region.blob.name, text, 0, line)
            if end < len(text):
                raise _malformed(region.blob.name, line, "there is more after the record")
            yield line, record


def _items(file: str, text: str) -> Iterator[Record]:
    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    position, counted, line = skip(skip(0) + 1), 0, 1
    while not text.startswith("]", position):
        line, counted = line + text.count("\n", counted, position), position
        record, end = _record(file, text, position, line)
        yield line, record
        if text.startswith(",", position := skip(end)):
            position = skip(position + 1)
        elif not text.startswith("]", position):
            raise _malformed(file, line, "a comma or a closing bracket should follow this record")
    if skip(position + 1) < len(text):
        raise _malformed(file, line, "there is more after the list")


def _record(file: str, text: str, start: int, line: int) -> tuple[dict[str, Any], int]:
    try:
        record, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        line += text.count("\n", start, error.pos)
        raise _malformed(file, line, f"this is not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise _malformed(file, line, str(error)) from None
    if not isinstance(record, dict):
        raise _malformed(file, line, "this value is not a record")
    return record, end


def _malformed(file: str, line: int, problem: str) -> InputError:
    return UnreadableError(
        f'{file}, line {line}: {problem}. Write a list of records such as {{"area": 80}}, or one a line.'
    )


def _columns(file: str, records: Iterable[Record]) -> tuple[tuple[str, ...], tuple[str, ...], dict[str, str]]:
    """Returns the headers, the keys, and each name's key. "Area" and "area" differ only if a record has both."""
    names: dict[str, str] = {}
    distinct: set[str] = set()
    for _, record in records:
        if distinct or not record.keys() <= names.keys() or len(set(map(names.get, record))) < len(record):
            header.name_columns(file, list(record))
            folded = [names.setdefault(name, fold(name)) for name in record]
            limits.check_columns(file, len(names))
            if len(set(folded)) < len(folded):
                distinct.update(each for each in folded if folded.count(each) > 1)
    if not names:
        raise header.empty(file)
    first: dict[str, str] = {}
    column = {name: name if each in distinct else first.setdefault(each, name) for name, each in names.items()}
    order = list(dict.fromkeys(column.values()))
    headers, keys = header.name_columns(file, list(map(spelt, order)))
    key_of = dict(zip(order, keys, strict=True))
    return headers, keys, {name: key_of[each] for name, each in column.items()}


def _piece(file: str, records: list[Record], key_of: Mapping[str, str], keys: Sequence[str]) -> FramePiece:
    limits.check_held_cells(file, len(records) * len(keys))
    values: dict[str, list[object]] = {key: [None] * len(records) for key in keys}
    for row, (_, record) in enumerate(records):
        for name, value in record.items():
            if (column := values.get(key_of[name])) is not None:
                column[row] = value
    frame = pl.DataFrame([column_of(column).alias(key) for key, column in values.items()])
    return FramePiece(file, frame, np.array([line for line, _ in records], np.int64), "line")
