"""Finds whether the target has just two labels, and which of them counts as 1."""

from collections.abc import Sequence
from functools import partial

from fitline_models.core.errors import InputError, Remedy
from fitline_models.core.literals.labels import TRUTH_PAIRS, plain_numeral
from fitline_models.core.literals.spelling import Spelling
from fitline_models.core.text import fold, quote, quoted
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import Column
from fitline_trainer.design.parallel import Pool
from fitline_trainer.ingest.segments import Segment

_FEWEST_ROWS = 20  # In a smaller table, any numbers may happen to be two.


def with_classes(target: Column, segments: Sequence[Segment], recipe: Recipe, pool: Pool) -> Column:
    """Returns the target with its two labels, if it has them. One of 0 and 1 needs none, and stays as it is."""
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
        many = sum(each.stop - each.start for each in segments) >= _FEWEST_ROWS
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
