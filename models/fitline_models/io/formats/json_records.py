"""Reads JSON Lines, and a JSON list of records. A key that a record lacks is a missing value."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.errors import InputError, UnreadableError
from fitline_models.core.text import fold, quote
from fitline_models.io.formats.cutting import cut, text_start
from fitline_models.io.formats.decoding import check_utf8
from fitline_models.io.formats.frames import batched, typed_piece
from fitline_models.io.tables import header, limits
from fitline_models.io.tables.blobs import Blob, Region, read_whole
from fitline_models.io.tables.columns import column_of, to_text
from fitline_models.io.tables.table import Cells, Table

Record = tuple[int, dict[str, Any]]  # With its line.

_SPACE = re.compile(r"\s*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        repeated, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {quote(repeated)} is repeated")
    return record


# The standard decoder, because it reads the NaN that Python writes and keeps long integers exact.
_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def open_json_lines(blob: Blob) -> Table:
    regions = list(cut(blob, text_start(blob.read(0, limits.SIGNATURE_BYTES)), 1))
    headers, keys, key_of = _columns(blob.name, (each for region in regions for each in _lines(*region)))
    pieces = (typed_piece(blob.name, "line", partial(_load_lines, *region, key_of)) for region in regions)
    return Table(blob.name, headers, keys, tuple(pieces), format="jsonl")


def open_json_list(blob: Blob) -> Table:
    check_utf8(blob.name, content := read_whole(blob))
    text = content[text_start(content) :].decode()
    headers, keys, key_of = _columns(blob.name, _items(blob.name, text))
    pieces, rows = [], 0
    for batch in batched(_items(blob.name, text), len(keys)):
        limits.check_held_cells(blob.name, len(keys) * (rows := rows + len(batch)))
        pieces.append(typed_piece(blob.name, "line", _cells(batch, key_of, keys)))
    return Table(blob.name, headers, keys, tuple(pieces), format="json")


def _load_lines(region: Region, first_line: int, key_of: Mapping[str, str], keys: Sequence[str]) -> Cells:
    records = list(_lines(region, first_line))
    limits.check_held_cells(region.blob.name, len(records) * len(keys))
    return _cells(records, key_of, keys)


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
    headers, keys = header.name_columns(file, list(map(to_text, order)))
    key_of = dict(zip(order, keys, strict=True))
    return headers, keys, {name: key_of[each] for name, each in column.items()}


def _cells(records: list[Record], key_of: Mapping[str, str], keys: Sequence[str]) -> Cells:
    values: dict[str, list[object]] = {key: [None] * len(records) for key in keys}
    for row, (_, record) in enumerate(records):
        for name, value in record.items():
            if (column := values.get(key_of[name])) is not None:
                column[row] = value
    frame = pl.DataFrame([column_of(column).alias(key) for key, column in values.items()])
    return Cells(frame, np.array([line for line, _ in records], np.int64))
