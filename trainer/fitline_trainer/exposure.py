"""Carries out `--exposure`: fits the target as a rate, weighted by the exposure, and multiplies predictions back.

Ingest reads the exposure as the last feature. In the stored model it is that again, with the term 1·log(exposure), so
readers, exports and monitoring need not know of it.
"""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from fitline_models.core.rows import Rows
from fitline_models.model.linear_model import Model
from fitline_models.model.terms.factors.numeric import Log
from fitline_models.model.terms.features import NumberFeature
from fitline_models.model.terms.term import Term
from fitline_models.model.version import Fit
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.profile import profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.diagnostics import effects, sampling
from fitline_trainer.ingest.parts import DerivedPart
from fitline_trainer.validation.splitters import SAMPLE_ROWS, with_seen_rows


def as_rates(dataset: Dataset) -> Dataset:
    """Returns the dataset without its exposure column: the target is divided by it, and the weights multiplied."""
    parts = tuple(DerivedPart(part, _rates) for part in dataset.parts)
    return replace(dataset, features=dataset.features[:-1], parts=parts, keyed_by_features=True)


def _rates(block: Block) -> Block:
    numbers, exposure = block.rows.numbers[:, :-1], block.rows.numbers[:, -1]
    rows = Rows(numbers, block.rows.labels, block.target / exposure)
    return replace(block, rows=rows, weights=exposure * block.row_weights)


def with_exposure(rates: Fit, dataset: Dataset, rows: Subset) -> Fit:
    """Turns a fit to `as_rates(dataset)` into one that predicts the dataset's own target."""
    exposure, sample = profile(rows, dataset.features, dataset.target).features[-1], rows.sample(SAMPLE_ROWS)
    assert isinstance(exposure, NumberFeature)
    model, record, evaluation, support = _exposed(rates.model, exposure), rates.record, rates.evaluation, rates.support
    if evaluation:
        holdout = with_seen_rows(evaluation.holdout, dataset, rows)
        evaluation = replace(evaluation, model=_exposed(evaluation.model, exposure), holdout=holdout)
    summary = effects.summary(exposure, None, None)
    coefficients = {name: record.coefficients.get(name, 1.0) for name in model.encoder.term_names}
    return replace(
        rates,
        record=replace(record, features=(*record.features, summary), coefficients=coefficients),
        model=model,
        evaluation=evaluation,
        reference=sampling.reference(model, sample),
        points=rates.points and sampling.points(model, sample, sample.take(slice(0))),
        support=support and replace(support, mean_weight=support.mean_weight / exposure.mean),
    )


def _exposed(model: Model, exposure: NumberFeature) -> Model:
    """Adds the term after the last that has no table. A limit on the rate is none on the product, so it is dropped."""
    encoder, term = model.encoder, Term.of(Log(len(model.features), centred=False))
    at = len(list(takewhile(lambda each: not each.has_table, encoder.fixed.terms)))
    terms = (*encoder.terms[:at], term, *encoder.terms[at:])
    return replace(
        model,
        encoder=replace(encoder, features=(*encoder.features, exposure), terms=terms),
        coefficients=np.insert(model.coefficients, at, 1.0),
        link=replace(model.link, floor=None, ceiling=None),
    )
