"""Grace's hash join: tables are spilled by the hash of their ids, and then met a share of the ids at a time."""

import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl

HELD_ROWS = 200_000  # About how many rows of a table are in memory at once.
_BUCKETS = 256
_BUCKET = (pl.col("id").hash() % _BUCKETS).alias("bucket")


class Partitioned:
    """A table with the column `id`. A small one never reaches the disk. Rows of one id keep their order."""

    def __init__(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, spill: IO[bytes]) -> None:
        self._spill = spill
        self._places: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # Each piece's start and size.
        self.rows, self._rest = 0, schema.to_frame()
        for frame in _gathered(frames):
            self.rows += len(frame)
            if len(frame) < HELD_ROWS:
                self._rest = frame
                continue
            pieces = frame.with_columns(_BUCKET).partition_by("bucket", as_dict=True, include_key=False)
            for (bucket,), piece in pieces.items():
                piece.write_ipc_stream(stream := io.BytesIO())
                self._places[bucket].append((spill.seek(0, io.SEEK_END), spill.write(stream.getvalue())))

    def pieces(self, share: range) -> Iterator[pl.DataFrame]:
        """At least one."""

        def spilled() -> Iterator[pl.DataFrame]:
            for start, size in (place for bucket in share for place in self._places[bucket]):
                self._spill.seek(start)
                yield pl.read_ipc_stream(io.BytesIO(self._spill.read(size)))

        yield from _gathered(spilled())
        yield self._rest.filter(_BUCKET.is_between(share.start, share.stop, closed="left"))

    def read(self, share: range) -> pl.DataFrame:
        return pl.concat(self.pieces(share))


def shares(*tables: Partitioned) -> list[range]:
    """Runs of buckets, each holding about `HELD_ROWS` of the longest table."""
    width = math.ceil(_BUCKETS / max(1, math.ceil(max(table.rows for table in tables) / HELD_ROWS)))
    return [range(start, start + width) for start in range(0, _BUCKETS, width)]


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows in frames of at least `HELD_ROWS`, but for the last."""
    held, rows = [], 0
    for frame in frames:
        held.append(frame)
        rows += len(frame)
        if rows >= HELD_ROWS:
            yield pl.concat(held, rechunk=True)
            held, rows = [], 0
    if held:
        yield pl.concat(held, rechunk=True)
