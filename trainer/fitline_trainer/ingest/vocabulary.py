"""A category column's labels, from the texts in its cells. The order of the rows plays no part."""

from collections import Counter
from dataclasses import dataclass, replace

from fitline_models.core.literals.labels import TRUTH_PAIRS, plain_numeral, trimmed
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.text import fold
from fitline_models.model.terms.features import CategoryFeature, Feature


@dataclass(frozen=True)
class Vocabulary:
    spelling: Spelling
    labels: tuple[str, ...]  # Sorted by their folded form.
    missing: int  # Rows.
    commonest: int  # The rows of the label that has most.

    @property
    def values(self) -> tuple[str | None, ...]:
        return (*self.labels, None) if self.missing else self.labels


def learn_vocabulary(texts: Counter[str], spelling: Spelling, earlier: Feature | None) -> Vocabulary:
    """Of the spellings of one label, the live version's names it, or else the commonest."""
    known: dict[str, str] = {}
    if isinstance(earlier, CategoryFeature):
        known = {fold(label): label for label in (*earlier.levels, *earlier.pooled, *earlier.retired)}
    present = {trimmed(text) for text in texts if spelling.label(text) is not None}
    folded = set(map(fold, present))
    truth = spelling.truth or _truth(folded | set(known), present)
    spelling = replace(spelling, truth=truth, numerals=spelling.numerals + _numerals(present, known))
    # NA is North America, or "no alley". Kept as a label, it fits as it would as the missing level.
    if not truth and not (earlier and earlier.nullable):
        spelling = _keeping(spelling, texts, ["NA", *(["-"] if "+" in present else [])])

    counts: Counter[str | None] = Counter()
    for text, count in texts.items():
        counts[spelling.label(text)] += count
    names: dict[str, str] = {}
    rows: Counter[str] = Counter()
    for label in sorted(filter(None, counts), key=lambda label: (-counts[label], label)):
        rows[fold(label)] += counts[label]
        names.setdefault(fold(label), known.get(fold(label), label))
    return Vocabulary(
        spelling, tuple(names[each] for each in sorted(names)), counts[None], max(rows.values(), default=0)
    )


def _truth(folded: set[str], present: set[str]) -> tuple[str, ...]:
    """A column may mix true and yes, but other pairs of words count only alone."""
    for pair in TRUTH_PAIRS:
        if folded and folded <= {*pair, *(TRUTH_PAIRS[0] if folded & set(pair) - {"0", "1"} else ())}:
            return tuple(min((each for each in present if fold(each) == word), default=word) for word in pair)
    return ()


def _numerals(present: set[str], known: dict[str, str]) -> tuple[str, ...]:
    """Numerals that are not in their shortest form, and those that would be confused with them."""
    taken = set(map(plain_numeral, known))
    values = {text: value for text in present if (value := plain_numeral(text)) and value not in taken}
    unusual = {value for text, value in values.items() if text != value}
    return tuple(sorted(text for text, value in values.items() if value in unusual))


def _keeping(spelling: Spelling, texts: Counter[str], words: list[str]) -> Spelling:
    written, settled = set(map(fold, texts)), set(map(fold, spelling.keep + spelling.na))
    if all(spelling.label(text) is None for text in texts):  # Nothing but NA is an empty column.
        return spelling
    return replace(spelling, keep=(*spelling.keep, *(each for each in words if fold(each) in written - settled)))
