"""Counts a column's values, and finds its labels: a category's levels, or the two classes of a yes-or-no target.

The order of the rows plays no part.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from fitline_models.core.arrays import Ints, bottom_k
from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.literals.spelling import TRUTH_PAIRS, Spelling, plain_numeral, trimmed
from fitline_models.core.rows import Labels
from fitline_models.core.text import fold, quote, quoted
from fitline_models.io.cells.dictionary import DictionaryArray
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import CategoryFeature, Column, Feature
from fitline_trainer.design.parallel import Pool
from fitline_trainer.ingest.column_types import Schema
from fitline_trainer.ingest.segments import Segment

SAMPLED_VALUES = 10_000
_FEWEST_BINARY_ROWS = 20  # In a smaller table, any numbers may happen to be two.


def count_values(
    columns: Collection[Column], schema: Schema, segments: Sequence[Segment], pool: Pool, sample: bool = False
) -> dict[str, pl.DataFrame]:
    """Returns each column's distinct values in the usable rows, and how many rows hold each, as `value` and `rows`.

    A `sample` keeps the `SAMPLED_VALUES` values whose hashes are least (a bottom-k sketch). Their counts are exact, so
    it tells in bounded memory whether a column's values recur.
    """
    batches: dict[str, list[pl.DataFrame]] = {each.name: [] for each in columns}
    for counted in pool.map(partial(_count_segment, tuple(columns), schema, sample), segments) if columns else ():
        for found, batch in zip(batches.values(), counted, strict=True):
            found.append(batch)
            if sum(map(len, found[1:])) > max(len(found[0]), SAMPLED_VALUES):
                found[:] = [_merged(pl.concat(found), sample)]
    return {key: _merged(pl.concat(found), sample) for key, found in batches.items()}


def _count_segment(columns: Sequence[Column], schema: Schema, sample: bool, segment: Segment) -> list[pl.DataFrame]:
    cells = segment.open()
    usable = cells.usable(schema.target, schema.weight)
    batches = []
    for column in columns:
        if column.kind == "category":
            texts = cells.texts(column.name).take(usable)
            batches.append(_sampled(pl.DataFrame({"value": texts.values, "rows": texts.counts()}), sample))
        else:
            numbers = cells.quantities(column)
            values = pl.DataFrame({"value": numbers[usable & ~np.isnan(numbers)]})
            batches.append(_sampled(values, sample).group_by("value").agg(rows=pl.len().cast(pl.Int64)))
    return batches


def _merged(counts: pl.DataFrame, sample: bool) -> pl.DataFrame:
    return _sampled(counts.group_by("value").sum(), sample)


def _sampled(counts: pl.DataFrame, sample: bool) -> pl.DataFrame:
    if not sample or len(counts) <= SAMPLED_VALUES:
        return counts
    hashes = counts["value"].hash().to_numpy()
    return counts.filter(pl.Series(hashes <= bottom_k(hashes, SAMPLED_VALUES)[-1]))


@dataclass(frozen=True)
class Vocabulary:
    """Holds a category's levels, and the level of every text in its cells."""

    spelling: Spelling
    values: tuple[str | None, ...]  # The labels, sorted by their folded form, and then None if any cell is missing.
    rows: Ints  # How many hold each label.
    missing: int
    texts: pl.Series  # Sorted.
    codes: Ints  # Each text's place in `values`.

    @staticmethod
    def of(counts: pl.DataFrame, spelling: Spelling, earlier: Feature | None = None) -> "Vocabulary":
        """Merges the spellings of each label. The live version's spelling names the level, or else the commonest."""
        counts = counts.sort("value")
        labels, by_label = list(map(spelling.label, counts["value"].to_list())), Counter[str | None]()
        for label, rows in zip(labels, counts["rows"].to_list(), strict=True):
            by_label[label] += rows
        missing, known = by_label.pop(None, 0), _known_labels(earlier)
        spelt = sorted((fold(label), -rows, label) for label, rows in by_label.items() if label is not None)
        names, code_of = list[str](), dict[str | None, int]()
        for folded, spellings in groupby(spelt, itemgetter(0)):
            alike = [label for _, _, label in spellings]
            code_of |= dict.fromkeys(alike, len(names))
            names.append(known.get(folded, alike[0]))
        codes = np.array([code_of.get(label, len(names)) for label in labels], np.int32)
        sizes = np.bincount(codes, counts["rows"].to_numpy(), len(names))[: len(names)].astype(int)
        return Vocabulary(spelling, (*names, *[None] * bool(missing)), sizes, missing, counts["value"], codes)

    def encode(self, cells: DictionaryArray) -> Labels:
        """Returns the levels of cells that were counted."""
        return Labels(self.codes[self.texts.search_sorted(cells.values).to_numpy()][cells.codes], self.values)


def learn_vocabulary(counts: pl.DataFrame, spelling: Spelling, earlier: Feature | None) -> Vocabulary:
    """Adds to the spelling what the texts show (a yes/no pair, padded numerals, a real NA), and finds the levels."""
    known, texts = _known_labels(earlier), counts["value"].to_list()
    written = set(map(fold, texts))
    present = {trimmed(text) for text in texts if not spelling.is_missing_label(text)}
    truth = spelling.truth or _truth_labels(set(map(fold, present)) | set(known), present)
    spelling = replace(spelling, truth=truth, numerals=spelling.numerals + _numerals(present, known))
    # NA is North America, or "no alley". Kept as a label, it fits as it would as the missing level.
    if present and not truth and not (earlier and earlier.nullable):
        unsettled = written - set(map(fold, spelling.keep + spelling.na))
        real = [word for word in ("NA", *(["-"] if "+" in present else [])) if fold(word) in unsettled]
        spelling = replace(spelling, keep=(*spelling.keep, *real))
    return Vocabulary.of(counts, spelling, earlier)


def _known_labels(earlier: Feature | None) -> dict[str, str]:
    """Returns the labels that the live version accepts, by their folded form."""
    if not isinstance(earlier, CategoryFeature):
        return {}
    return {fold(label): label for label in (*earlier.levels, *earlier.pooled, *earlier.retired)}


def _truth_labels(folded: set[str], present: set[str]) -> tuple[str, ...]:
    """Returns the labels for false and true, if any. A column may mix true and yes; other pairs count only alone."""
    for pair in TRUTH_PAIRS:
        if folded and folded <= {*pair, *(TRUTH_PAIRS[0] if folded & set(pair) - {"0", "1"} else ())}:
            return tuple(min((each for each in present if fold(each) == word), default=word) for word in pair)
    return ()


def _numerals(present: set[str], known: dict[str, str]) -> tuple[str, ...]:
    """Returns the numerals that are not in their shortest form, and those that would be confused with them."""
    taken = set(map(plain_numeral, known))
    values = {text: value for text in present if (value := plain_numeral(text)) and value not in taken}
    unusual = {value for text, value in values.items() if text != value}
    return tuple(sorted(text for text, value in values.items() if value in unusual))


def with_classes(target: Column, segments: Sequence[Segment], recipe: Recipe, pool: Pool) -> Column:
    """Returns the target with its two labels, if it has them. A target of 0 and 1 needs none, and stays as it is."""
    found: dict[str, str] = {}
    for some in segments[:1], segments[1:]:  # The first nearly always has a third value.
        for labels in pool.map(partial(_labels, target), some if len(found) < 3 else ()):
            found = labels | found
    for usual in TRUTH_PAIRS:  # Beside a yes and a no, a third value is a bad cell, which is reported with its line.
        if set(usual) < set(found) and not plain_numeral(usual[0]):
            found = {label: found[label] for label in usual}
    if len(found) == 1 and not _is_number(target.spelling, only := next(iter(found.values()))):
        raise InputError(f"{quote(target.name)} is {quote(only)} in every row. A target needs numbers, or two labels.")
    if len(found) != 2:
        if recipe.positive is None:
            return target
        has = f"{quoted(sorted(found.values())[:3])}{', at least' * (len(found) > 2)}" if found else "no values"
        raise InputError(f"--positive is for a target with two labels, but {quote(target.name)} has {has}.")
    if recipe.positive is not None:
        if (positive := fold(target.spelling.label(recipe.positive) or "")) not in found:
            has = quoted(sorted(found.values()))
            raise InputError(f"--positive: {quote(target.name)} has {has}, but no {quote(recipe.positive)}.")
        pair = sorted(found, key=lambda label: label == positive)
    elif not (pair := next((list(each) for each in TRUTH_PAIRS if set(each) == set(found)), [])):
        many = sum(each.stop - each.start for each in segments) >= _FEWEST_BINARY_ROWS
        amounts = recipe.log_target or recipe.names_a_series
        numbers = all(_is_number(target.spelling, each) for each in found.values())
        if numbers and not (recipe.loss == "logistic" or (recipe.loss == "auto" and many and not amounts)):
            return target
        raise _which_is_positive(target.name, sorted(found.values()), numbers)
    if pair == ["0", "1"]:
        return target
    classes = tuple(found[each] for each in pair)
    return Column(target.name, spelling=Spelling(na=target.spelling.na, keep=target.spelling.keep, classes=classes))


def _labels(target: Column, segment: Segment) -> dict[str, str]:
    """Returns up to three of a segment's labels, by their folded form."""
    found: dict[str, str] = {}
    for value in segment.open().cells(target.name).values:
        if (label := target.spelling.label(value)) is not None:
            found.setdefault(fold(label), label)
        if len(found) == 3:
            break
    return found


def _is_number(spelling: Spelling, label: str) -> bool:
    try:
        return bool(plain_numeral(label)) or spelling.number(label) is not None
    except ValueError:
        return False


def _which_is_positive(target: str, labels: list[str], numbers: bool) -> InputError:
    message = (
        f"{quote(target)} has two values, {quoted(labels)}, so the model predicts the probability of one. "
        f"Name it with --positive{', or pass --loss squared to predict the number' * numbers}."
    )
    remedies = [Remedy("positive", each) for each in labels] + [Remedy("loss", "squared")] * numbers
    return InputError(message).offering(*remedies)
