"""Exports the table of effects as one frame, from which a spreadsheet can reproduce a prediction."""

import numpy as np
import polars as pl

from fitline_models.model.version import Fit
from fitline_models.reporting.effects import decomposed, tables

_SIDES = [(f"feature{suffix}", f"rule{suffix}", f"value{suffix}") for suffix in ("", "_2")]
_SCHEMA = {name: pl.String for side in _SIDES for name in side} | {"effect": pl.Float64, "rows": pl.Float64}


def effects_frame(fit: Fit) -> pl.DataFrame:
    """Returns the base, any limits on the prediction, and a row for each level, knot, slope and cell of a pair."""
    link, target = fit.model.link, fit.record.target.name
    base = {"value": link.function, "effect": decomposed(fit.model)[0], "rows": float(fit.record.rows.used)}
    limits = {"floor": link.floor, "ceiling": link.ceiling}
    heads = {"base": base} | {rule: {"value": repr(each)} for rule, each in limits.items() if each is not None}
    frames = [pl.from_dicts([{"feature": target, "rule": rule} | row for rule, row in heads.items()], _SCHEMA)]
    for _, axes, table, rows in tables(fit):
        # A pair leaves out the levels at which it does nothing, but no knot of a level that it lists.
        knots = tuple(side for side, axis in enumerate(axes) if axis.rule == "knot")
        slots = np.nonzero(np.broadcast_to(table.any(axis=knots, keepdims=True) | (len(axes) == 1), table.shape))
        frame = pl.DataFrame({"effect": table[slots], "rows": rows[slots]})
        for (name, rule, label), axis, chosen in zip(_SIDES, axes, slots, strict=False):
            values = pl.Series(label, axis.values, pl.String).gather(chosen)
            frame = frame.with_columns(values, pl.lit(axis.name).alias(name), pl.lit(axis.rule).alias(rule))
        frames.append(frame.drop_nulls())
    # A multiple of a logarithm is a power of the feature, and no factor.
    factor = pl.when(pl.col("rule") != "per log").then(pl.col("effect").exp()).alias("factor")
    return pl.concat(frames, how="diagonal").select(
        pl.exclude("rows"), *[factor] * (not link.is_identity), pl.col("rows").fill_nan(None).cast(pl.Int64)
    )
