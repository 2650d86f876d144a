"""How a column's usable values are spread, in a bounded summary that adds up over segments."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fitline_models.arrays import Floats, Keys
from fitline_models.cells.parsing import as_text
from fitline_models.cells.places import Places, Witness, note

MAX_LABELS = 100_000
_SAMPLED_IDENTIFIERS = 100_000
_MOST_CODES = 4  # At each end of a segment.
_CODE = re.compile(
    r"-?9+(\.9+)?|-?99+[78]|-?(777+|888+)|-(1|77|88|98|[1-9]00+|111+|666+)"  # Surveys and instruments.
    r"|-?3276[78]|65535|-?214748364[78]|4294967295|.*e\+.*"  # The limits of machine types.
)


@dataclass
class Span:
    """Extreme values that look like codes, such as -999, are kept apart from the rest's `low` and `high`."""

    missing: int = 0
    low: float = math.inf
    high: float = -math.inf
    codes: dict[float, Witness] = field(default_factory=dict)

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and highest of all values."""
        return min([self.low, *self.codes]), max([self.high, *self.codes])

    def absorb(self, later: "Span") -> None:
        self.missing += later.missing
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        for code, witness in later.codes.items():
            note(self.codes, code, witness)


def span_of(values: Floats, places: Places, ends: tuple[float, float] | None = None) -> Span:
    """`ends` are the lowest and highest value, if they are known and none is missing."""
    rest = values if ends else values[~np.isnan(values)]
    span = Span(len(values) - len(rest), *(ends or _ends_of(rest)))
    for _ in range(_MOST_CODES):
        if not (codes := [end for end in {span.low, span.high} if _CODE.fullmatch(written(end))]):
            break
        for code in codes:
            where = values == code
            span.codes[code] = Witness(int(where.sum()), places[int(where.argmax())])
            rest = rest[rest != code]
        span.low, span.high = _ends_of(rest)
    return span


def _ends_of(values: Floats) -> tuple[float, float]:
    return float(values.min(initial=math.inf)), float(values.max(initial=-math.inf))


def written(value: float) -> str:
    return repr(value).removesuffix(".0")


@dataclass
class Distinctness:
    """Whether values are distinct whole numbers.

    Between segments of a very long column, only a sample is compared. It is chosen by hash, so the copies
    of a value are in it together.
    """

    sample: Keys | None  # Sorted. None once the answer is no.

    def absorb(self, later: "Distinctness") -> None:
        both = None if self.sample is None or later.sample is None else np.append(self.sample, later.sample)
        self.sample = None if both is None else _sorted_if_distinct(both)


def distinctness_of(values: Floats) -> Distinctness:
    values = values[np.abs(values) < 2.0**53]  # Longer identifiers lose their last digits as doubles.
    if (values != np.trunc(values)).any():
        return Distinctness(None)
    return Distinctness(_sorted_if_distinct(values.astype(np.int64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)))


def _sorted_if_distinct(hashes: Keys) -> Keys | None:
    hashes = np.sort(hashes)
    return None if (hashes[1:] == hashes[:-1]).any() else hashes[:_SAMPLED_IDENTIFIERS]


@dataclass
class Texts:
    """How often each text occurs in a category column. An empty cell's is empty."""

    counts: Counter[str] | None = field(default_factory=Counter)  # None past `MAX_LABELS`.

    def absorb(self, later: "Texts") -> None:
        if self.counts is not None and later.counts is not None:
            self.counts.update(later.counts)
        if later.counts is None or len(self.counts or ()) > MAX_LABELS:
            self.counts = None


def texts_of(cells: pl.Series) -> Texts:
    texts, counts = as_text(cells).fill_null("").rename("text").value_counts().get_columns()
    return Texts(Counter(dict(zip(texts.to_list(), counts.to_list(), strict=True))))
