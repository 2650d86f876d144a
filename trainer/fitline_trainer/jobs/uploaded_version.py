"""Checks a version that a client uploaded, before it is stored and served."""

from dataclasses import asdict

import numpy as np

from fitline_models.core.errors import InputError, UnreadableError
from fitline_models.core.rows import Labels, Rows
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.version import Version
from fitline_models.registry.store.codec import DamagedError, conforms, decode
from fitline_models.registry.store.snapshot import Snapshot


def checked_upload(content: bytes) -> Snapshot:
    """Returns the snapshot if every field has its type, the recipe is valid, and it predicts."""
    try:
        snapshot = decode(Snapshot, content, "The uploaded version")
        if not conforms(snapshot, Snapshot) or snapshot.columns is None:
            raise ValueError("it is incomplete, or a field has the wrong type")
        snapshot.record()
        _exercise(snapshot.version)
    except (DamagedError, ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableError(f"The upload is not a usable version: {str(error).partition('. ')[0]}.") from error
    return snapshot


def _exercise(version: Version) -> None:
    """Predicts a row of means for each label, which uses every coefficient."""
    fit, encoder = version.fit, version.fit.model.encoder
    load_recipe({name: each for name, each in asdict(fit.record.recipe).items() if each not in (None, (), False)})
    if (len(fit.reference.numbers), len(fit.reference.categories)) != (len(encoder.numbers), len(encoder.categories)):
        raise InputError("its drift reference is for other features")
    count = max((len(each.levels) for each in encoder.categories), default=1)
    numbers = np.tile([each.mean for each in encoder.numbers], (count, 1))
    labels = (each.levels or (None,) for each in encoder.categories)
    rows = Rows(numbers, tuple(Labels(np.arange(count) % len(each), each) for each in labels))
    asked = PredictOptions(explain=True, unknown="average", missing="average", on_error="skip")
    Predictor(version).predict(rows, asked)
    if not np.isfinite([fit.model.intercept, *fit.model.coefficients]).all():
        raise InputError("a coefficient is not finite")
