"""Converts a model to tables of effects: a base, one for each feature, and one for each pair.

Terms over the same features are added up on all their knots, and each pair gives up what either feature does alone (an
anchored ANOVA decomposition). So an effect is 0 at a number's mean, and at a category's reference level or average.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from math import log, prod

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted, day
from fitline_models.model.linear_model import Model
from fitline_models.model.record import LevelSpread
from fitline_models.model.terms.encoder import Encoder
from fitline_models.model.terms.factors.calendar import Calendar
from fitline_models.model.terms.factors.curve import Curve
from fitline_models.model.terms.factors.factor import Factor
from fitline_models.model.terms.factors.levels import Integers, Levels
from fitline_models.model.terms.factors.members import SeriesKeys
from fitline_models.model.terms.factors.numeric import Blank, Log, Power
from fitline_models.model.terms.factors.recurring import Holiday, Season
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.terms.term import AnyFactor, Term
from fitline_models.model.version import Fit
from fitline_models.reporting.shapes import shape_terms
from fitline_models.reporting.wording import Row, SummaryTable, isolate, number, spelt_effect

_MOST_LISTED_CELLS = 60  # The summary gives only the range of a longer table.


@dataclass(frozen=True)
class EffectAxis:
    """Describes one side of a table of effects."""

    name: str
    rule: str  # How a row's value picks or scales an effect.
    values: Sequence[str | None]  # By slot. None for a slot that is not listed.
    unit: float = 1.0  # Converts an effect to the data's own units.


def decomposed(model: Model) -> tuple[float, dict[Term, Floats]]:
    """Returns the base on the linear predictor's scale, and tables by slot that add up to the model with it."""
    encoder, base = model.encoder, model.intercept + log(model.link.mean_factor)
    parts: dict[tuple[AnyFactor, ...], list[tuple[Sequence[AnyFactor], Floats]]] = defaultdict(list)

    def add(factors: Sequence[AnyFactor], table: Floats) -> None:
        if factors[0].feature > factors[-1].feature:
            factors, table = factors[::-1], table.T
        parts[tuple(map(_kind, factors))].append((factors, table))

    for term in encoder.terms:
        table = encoder.table(term, model.coefficients)
        if term not in encoder.random:  # Random effects are centred already, and their pairs are sparse.
            anchors = [_anchor(encoder, *each) for each in zip(term.factors, table.shape, strict=True)]
            centre = anchors[0] @ table @ anchors[1] if anchors[1:] else anchors[0] @ table
            base += float(centre)
            if anchors[1:]:
                first, second = table @ anchors[1] - centre, anchors[0] @ table - centre
                table = table - first[:, None] - second
                for factor, alone, other in zip(term.factors, (first, second), anchors[::-1], strict=True):
                    if other.any():
                        add([factor], alone)
            table = table - centre
        add(term.factors, table)
    ordered = sorted(parts, key=lambda kinds: (len(kinds), [each.feature for each in kinds]))
    return base, dict(_added_up(kinds, parts[kinds]) for kinds in ordered)


def _kind(factor: AnyFactor) -> AnyFactor:
    """Returns a key that is the same for all the factors whose tables can be added up."""
    if isinstance(factor, Curve):
        return Curve(factor.feature, (), "hats")
    if isinstance(factor, Calendar):
        return replace(factor, reference=None)
    return Levels(factor.feature) if isinstance(factor, Levels) else factor


def _anchor(encoder: Encoder, factor: Factor, slots: int) -> Floats:
    """Returns the weights of the slots at which the factor's effect is to be 0. One that multiplies has none."""
    feature = encoder.feature_of(factor)
    if factor.use == "multiply":
        return np.zeros(1)
    place, reference = factor.usual(feature), encoder.fixed.reference_levels.get(feature.name)
    if isinstance(feature, CategoryFeature) and reference in feature.code_names:
        place = feature.code_names.index(reference)
    return np.asarray(np.maximum(1 - np.abs(np.arange(slots) - place), 0.0))


def _added_up(kinds: Sequence[AnyFactor], parts: list[tuple[Sequence[AnyFactor], Floats]]) -> tuple[Term, Floats]:
    merged, tables = list(kinds), [table for _, table in parts]
    for side, kind in enumerate(kinds):
        if isinstance(kind, Curve):
            own = [factors[side].knots for factors, _ in parts]  # type: ignore[union-attr]
            knots = tuple(sorted(set().union(*own)))
            merged[side] = replace(kind, knots=knots)
            for at, each in enumerate(own):
                hats = np.array([np.interp(knots, each, unit) for unit in np.eye(len(each))])
                tables[at] = (tables[at].swapaxes(side, -1) @ hats).swapaxes(side, -1)
    return Term(tuple(merged)), np.sum(tables, axis=0)


def counted_terms(model: Model) -> Encoder:
    """Returns an encoder of the tables whose rows training must count. A category's are counted already."""
    terms = () if all(term.is_plain for term in model.encoder.terms) else decomposed(model)[1]
    return Encoder(model.features, tuple(term for term in terms if term.has_table and not term.is_plain))


def count_rows(encoder: Encoder, rows: Rows) -> tuple[Ints, ...]:
    """Returns how many rows fall in each cell of each term's table. A number falls at its nearest knot."""
    readings, counts = [*encoder.scaled(rows.numbers).T, *encoder.codes(rows)], []
    zeros = np.zeros(encoder.size)
    for term in encoder.terms:
        shape = encoder.table(term, zeros).shape
        slots = [
            np.rint(readings[encoder.reading_of[each]] * (each.use != "multiply")).astype(int) for each in term.factors
        ]
        counts.append(np.bincount(np.ravel_multi_index(slots, shape), minlength=prod(shape)).astype(np.int32))
    return tuple(counts)


def axis_of(encoder: Encoder, factor: Factor) -> EffectAxis:
    feature = encoder.feature_of(factor)
    name = feature.name
    if isinstance(factor, SeriesKeys):
        keys = [encoder.features[at] for at in factor.keys]
        series = (", ".join(map(_spelt, keys, each)) for each in factor.values.tolist())
        return EffectAxis(", ".join(each.name for each in keys), "level", [*series, None])
    if isinstance(feature, CategoryFeature):
        apart = feature.accepts_unseen and not feature.pooled  # Or else a new label is one of "(other)".
        return EffectAxis(name, "level", [*feature.code_names, "(unseen)" if apart else None])
    match factor:
        case Curve():
            return EffectAxis(name, "knot", [_spelt(feature, each) for each in factor.knots])
        case Calendar() | Season():
            return EffectAxis(f"{factor.unit}({name})", "level", [*(each or None for each in factor.labels), None])
        case Holiday():
            return EffectAxis(f"holiday({name})", "level", [each or None for each in factor.labels])
        case Integers():
            whole = (_spelt(feature, each) for each in range(factor.low, factor.high + 1))
            return EffectAxis(name, "whole number", [None, *whole, None])
        case Power():
            rule = "per unit" if factor.exponent == 1 else f"per unit^{factor.exponent}"
            return EffectAxis(
                name, rule, [_spelt(feature, feature.centre * factor.centred)], feature.scale**-factor.exponent
            )
        case Log():
            return EffectAxis(name, "per log", [_spelt(feature, feature.centre * factor.centred or 1.0)])
        case Blank():
            return EffectAxis(name, "level", ["(missing)"])
    return EffectAxis(factor.names(feature)[0], "per unit", ["0"])


def _spelt(feature: Feature, value: float) -> str:
    if isinstance(feature, CategoryFeature):
        return feature.code_names[int(value)]
    if feature.kind != "date":
        return f"{value:.15g}"
    return (datetime(1970, 1, 1) + timedelta(days=value)).isoformat(" ").removesuffix(" 00:00:00")


def tables(fit: Fit) -> Iterator[tuple[Term, list[EffectAxis], Floats, Floats]]:
    """Yields each table's axes, its effects in the data's own units, and its rows, which are NaN if not recorded."""
    encoder, used = fit.model.encoder, fit.record.rows.used
    for term, table in decomposed(fit.model)[1].items():
        axes, rows = [axis_of(encoder, each) for each in term.factors], np.full(table.shape, np.nan)
        if term in fit.cell_rows:
            rows = fit.cell_rows[term].reshape(table.shape).astype(float)
        elif term.is_plain and isinstance(feature := encoder.features_of(term)[0], CategoryFeature) and feature.rows:
            rows = np.array([*feature.rows, 0], float)
        elif not term.has_table and not any(isinstance(each, Blank) for each in term.factors):
            rows[...] = used
        # Anchoring leaves rounding errors where an effect is 0.
        table = np.where(np.abs(table) > 1e-13 * np.abs(table).max(), table, 0.0)
        yield term, axes, table * prod(each.unit for each in axes), rows


def _short(axis: EffectAxis, slot: int) -> str | None:
    """Returns a slot's value, with a long decimal rounded for reading."""
    value = axis.values[slot]
    is_long = value and axis.rule != "level" and re.fullmatch(r"-?\d+\.\d{7,}", value)
    return number(float(value), 7) if value and is_long else value


def effect_table(fit: Fit) -> SummaryTable | None:
    """Returns the effects of the features that have a shape, whose coefficients mean nothing one by one."""
    shaped = {at for term in shape_terms(fit) for at in term.features}
    is_identity, rows = fit.model.link.is_identity, list[Row]()

    def spelt(effect: float) -> str:
        return number(effect, 4) if is_identity else f"×{number(np.exp(effect), 4)}"

    for term, axes, table, counts in tables(fit) if shaped else ():
        name = " with ".join(isolate(each.name) for each in axes)
        if not shaped.issuperset(term.features):
            continue
        if term.factors[0].event and not axes[1:]:  # Most days are not special.
            days = zip(axes[0].values, table, strict=True)
            rows += (Row([f"{name}={value}", spelt(effect), ""]) for value, effect in days if value and effect)
        elif axes[1:] or table.size > _MOST_LISTED_CELLS:
            rows.append(Row([f"{name}, {table.size:,} cells", f"{spelt(table.min())} to {spelt(table.max())}", ""]))
        elif not term.has_table:
            rows.append(Row([f"{name}, {axes[0].rule} from {_short(axes[0], 0)}", spelt(table.item()), ""]))
        else:
            rows.append(Row([name, "", ""]))
            for slot, (effect, count) in enumerate(zip(table, counts, strict=True)):
                if (value := _short(axes[0], slot)) is not None:
                    rows.append(Row([isolate(value), spelt(effect), f"{count:,.0f}" if count >= 0 else ""], inner=True))
    base = fit.model.link.inverse(np.array(decomposed(fit.model)[0])).item()
    odds = " the odds of" * (fit.model.link.function == "logit")
    unit = f" a unit of {isolate(exposure)}" if (exposure := fit.record.recipe.exposure) else ""
    note = (
        f"The effects {'add to' if is_identity else 'multiply'}{odds} a base of {number(base, 6)}{unit}. Between knots "
        "a curve is straight, and beyond them flat. fitline export --format csv writes every effect, the pairs' too."
    )
    return SummaryTable(["Feature", "Effect" if is_identity else "Factor", "Rows"], rows, [note]) if rows else None


def level_spread(model: Model, term: Term) -> tuple[LevelSpread, int, int]:
    """Returns the spread of a random term's effects, and the places of the lowest and the highest among them."""
    assert model.posterior
    encoder, span = model.encoder, model.encoder.columns[term]
    effects = model.coefficients[span]
    rows = model.posterior.information[span.start - encoder.fixed.size : span.stop - encoder.fixed.size]
    if len(term.factors) == 1 and isinstance(feature := encoder.features_of(term)[0], CategoryFeature):
        rows = np.array(feature.rows)
    low, high = int(effects.argmin()), int(effects.argmax())
    deviation = float(np.sqrt(np.cov(effects, aweights=rows, bias=True))) if rows.any() else 0.0
    ends = float(effects[low]), round(rows[low]), float(effects[high]), round(rows[high])
    return LevelSpread(int(np.count_nonzero(rows)), deviation, *ends), low, high


def level_table(model: Model, named: bool) -> SummaryTable | None:
    """Returns a row for each random term. Labels may be people, so they appear only if `named`."""
    rows, spelt = [], partial(spelt_effect, model.link)
    for term in model.encoder.random if model.posterior else ():
        spread, low, high = level_spread(model, term)
        extremes = ["", ""]
        if len(term.factors) == 1:
            ends = (low, spread.lowest, spread.lowest_rows), (high, spread.highest, spread.highest_rows)
            extremes = [
                f"{spelt(effect)}{_label(model, term, at) if named else ''} ({counted(count, 'row')})"
                for at, effect, count in ends
            ]
        name = " with ".join(isolate(each.name) for each in model.encoder.features_of(term))
        rows.append(Row([name, f"{spread.levels:,}", spelt(spread.deviation).replace("+", "±"), *extremes]))
    note = "A level with few rows is pulled towards the average, and a new one is predicted as the average."
    headers = ["Many levels", "Levels", "Spread", "Lowest", "Highest"]
    return SummaryTable(headers, rows, [note], (0, 3, 4)) if rows else None


def _label(model: Model, term: Term, at: int) -> str:
    factor, feature = term.factors[0], model.encoder.features_of(term)[0]
    if isinstance(feature, CategoryFeature):
        return f" for {isolate(feature.code_names[at])}"
    assert isinstance(factor, Integers)
    return f" on {day(factor.low + at)}" if feature.kind == "date" else f" for {factor.low + at}"
