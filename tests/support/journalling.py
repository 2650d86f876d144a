"""What the tests of the journal, of accuracy and of candidates share."""

from functools import cache

import numpy as np

from fitline_models.core.rows import Rows
from fitline_models.inference.answers import Prediction
from fitline_models.monitoring.entries import Predicted, microseconds, predicted_entries
from fitline_models.monitoring.segments import ModelPaths, Segments
from fitline_service.serving.service import service_of
from tests.support.building import fit_of


@cache
def line_fit(slope=2.0, noise=1.0, id="ref"):
    """About y = slope · x, for x from 0 to 100."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 100, 1000)
    return fit_of({"x": x, "y": slope * x + random.normal(0, noise, len(x))}, "y", id=(id,) if id else ())


def stop(app):
    """As a worker does before it exits."""
    service_of(app).stop()


def entries_of(version, ids, predictions, at=None, shadow=False):
    rows = Rows(np.zeros((len(ids), 1)), sent_ids=list(ids))
    answer = Prediction(version, np.asarray(predictions, float), [], [])
    return list(predicted_entries(version, [((at or microseconds()) / 1e6, rows, answer)], shadow))


def journal_of(store, name="line"):
    """Every entry in the store."""
    segments = Segments(ModelPaths(store, name, store.state(name).identity), "journal")
    return list(segments.read(segments.sizes()))


def journalled(store, name="line"):
    """The id, version and prediction of every row."""
    predicted = (entry for entry in journal_of(store, name) if isinstance(entry, Predicted))
    return [
        (id, each.by.version, value) for each in predicted for id, value in zip(each.ids, each.predictions, strict=True)
    ]
