"""Makes what a version keeps of its rows: a few points to draw, and the shares that drift is measured from."""

import numpy as np

from fitline_models.core.arrays import Floats, Ints
from fitline_models.model.holdout import draws
from fitline_models.model.linear_model import Model
from fitline_models.model.stability import level_groups, swings
from fitline_models.model.version import Histogram, Points, Reference
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.subset import join

MAX_POINTS = 1_000
MAX_PLOTTED_FEATURES = 2
_BINS = 10
_MARKED_ANYWAY = 20  # The worst outliers are drawn even if the sample missed them.


def points(model: Model, sample: Block, outliers: Block) -> Points:
    rows = join([outliers, sample])
    order = draws(rows.positions.astype(np.uint64), 0, "points")
    order[len(outliers.rows) :][np.isin(sample.positions, outliers.positions[:_MARKED_ANYWAY])] = np.inf
    order[_MARKED_ANYWAY : len(outliers.rows)] = np.inf
    order[: min(_MARKED_ANYWAY, len(outliers.rows))] = -1.0
    rows = rows.take(np.argsort(order, kind="stable")[: min(MAX_POINTS, int(np.isfinite(order).sum()))])

    values: dict[str, tuple[float | str | None, ...]] = {}
    if len(model.features) <= MAX_PLOTTED_FEATURES:
        for number, column in zip(model.encoder.numbers, rows.rows.numbers.T, strict=True):
            values[number.name] = tuple(None if np.isnan(value) else value for value in column.tolist())
        for category, labels in zip(model.encoder.categories, rows.rows.labels, strict=True):
            values[category.name] = tuple(labels.values[code] for code in labels.codes)
    return Points(
        tuple(rows.target.tolist()),
        tuple(model.predict(rows.rows).tolist()),
        tuple(np.isin(rows.positions, outliers.positions).tolist()),
        {feature.name: values[feature.name] for feature in model.features if feature.name in values},
    )


def reference(model: Model, sample: Block) -> Reference:
    encoder, numbers, predictions = model.encoder, sample.rows.numbers.T, model.predict(sample.rows)
    histograms, codes, predicted = list(map(_histogram, numbers)), encoder.codes(sample.rows), _histogram(predictions)
    sizes = [feature.average + 1 for feature in encoder.categories]
    for at, groups in enumerate(map(level_groups, encoder.categories)):
        if groups is not None:
            codes[at], sizes[at] = groups[codes[at]], groups[-1] + 1
    bins = [*map(Histogram.bins, histograms, numbers), *codes, predicted.bins(predictions)]
    # Time runs down the file, or along its first date.
    dates = [values for feature, values in zip(encoder.numbers, numbers, strict=True) if feature.kind == "date"]
    orders = [np.argsort(each, kind="stable") for each in (sample.positions, *dates[:1])]
    return Reference(
        len(sample.rows),
        tuple(histograms),
        tuple(map(_shares, codes, sizes)),
        predicted,
        tuple(max(swings(column[order]) for order in orders) for column in bins),
    )


def _histogram(values: Floats) -> Histogram:
    """Returns bins of about equal shares. Edges fall between values, so that ties and rounding never straddle one."""
    present = np.sort(values[np.isfinite(values)])
    distinct = np.unique(present)
    deciles = present[np.arange(1, _BINS) * len(present) // _BINS] if len(present) else present
    after = np.searchsorted(distinct, deciles)
    # A value that fills several tenths gets a bin to itself.
    after = np.unique(np.concatenate([after, after[1:][after[1:] == after[:-1]] + 1]))
    after = after[(after > 0) & (after < len(distinct))]
    edges = tuple((distinct[after - 1] / 2 + distinct[after] / 2).tolist())
    return Histogram(edges, _shares(Histogram(edges, ()).bins(values), len(edges) + 2))


def _shares(bins: Ints, count: int) -> tuple[float, ...]:
    return tuple((np.bincount(bins, minlength=count) / len(bins)).tolist())
