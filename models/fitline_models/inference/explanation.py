"""Explains a prediction as a base plus one contribution for each feature, or for each part of a date."""

from collections.abc import Sequence

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.families.link import Link
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.factors.factor import Factor

_ENTRIES_AT_ONCE = 1 << 16


class Explainer:
    """Computes Shapley values against the average row, so two factors split what they do together.

    A series' own trend or cycle counts in full as that part, and its level at the average date as its first key's.
    """

    def __init__(self, model: Model) -> None:
        self._model, encoder, entries = model, model.encoder, model.linear.entries
        place = {name: at for at, name in enumerate(encoder.parts)}
        scaled = encoder.scaled(encoder.means[None])
        usual = np.append(scaled, [each.average for each in encoder.categories])
        factor: Factor
        for factor, at in encoder.reading_of.items():
            usual[at] = factor.usual(encoder.feature_of(factor))
        scaled, codes = usual[None, : scaled.shape[1]], list(usual[scaled.shape[1] :, None].astype(int))
        self._usual_numbers, self._usual = scaled[0, encoder.straight], entries.readings(scaled, codes)
        self._usual_sum = model.linear(scaled, codes)
        self._of_series = np.array([term.factors[0] == encoder.members for term in entries.owners])
        self._straight_parts = [place[encoder.part_of(term.factors[0])] for term in encoder.terms if term.is_straight]
        self._parts = [[place[encoder.part_of(term.factors[side])] for term in entries.owners] for side in (0, -1)]
        self.base = float(model.link.prediction(self._usual_sum)[0])  # The prediction for an average row.

    def contributions(self, scaled: Floats, codes: Sequence[Ints]) -> Floats:
        """Returns the [rows, `Encoder.parts`] contributions, which lead from the base to each row's prediction."""
        model, straight = self._model, self._model.encoder.straight
        parts = np.zeros((len(scaled), len(model.encoder.parts)))
        parts[:, self._straight_parts] = (scaled[:, straight] - self._usual_numbers) * model.linear.slopes[straight]
        if count := len(model.linear.entries.owners):
            step = 1 + _ENTRIES_AT_ONCE // count
            for start in range(0, len(parts), step):
                some = slice(start, start + step)
                self._add_entries(parts[some], scaled[some], [each[some] for each in codes])
        if model.link != Link():
            parts *= self._stretch(parts.sum(axis=1, keepdims=True))
        return parts

    def _add_entries(self, parts: Floats, scaled: Floats, codes: Sequence[Ints]) -> None:
        """Splits the change in each table term between its two factors."""
        readings, first = self._model.linear.entries.readings(scaled, codes), np.array([[True], [False]])
        usual, first_alone = self._values(self._usual), self._values(np.where(first, readings, self._usual))
        both = self._values(readings) - usual
        shapley = (both + (first_alone - self._values(np.where(first, self._usual, readings)))) / 2
        leading = np.where(self._of_series, first_alone - usual, shapley)
        np.add.at(parts.T, self._parts[0], leading.T)
        np.add.at(parts.T, self._parts[1], (both - leading).T)

    def _values(self, readings: Floats) -> Floats:
        places, weights = self._model.linear.entries.locate(readings)
        return weights * self._model.linear.tables.take(places, mode="clip")

    def _stretch(self, total: Floats) -> Floats:
        """Returns the prediction's change over the linear predictor's. It scales all the parts alike."""
        link = self._model.link
        change = link.prediction(self._usual_sum + total) - self.base
        # Near the base, that difference has lost its digits, and the slope halfway there stands in.
        near = total == 0 if link.is_identity else np.abs(total) < 1e-6
        return np.divide(change, total, out=link.slope(self._usual_sum + total / 2) * link.mean_factor, where=~near)
