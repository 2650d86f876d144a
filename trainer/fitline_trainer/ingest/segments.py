"""Parses each piece once, in the first pass: gathers the evidence for column types, and caches cells in segments."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import compress, pairwise
from operator import not_

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Ints, Mask
from fitline_models.core.literals.numbers import EXACT_INTEGERS
from fitline_models.core.literals.spelling import Spelling
from fitline_models.io.cells.dictionary import DictionaryArray, encode
from fitline_models.io.cells.evidence import PADDED, SpellingEvidence, gather
from fitline_models.io.cells.parsing import as_text, cells_of, read_quantities, without_codes
from fitline_models.io.tables.table import Cells, Occurrences, Piece, Places, Table
from fitline_models.model.terms.features import Column
from fitline_trainer.design.parallel import Pool
from fitline_trainer.ingest.spill import Arrays, cache_of

MOST_ROWS = 150_000  # Threads that work on fewer spend their time handing each other the GIL.
_MANY_PIECES = 8  # So many keep the threads busy as they are, so their segments may be three times as long.
_LABELS = "\0labels"
_MOST_CELL_LOOKUPS = 100  # Each splits a whole row. For more columns, parsing the piece again is quicker.


@dataclass(frozen=True)
class Reading:
    """Describes one way of reading a table's pieces, for one training."""

    run: str
    keys: tuple[str, ...]
    as_text: frozenset[str]
    pieces: int
    twice: tuple[str, ...] = ()  # Kept as labels and as values: a 32-bit 1.8 or a duration is not its label's number.

    @property
    def cached_keys(self) -> tuple[str, ...]:
        return (*self.keys, *(key + _LABELS for key in self.twice))

    def parse(self, piece: Piece) -> tuple[Cells, dict[str, pl.Series | DictionaryArray]]:
        """Returns the cells, and the columns by cached key: numbers as they are, and all else encoded."""
        cells = piece.read(self.keys, self.as_text.difference(self.twice))
        columns = {key: cells_of(cells.frame, key) for key in self.keys}
        if self.twice:
            labels = piece.read(self.twice, self.twice).frame
            columns |= {key + _LABELS: cells_of(labels, key) for key in self.twice}
        return cells, {key: column if _is_double(column) else encode(column) for key, column in columns.items()}


@dataclass(frozen=True)
class Segment:
    """Stands for a run of one piece's rows, whose cells any process can open."""

    reading: Reading
    piece: Piece
    home: int  # The piece's index in the table.
    start: int
    stop: int
    ends_file: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        return self.home, self.start, self.reading.as_text

    def open(self) -> "OpenSegment":
        cache = cache_of(self.reading.run)
        if (arrays := cache.get(self.key)) is None:  # Another process parsed it.
            cells, columns = self.reading.parse(self.piece)
            cache_segments(self.reading, self.home, self.piece, cells.lines, columns)
            arrays = cache.get(self.key)
        assert arrays is not None
        return OpenSegment(self, arrays)

    def forget(self) -> None:
        cache_of(self.reading.run).forget(self.key)


def _is_double(column: pl.Series) -> bool:
    """Tells whether a double holds every value exactly. A long integer may turn out to be a label."""
    if column.dtype.is_integer():
        return bool((column.cast(pl.Float64).abs() < EXACT_INTEGERS).all())
    return column.dtype.is_float()


def cache_segments(
    reading: Reading, index: int, piece: Piece, lines: Ints, columns: Mapping[str, pl.Series | DictionaryArray]
) -> list[Segment]:
    ordered = [columns[key] for key in reading.cached_keys]
    typed = np.array([isinstance(each, pl.Series) for each in ordered])
    doubles = [each for each in ordered if isinstance(each, pl.Series)]
    lines = lines.astype(np.min_scalar_type(lines.max(initial=0)))
    longest = 3 * MOST_ROWS if reading.pieces >= _MANY_PIECES else MOST_ROWS
    edges = np.linspace(0, len(lines), -(-len(lines) // longest) + 1).astype(int).tolist()
    segments = [Segment(reading, piece, index, start, stop) for start, stop in pairwise(edges)]
    for segment in segments:
        rows, length = slice(segment.start, segment.stop), segment.stop - segment.start
        numbers = np.empty((len(doubles), length))
        for into, column in zip(numbers, doubles, strict=True):
            into[:] = column.slice(segment.start, length).to_numpy()
        others = [array for each in ordered if isinstance(each, DictionaryArray) for array in _packed(each.take(rows))]
        cache_of(reading.run).put(segment.key, [lines[rows], typed, numbers, *others])
    return segments


def _packed(column: DictionaryArray) -> Arrays:
    values = io.BytesIO()
    column.values.to_frame().write_ipc_stream(values, compat_level=pl.CompatLevel.oldest())
    return column.codes.astype(np.min_scalar_type(len(column.values))), np.frombuffer(values.getvalue(), np.uint8)


@lru_cache(maxsize=16)
def _sorted_keys(keys: tuple[str, ...], typed: bytes) -> tuple[dict[str, int], list[str]]:
    """Returns the place of each column of doubles, and the other columns. Most segments of a table agree on them."""
    doubles = list(compress(keys, typed))
    return {key: index for index, key in enumerate(doubles)}, list(compress(keys, map(not_, typed)))


class OpenSegment:
    """Holds a segment's cells, by column key."""

    def __init__(self, segment: Segment, arrays: Arrays) -> None:
        lines, typed, numbers, *others = arrays
        self._segment, self._rows = segment, segment.stop - segment.start  # It may have lost a total row.
        self.places = Places(segment.piece, lines[: self._rows])
        self._numbers: Floats = numbers[:, : self._rows]
        self._typed, self.text_keys = _sorted_keys(segment.reading.cached_keys, typed.tobytes())
        self._packed = dict(zip(self.text_keys, zip(others[::2], others[1::2], strict=True), strict=True))
        self._unpacked: dict[str, DictionaryArray] = {}

    def cells(self, key: str) -> DictionaryArray:
        if key in self._typed:
            return encode(pl.Series(self._numbers[self._typed[key]], nan_to_null=True))
        if key not in self._unpacked:
            codes, values = self._packed[key]
            whole = DictionaryArray(codes.astype(np.intp), pl.read_ipc_stream(values.tobytes()).to_series())
            self._unpacked[key] = whole.take(slice(self._rows))
        return self._unpacked[key]

    def texts(self, key: str) -> DictionaryArray:
        cells = self.cells(key + _LABELS if key in self._segment.reading.twice else key)
        return cells if cells.is_text else encode(as_text(cells.values))

    def quantities(self, column: Column) -> Floats:
        """Returns a column's values as `read_quantities` gives them. Its name is its key."""
        if column.name in self._typed and column.kind == "number" and not column.spelling.classes:
            return without_codes(self._numbers[self._typed[column.name]], column.spelling)
        cells = self.cells(column.name)
        values: Floats = cache_of(self._segment.reading.run).remember(
            (self._segment.key, self._rows, column), lambda: [read_quantities(cells.values, column)]
        )[0]
        return values[cells.codes]

    def view(self, columns: Sequence[Column]) -> Floats | None:
        """Returns these columns without a copy, if they were parsed side by side and need no work."""
        at = [self._typed.get(column.name, -1) for column in columns]
        if not at or at[0] < 0 or at != list(range(at[0], at[0] + len(at))):
            return None
        if any(column.kind != "number" or column.spelling.missing_numbers for column in columns):
            return None
        return self._numbers[at[0] : at[0] + len(at)].T

    def usable(self, target: Column, weight: Column | None) -> Mask:
        """Marks the rows that have a target and a weight other than 0."""
        present: Mask = ~np.isnan(self.quantities(target))
        return present if weight is None else present & (self.quantities(weight) != 0)


@dataclass
class Scan:
    """Holds what the cells of some pieces say about each column's type and spelling, and where they are cached."""

    evidence: dict[str, SpellingEvidence]
    segments: list[Segment] = field(default_factory=list)
    short_rows: Occurrences | None = None  # Those with fewer cells than the header.

    def absorb(self, later: "Scan") -> None:
        for key, evidence in later.evidence.items():
            self.evidence[key].absorb(evidence)
        self.segments += later.segments
        if later.short_rows:
            self.short_rows = self.short_rows + later.short_rows if self.short_rows else later.short_rows

    def forget(self) -> None:
        for segment in self.segments:
            segment.forget()


def scan(
    table: Table, reading: Reading, spellings: dict[str, Spelling], pool: Pool, advance: Callable[[float], None]
) -> Scan:
    whole = Scan({key: SpellingEvidence() for key in reading.keys})
    # Outside delimited text, inspecting every cell costs nothing: numbers stay numbers.
    inspected = reading.as_text if table.delimiter else frozenset(reading.keys)
    results = pool.map(partial(_scan_piece, reading, spellings, inspected), list(enumerate(table.pieces)))
    for done, result in enumerate(results, 1):
        whole.absorb(result)
        advance(done / len(table.pieces))
    return whole


def _scan_piece(
    reading: Reading, spellings: dict[str, Spelling], inspected: frozenset[str], numbered: tuple[int, Piece]
) -> Scan:
    index, piece = numbered
    cells, columns = reading.parse(piece)
    places, short = Places(piece, cells.lines), cells.short_lines
    evidence = {key: gather(columns[key], places, spellings[key], key in inspected) for key in reading.keys}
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
        if any(each and each % 1 for each in column.head(8).to_list()):  # No column of codes has a fraction.
            continue
        numbers = column.to_numpy()
        row = int(np.where(numbers > 0, numbers, np.inf).argmin())
        if numbers[row] > 0 and numbers[row] % 1 == 0:
            rows[key] = row
    if len(rows) <= _MOST_CELL_LOOKUPS:
        return [key for key, row in rows.items() if re.match(PADDED, cells.written(int(cells.lines[row]), key))]
    texts = piece.read(list(rows), rows).frame
    return [key for key, row in rows.items() if re.match(PADDED, texts.get_column(key)[row].strip())]
