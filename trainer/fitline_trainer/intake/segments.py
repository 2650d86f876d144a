"""A piece is parsed once. Its cells then wait on the shelf, in segments of a handy length."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, pairwise
from operator import not_

import numpy as np
import polars as pl

from fitline_models.arrays import Floats, Mask
from fitline_models.cells.parsing import cells_of, read_quantities, without_codes
from fitline_models.cells.places import Places
from fitline_models.tables.table import Cells, Piece
from fitline_models.terms.features import Column
from fitline_trainer.intake.shelf import Arrays, shelf_of

MOST_ROWS = 60_000


@dataclass(frozen=True)
class Reading:
    """One way of reading a table's pieces, for one training."""

    run: str
    keys: tuple[str, ...]
    as_text: frozenset[str]
    row_labels: str | None = None  # A column beyond `keys` that may say Subtotal. It is kept only where it is text.

    @property
    def all_keys(self) -> tuple[str, ...]:
        return (*self.keys, self.row_labels) if self.row_labels else self.keys


@dataclass(frozen=True)
class Segment:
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
        shelf = shelf_of(self.reading.run)
        if (arrays := shelf.get(self.key)) is None:  # Another process parsed it.
            shelve(self.reading, self.home, self.piece)
            arrays = shelf.get(self.key)
        assert arrays is not None
        return OpenSegment(self, arrays)


def shelve(reading: Reading, index: int, piece: Piece) -> tuple[Cells, list[Segment]]:
    cells = piece.read(reading.all_keys, reading.as_text)
    has_labels = reading.row_labels and cells.frame.get_column(reading.row_labels).dtype == pl.String
    keys = reading.all_keys if has_labels else reading.keys
    rows = len(cells.lines)
    edges = np.linspace(0, rows, -(-rows // MOST_ROWS) + 1).astype(int).tolist()
    segments = [Segment(reading, piece, index, start, stop) for start, stop in pairwise(edges)]
    for segment in segments:
        frame = cells.frame.slice(segment.start, segment.stop - segment.start)
        columns = [cells_of(frame, key) for key in keys]
        typed = np.array([_is_double(column) for column in columns])
        numbers = np.empty((typed.sum(), segment.stop - segment.start))
        for row, at in zip(numbers, np.flatnonzero(typed), strict=True):
            row[:] = columns[at].to_numpy()
        others = [_packed(columns[at]) for at in np.flatnonzero(~typed)]
        lines = cells.lines[segment.start : segment.stop]
        shelf_of(reading.run).put(segment.key, [lines, typed, numbers, *others])
    return cells, segments


def _is_double(column: pl.Series) -> bool:
    """Whether a double holds every value exactly. A long integer may turn out to be a label."""
    if column.dtype.is_integer():
        return bool((column.cast(pl.Float64).abs() < 2.0**53).all())
    return column.dtype.is_float()


def _packed(column: pl.Series) -> "np.ndarray[tuple[int], np.dtype[np.uint8]]":
    packed = io.BytesIO()
    column.to_frame().write_ipc_stream(packed, compat_level=pl.CompatLevel.oldest())
    return np.frombuffer(packed.getvalue(), np.uint8)


@lru_cache(maxsize=16)
def _sorted_keys(keys: tuple[str, ...], typed: bytes) -> tuple[dict[str, int], list[str]]:
    """The place of each column of doubles, and the other columns. Most segments of a table agree on them."""
    doubles = list(compress(keys, typed))
    return {key: index for index, key in enumerate(doubles)}, list(compress(keys, map(not_, typed)))


class OpenSegment:
    """A segment's cells, by column key."""

    def __init__(self, segment: Segment, arrays: Arrays) -> None:
        lines, typed, numbers, *others = arrays
        self._segment, self._rows = segment, segment.stop - segment.start  # It may have lost a total row.
        self.places = Places(segment.piece, lines[: self._rows])
        self._numbers: Floats = numbers[:, : self._rows]
        self._typed, text_keys = _sorted_keys(segment.reading.all_keys, typed.tobytes())
        self._others = dict(zip(text_keys, others, strict=True))

    @property
    def text_keys(self) -> list[str]:
        return list(self._others)

    def cells(self, key: str) -> pl.Series:
        if key in self._typed:
            return pl.Series(self._numbers[self._typed[key]], nan_to_null=True)
        return pl.read_ipc_stream(self._others[key].tobytes()).to_series().head(self._rows)

    def quantities(self, column: Column) -> Floats:
        """As `read_quantities` gives them. The column's name is its key."""
        if column.name in self._typed and column.kind == "number":
            return without_codes(self._numbers[self._typed[column.name]], column.spelling)
        values: Floats = shelf_of(self._segment.reading.run).remember(
            (self._segment.key, column.name), lambda: [read_quantities(self.cells(column.name), column)]
        )[0]
        return values[: self._rows]

    def outlines(self, rows: slice) -> dict[str, tuple[float, float, float]]:
        """The lowest value, the highest and the sum of each column of doubles that has no gap, all at once."""
        numbers = self._numbers[:, rows]
        with np.errstate(over="ignore", invalid="ignore"):
            found = numbers.min(axis=1, initial=np.inf), numbers.max(axis=1, initial=-np.inf), numbers.sum(axis=1)
        outlines = zip(self._typed, np.transpose(found).tolist(), strict=True)
        return {key: tuple(outline) for key, outline in outlines if all(map(math.isfinite, outline))}

    def view(self, columns: list[Column]) -> Floats | None:
        """These columns without a copy, if they were parsed side by side and need no work."""
        at = [self._typed.get(column.name, -1) for column in columns]
        if not at or at[0] < 0 or at != list(range(at[0], at[0] + len(at))):
            return None
        if any(column.kind != "number" or column.spelling.missing_numbers for column in columns):
            return None
        return self._numbers[at[0] : at[0] + len(at)].T

    def usable(self, target: Column, weight: Column | None) -> Mask:
        """The rows that have a target and do not weigh nothing."""
        present: Mask = ~np.isnan(self.quantities(target))
        return present if weight is None else present & (self.quantities(weight) != 0)
