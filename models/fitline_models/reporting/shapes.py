"""Describes curves, cycles and pairs by their shape, and not by their coefficients."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from fitline_models.core.arrays import Floats
from fitline_models.core.literals.dates import date_of, whole_day
from fitline_models.core.text import counted, day, listing
from fitline_models.model.families.by_name import family_of
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.numeric import Blank, Wave
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.features import NumberFeature, has_many_levels
from fitline_models.model.terms.term import Term
from fitline_models.model.version import Fit
from fitline_models.reporting.profiles import RARE_SHARE, Grid, WhatIf, quantiles, within_support
from fitline_models.reporting.wording import BRIEF_FEATURES, Row, SummaryTable, beside, isolate, number, spelt_effect

_BLOCKS, _SPARK_WIDTH = "▁▂▃▄▅▆▇█", 12
_SMALLEST_TURN = 0.15  # As a share of a curve's whole height. A smaller reversal is not described.
_FLAT_HEIGHT = 0.1  # As a share of the typical error. A curve of less height is called flat.
_SHORTEST_PLATEAU = 0.3  # As a share of a curve's width. A plateau holds at most a tenth of a rise.

_SMALLEST_DAY_EFFECT = 0.01  # Under a link, a special day with less effect is not named.
_DAYS = {"day_of_month": "day {} of each month", "month_end": "a month's {}"}


def shape_terms(fit: Fit) -> set[Term]:
    """Returns the curves and waves, and their features' other terms, whose coefficients mean nothing alone.

    Unless `--term auto` kept the plain line, all that it chose is a shape. A user who names a pair or a calendar term
    may want its coefficients.
    """
    encoder, chosen = fit.model.encoder.fixed, "auto" in fit.record.recipe.term
    kinds = (Curve, Wave, Calendar) if chosen else (Curve, Wave)
    shapes = {
        term
        for term in encoder.terms
        if any(isinstance(factor, kinds) for factor in term.factors) or (chosen and len(term.factors) > 1)
    }
    parts = {part for term in shapes for part in parts_of(encoder, term)}
    alone = (term for term in encoder.terms if len(term.factors) == 1 and not isinstance(term.factors[0], Blank))
    exposure = (len(encoder.features) - 1,) if fit.record.recipe.exposure else ()  # Its coefficient is given.
    fitted = (term for term in alone if term.features != exposure)
    return shapes | {term for term in fitted if (shapes and chosen) or encoder.part_of(term.factors[0]) in parts}


def parts_of(encoder: Encoder, term: Term) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(encoder.part_of, term.factors)))


def strongest_parts(fit: Fit) -> list[str]:
    """Returns the `Encoder.parts` that are in some term, ordered by their features' effects."""
    encoder = fit.model.encoder.fixed
    effects = {each.name: abs(each.effect or 0) for each in fit.record.features}
    used = {
        encoder.part_of(each): effects[encoder.feature_of(each).name] for each in encoder.reading_of if not each.event
    }
    return sorted((part for part in encoder.parts if part in used), key=lambda part: -used[part])


def shaped_parts(fit: Fit) -> list[str]:
    """Returns the parts that have a shape of their own, strongest first."""
    encoder = fit.model.encoder.fixed
    shaped = {parts_of(encoder, term) for term in shape_terms(fit)}
    return [part for part in strongest_parts(fit) if (part,) in shaped]


def pairs(fit: Fit, most: int | None = None) -> list[tuple[str, str]]:
    """Returns the parts that interact, strongest first. Only the strongest features' interactions are measured."""
    encoder = fit.model.encoder.fixed
    rank = {part: index for index, part in enumerate(strongest_parts(fit))}
    paired = (term for term in encoder.terms if len(term.factors) > 1)
    found = {tuple(sorted(parts_of(encoder, term), key=rank.__getitem__)): None for term in paired}
    both = sorted(((each[0], each[1]) for each in found if len(each) == 2), key=lambda pair: rank[pair[1]])
    weighed = sorted(both[: 2 * BRIEF_FEATURES], key=lambda pair: -_interaction(fit, *pair))
    return [*weighed, *both[len(weighed) :]][:most]


def usual_grid(fit: Fit, part: str, count: int) -> Grid:
    """Returns a grid of a few values that each stand for many rows."""
    grid = Grid.of_part(fit, part, most_levels=count, least_share=RARE_SHARE)
    if grid.labels:
        return grid
    if grid.cycle or not isinstance(grid.feature, NumberFeature):
        return grid.only((np.arange(count) * 2 + 1) * len(grid.values) // (2 * count))
    feature = grid.feature
    values = quantiles(fit, feature, (np.arange(count) + 0.5) / count)
    values = np.unique(values.round() if feature.low.is_integer() and feature.high.is_integer() else values)
    values = values if len(values) > 1 else np.array([feature.low, feature.high])
    return Grid(part, feature, values, values)


def _interaction(fit: Fit, *pair: str) -> float:
    """Returns the standard deviation of what the two do together, beyond what each does alone."""
    first, second = (usual_grid(fit, part, 7) for part in pair)
    sums = WhatIf.across(fit, first, second).linear.reshape(len(second.values), -1)
    return float(np.std(sums - sums.mean(axis=0) - sums.mean(axis=1, keepdims=True)))


def choices(fit: Fit) -> str | None:
    """Says what `--term auto` chose, and what that gained."""
    record, scores, encoder = fit.record, fit.record.metrics, fit.model.encoder.fixed
    if "auto" not in record.recipe.term:
        return None
    grids = [Grid.of_part(fit, part) for part in shaped_parts(fit)]
    timed = [grid for grid in grids if grid.cycle or (record.series and grid.feature.name == record.series.date)]
    bent = {encoder.part_of(each) for each in encoder.reading_of if isinstance(each, Curve) and len(each.knots) > 2}
    bent -= {grid.name for grid in timed} | set(record.series.keys if record.series else ())
    counts = {"curve": len(bent), "pair": len(pairs(fit)), "table": fit.model.encoder.random_terms}
    if members := fit.model.encoder.members:
        del counts["table"]
    chosen = [f"a {grid.cycle} cycle" if grid.cycle else "a trend" for grid in timed]
    chosen += [counted(count, noun) + " of many levels" * (noun == "table") for noun, count in counts.items() if count]
    if not (fit.model.link.is_identity or record.recipe.log_target or family_of(record.recipe)):
        chosen.append("effects that multiply")
    if not chosen:
        return "--term auto found no curve, pair or cycle that does better than straight terms."
    used = {feature for term in fit.model.encoder.terms for feature in term.features}
    used |= set(members.keys if members else ())
    idle = [isolate(each.name) for at, each in enumerate(fit.model.features) if at not in used]
    said = f"--term auto chose {listing(chosen)}" + (f", and found no use for {listing(idle, 4)}." if idle else ".")
    each_has = "level, trend and cycles" if any(grid.cycle for grid in timed) else "level and trend"
    said += f" Each of the {len(members.values):,} series has its own {each_has}." if members else ""
    said += f" {days}" if (days := special_days(fit.model)) else ""
    measure = "deviance" if scores.line and scores.line.deviance and not record.series else "RMSE"
    own, line = (getattr(each, measure.lower(), None) for each in (scores.test, scores.line))
    if not line or own is None:
        return said
    change = own / line - 1
    gain = "about the same as" if abs(change) < 0.005 else f"{abs(change):.0%} {'below' if change < 0 else 'above'}"
    shrunk = ", with the same levels shrunk" * any(map(has_many_levels, () if record.series else fit.model.features))
    return (
        f"{said} Its {'backtest' if record.series else 'held-out'} {measure}, "
        f"{number(own, 3)}, is {gain} the plain line's {number(line, 3)}{shrunk}."
    )


def shape_table(fit: Fit) -> SummaryTable | None:
    shaped, encoder = shaped_parts(fit), fit.model.encoder.fixed
    drawn = {frozenset(parts_of(encoder, term)) for term in shape_terms(fit)}
    if not drawn:
        return None
    rows = []
    for index, part in enumerate(shaped):
        grid = within_support(fit, Grid.of_part(fit, part, most_levels=None))
        heights = WhatIf.along(fit, grid)
        spark = "" if grid.feature.kind == "category" else sparkline(grid.places, heights)
        words = shape_words(grid, heights, typical_error(fit))
        if fit.record.series and grid.feature.name in fit.record.series.keys and not grid.labels:  # A store's number.
            highest, lowest = grid.values[[heights.argmax(), heights.argmin()]]
            spark, words = "", f"is highest for {highest:.0f}, lowest for {lowest:.0f}"
        cells = [isolate(grid.name), spark, number(np.ptp(heights), 3), words]
        rows.append(Row(cells, only="whole" if index >= BRIEF_FEATURES else None))
    notes = ["Each is the prediction over the usual values, with the other features at their averages."] * bool(rows)
    if together := [" with ".join(map(isolate, pair)) for pair in pairs(fit) if frozenset(pair) in drawn]:
        notes.append(f"Pairs, in which each changes what the other does: {listing(together, 6)}.")
        if not fit.record.series:
            notes.append("Features that move together, as latitude and longitude do, are best read as their pair.")
    weaker = f"There are {len(rows) - BRIEF_FEATURES:,} weaker shapes too." if len(rows) > BRIEF_FEATURES else ""
    return SummaryTable(["Feature", "Shape", "Moves it by", "In words"], rows, notes, (0, 1, 3), weaker)


def sparkline(places: Floats, heights: Floats) -> str:
    sampled = np.interp(np.linspace(places[0], places[-1], min(_SPARK_WIDTH, len(places))), places, heights)
    levels = np.nan_to_num((sampled - heights.min()) / (np.ptp(heights) or 1) * (len(_BLOCKS) - 1))
    return "".join(_BLOCKS[round(level)] for level in levels)


def spelt_place(grid: Grid, place: float) -> str:
    """Spells a place on a grid, as a person would say it."""
    if grid.labels:
        return isolate(grid.labels[round(place)])
    if grid.cycle:
        return f"{place:.0f}:00" if grid.cycle == "daily" else f"{date_of(whole_day(place)):%B}"
    if grid.feature.kind == "date":
        return day(place)
    spelt = beside(place, float(np.ptp(grid.places)) / 2, 3)
    return spelt.replace(",", "") if np.abs(grid.places).max() < 10_000 else spelt  # It may be a year.


def typical_error(fit: Fit) -> float | None:
    """Returns the typical error. A family's is mostly chance, so the spread of its predictions may stand in."""
    error, tenths = fit.record.metrics.train.mae, fit.record.metrics.tenths
    return min(error, float(np.std([each.predicted for each in tenths]))) if error and tenths else error


def shape_words(grid: Grid, heights: Floats, error: float | None = None) -> str:
    """Describes a profile, as in "rises until about 28, then levels off". It is flat if small beside `error`."""
    places, spell = grid.places, partial(spelt_place, grid)
    if not np.ptp(heights) > max(_FLAT_HEIGHT * (error or 0), 1e-9 * np.abs(heights).max()):
        return "is all but flat"
    if isinstance(grid.feature, NumberFeature) and grid.feature.binary:
        return f"is {'higher' if heights[-1] > heights[0] else 'lower'} at 1 than at 0"
    turns = _turns(heights)
    if grid.cycle or grid.labels or len(turns) > 4:
        at = {"yearly": "in", "weekly": "on", "daily": "at", None: "for" if grid.labels else "near"}[grid.cycle]
        extremes = f"highest {at} {spell(places[heights.argmax()])}, lowest {at} {spell(places[heights.argmin()])}"
        return f"is {extremes}" if grid.cycle or grid.labels else f"goes up and down; {extremes}"
    stretches = list(_stretches(places, heights, turns))
    if len(stretches) == 1:
        return f"{stretches[0][0]} {_convexity(places, heights)}"
    *earlier, (last, _) = stretches
    return ", ".join(f"{verb} until about {spell(end)}" for verb, end in earlier) + f", then {last}"


def _turns(heights: Floats) -> list[int]:
    """Returns the places of both ends, and each peak or trough from which the curve then moves far."""
    least, turns = _SMALLEST_TURN * np.ptp(heights), [0]
    far = int(np.argmax(np.maximum.accumulate(heights) - np.minimum.accumulate(heights) > least))
    sign, best = np.sign(heights[far] - heights[far - 1]), far
    for index in range(far, len(heights)):
        if sign * (heights[index] - heights[best]) > 0:
            best = index
        elif sign * (heights[best] - heights[index]) > least:
            turns.append(best)
            sign, best = -sign, index
    return [*turns, len(heights) - 1]


def _stretches(places: Floats, heights: Floats, turns: list[int]) -> Iterator[tuple[str, float]]:
    """Yields what the curve does in each stretch, and where that ends."""
    for start, end in pairwise(turns):
        x, change = places[start : end + 1], heights[start : end + 1] - heights[start]
        done = change / change[np.abs(change).argmax()]
        begins, ends = x[np.argmax(done > 0.05) - 1], x[np.argmax(done >= 0.9)]
        slow_start, slow_end = (length > _SHORTEST_PLATEAU * np.ptp(places) for length in (begins - x[0], x[-1] - ends))
        if slow_start:
            yield "is level", begins
        yield "rises" if change[np.abs(change).argmax()] > 0 else "falls", ends if slow_end else x[-1]
        if slow_end:
            yield "levels off", x[-1]


def _convexity(places: Floats, heights: Floats) -> str:
    halfway = (np.interp(places[0] / 2 + places[-1] / 2, places, heights) - heights[0]) / (heights[-1] - heights[0])
    return "ever more slowly" if halfway > 0.65 else "ever faster" if halfway < 0.35 else "throughout"


def special_days(model: Model) -> str | None:
    """Names the holidays and the other days that move a typical series, the strongest first, with their effects."""
    encoder, effects = model.encoder.fixed, dict[str, float]()
    for term, columns in encoder.columns.items():
        factor, values = term.factors[0], model.coefficients[columns]
        if isinstance(factor, Holiday):
            at = np.abs(values).argmax()
            effects[factor.labels[factor.columns[at]]] = float(values[at])
        elif isinstance(factor, Season) and factor.event:
            names = (_DAYS.get(factor.unit, "{}").format(factor.labels[slot]) for slot in factor.columns)
            effects |= zip(names, values.tolist(), strict=True)
    least = 0.0 if model.link.is_identity else _SMALLEST_DAY_EFFECT
    shown = (name for name, effect in effects.items() if not 0 < abs(effect) < least)
    strongest = sorted(shown, key=lambda name: -abs(effects[name]))
    spelt = [
        f"{name} ({spelt_effect(model.link, effects[name]) if effects[name] else 'some series'})" for name in strongest
    ]
    return f"Special days: {listing(spelt, 12)}." if spelt else None
