"""Parses every piece, in the first pass, and collects what its cells say about each column's type and spelling."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from fitline_models.core.literals.spelling import Spelling
from fitline_models.io.cells.evidence import SpellingEvidence
from fitline_models.io.cells.gathering import PADDED, gather
from fitline_models.io.tables.table import Cells, Occurrences, Piece, Places, Table
from fitline_trainer.design.parallel import Pool
from fitline_trainer.ingest.segments import Reading, Segment, cache_segments

_GLANCE = 8
_MOST_PEEKS = 100  # Each splits a whole row. For more columns, parsing the piece again is quicker.


@dataclass
class Scan:
    evidence: dict[str, SpellingEvidence]
    segments: list[Segment] = field(default_factory=list)
    short_rows: Occurrences | None = None  # Those with fewer cells than the header.

    def absorb(self, later: "Scan") -> None:
        for key, evidence in later.evidence.items():
            self.evidence[key].absorb(evidence)
        self.segments += later.segments
        if later.short_rows:
            self.short_rows = self.short_rows + later.short_rows if self.short_rows else later.short_rows


def scan(
    table: Table, reading: Reading, spellings: dict[str, Spelling], pool: Pool, advance: Callable[[float], None]
) -> Scan:
    whole = Scan({key: SpellingEvidence() for key in reading.keys})
    # Outside delimited text, a close look costs nothing: numbers stay numbers.
    closely = reading.as_text if table.delimiter else frozenset(reading.keys)
    results = pool.map(partial(_scan_piece, reading, spellings, closely), list(enumerate(table.pieces)))
    for done, result in enumerate(results, 1):
        whole.absorb(result)
        advance(done / len(table.pieces))
    return whole


def _scan_piece(
    reading: Reading, spellings: dict[str, Spelling], closely: frozenset[str], numbered: tuple[int, Piece]
) -> Scan:
    index, piece = numbered
    cells, columns = reading.parse(piece)
    places, short = Places(piece, cells.lines), cells.short_lines
    evidence = {key: gather(columns[key], places, spellings[key], key in closely) for key in reading.keys}
    maybe_whole = [key for key in reading.keys if isinstance(columns[key], pl.Series) and not evidence[key].count(".")]
    for key in _padded(piece, cells, maybe_whole):
        evidence[key].signs["padded"] = Occurrences(1, places[0])
    segments = cache_segments(reading, index, piece, cells.lines, columns)
    return Scan(evidence, segments, Occurrences(len(short), Places(piece, short)[0]) if len(short) else None)


def _padded(piece: Piece, cells: Cells, keys: list[str]) -> list[str]:
    """Returns the columns whose leading zeros the parser dropped, by the text of each one's smallest number."""
    if cells.written is None or not len(cells.lines):
        return []
    rows: dict[str, int] = {}
    for key in keys:
        column = cells.frame.get_column(key)
        if any(each and each % 1 for each in column.head(_GLANCE).to_list()):  # No column of codes has a fraction.
            continue
        numbers = column.to_numpy()
        row = int(np.where(numbers > 0, numbers, np.inf).argmin())
        if numbers[row] > 0 and numbers[row] % 1 == 0:
            rows[key] = row
    if len(rows) <= _MOST_PEEKS:
        return [key for key, row in rows.items() if re.match(PADDED, cells.written(int(cells.lines[row]), key))]
    texts = piece.read(list(rows), rows).frame
    return [key for key, row in rows.items() if re.match(PADDED, texts.get_column(key)[row].strip())]
