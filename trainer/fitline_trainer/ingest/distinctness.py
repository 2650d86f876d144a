"""How many different values a column has, in bounded summaries that add up over segments."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fitline_models.core.arrays import Floats, Ints, Keys

MAX_LABELS = 100_000
_SAMPLED_IDENTIFIERS = 100_000


@dataclass
class Distinctness:
    """Whether values are distinct whole numbers.

    Between segments of a very long column, only a sample is compared. It is chosen by hash, so the copies
    of a value are in it together.
    """

    sample: Keys | None  # Sorted. None once the answer is no.

    def absorb(self, later: "Distinctness") -> None:
        if self.sample is None or later.sample is None:
            self.sample = None
            return
        full = len(self.sample) == _SAMPLED_IDENTIFIERS
        more = later.sample[: later.sample.searchsorted(self.sample[-1], "right")] if full else later.sample
        self.sample = _if_distinct(np.sort(np.append(self.sample, more), kind="stable"))  # Merges the two runs.


def distinctness_of(values: Floats) -> Distinctness:
    values = values[np.abs(values) < 2.0**53]  # Longer identifiers lose their last digits as doubles.
    if (values != np.trunc(values)).any():
        return Distinctness(None)
    return Distinctness(_if_distinct(np.sort(values.astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15))))


def _if_distinct(hashes: Keys) -> Keys | None:
    return None if (hashes[1:] == hashes[:-1]).any() else hashes[:_SAMPLED_IDENTIFIERS]


@dataclass
class TextCounts:
    """How often each text occurs in a category column. An empty cell's is empty."""

    batches: list[tuple[pl.Series, Ints]] | None = field(default_factory=list)  # None past `MAX_LABELS`.

    def absorb(self, later: "TextCounts") -> None:
        self.batches = None if self.batches is None or later.batches is None else self.batches + later.batches
        if self.batches and sum(len(texts) for texts, _ in self.batches) > 2 * MAX_LABELS:
            frames = (pl.DataFrame({"text": texts, "count": counts}) for texts, counts in self.batches)
            texts, counts = pl.concat(frames).group_by("text").sum().get_columns()
            self.batches = [(texts, counts.to_numpy())] if len(texts) <= MAX_LABELS else None

    def counts(self) -> Counter[str] | None:
        counts: Counter[str] = Counter()
        for texts, numbers in self.batches or ():
            for text, number in zip(texts.to_list(), numbers.tolist(), strict=True):
                counts[text] += number
        return None if self.batches is None or len(counts) > MAX_LABELS else counts
