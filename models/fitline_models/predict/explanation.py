"""A prediction as a base plus one contribution for each feature."""

from collections.abc import Sequence

import numpy as np

from fitline_models.arrays import Floats, Ints
from fitline_models.model import Model


def explain(model: Model, scaled: Floats, codes: Sequence[Ints]) -> tuple[float, Floats]:
    """The prediction for an average row, and [rows, features] contributions that lead from it to each row's.

    These are Shapley values against the average row: two features split what they do together.
    """
    encoder = model.encoder
    usual = np.broadcast_to(encoder.scaled(encoder.means), scaled.shape)
    usual_codes = [np.full(len(scaled), each.average) for each in encoder.categories]
    place = {feature.name: index for index, feature in enumerate(encoder.features)}
    parts = np.zeros((len(scaled), len(place)))
    parts[:, [place[each.name] for each in encoder.numbers]] = (scaled - usual) * model.linear.slopes

    for group, table in model.linear.tables:
        neither = model.linear.share(group, table, usual, usual_codes)
        both = model.linear.share(group, table, scaled, codes) - neither
        first, *second = encoder.features_of(group)
        if not second:
            parts[:, place[first.name]] += both
            continue
        # A pair's share is a product of two factors, so each one's Shapley value needs each alone.
        numbers = [(scaled[:, index], usual[:, index]) for index in group.numbers]
        categories = [(codes[index], usual_codes[index]) for index in group.categories]
        lead = _pair(table, numbers, categories, moved=0) - _pair(table, numbers, categories, moved=1)
        parts[:, place[first.name]] += (both + lead) / 2
        parts[:, place[second[0].name]] += (both - lead) / 2

    average_row = (encoder.scaled(encoder.means[None]), [np.array([each.average]) for each in encoder.categories])
    base = float(model.in_target_units(model.linear(*average_row))[0])
    if model.log_target:
        # The parts multiply. Scale them alike, so that they add up to base · (e^total - 1).
        total = parts.sum(axis=1, keepdims=True)
        parts *= base * np.divide(np.expm1(total), total, out=np.ones_like(total), where=total != 0)
    return base, parts


def _pair(
    table: Floats, numbers: list[tuple[Floats, Floats]], categories: list[tuple[Ints, Ints]], moved: int
) -> Floats:
    """A pair's share with one feature at the row's value and the other at its average."""
    share: Floats = table[tuple(pair[at != moved] for at, pair in enumerate(categories, len(numbers)))]
    for at, values in enumerate(numbers):
        share = share * values[at != moved]
    return share
