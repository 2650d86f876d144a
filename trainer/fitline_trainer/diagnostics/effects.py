"""Measures each feature's correlation with the target, and the size of its effect in the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fitline_models.core.metrics import finite
from fitline_models.inference.explanation import Explainer
from fitline_models.model.families.link import Link
from fitline_models.model.linear_model import Model
from fitline_models.model.record import FeatureSummary
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.reporting.effects import level_spread
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.batch import FIRST_TERM, TARGET, TERMS
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.profile import Profile
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult

_EXPLAINED_ROWS = 1_000  # The contributions of so many rows give the size of each effect.


def _unit(result: FitResult) -> float:
    """Returns the variance that effects are measured against. A link's scale has no units, and needs none."""
    return 1.0 if result.problem.basis.family else float(result.problem.gram.variances[TARGET])


def _effects(result: FitResult) -> dict[str, float | None]:
    """Returns the spread of what each feature's terms add to the fit, over the target's. A slope keeps its sign."""
    encoder, gram = result.problem.basis.encoder, result.problem.gram
    variances, unit = gram.variances[TERMS], _unit(result)
    own: dict[str, list[int]] = {feature.name: [] for feature in encoder.features}
    for term, columns in encoder.columns.items():
        if len(features := encoder.features_of(term)) == 1:
            own[features[0].name] += range(columns.start, columns.stop)

    def effect(feature: Feature) -> float | None:
        terms = np.array(own[feature.name], int)
        coefficients = result.solution.theta[1:][terms]
        spreads = variances[terms, None] if len(terms) == 1 else gram.covariance[TERMS, TERMS][np.ix_(terms, terms)]
        variance = max(coefficients @ spreads @ coefficients, 0.0)
        falls = len(terms) == 1 and feature.kind != "category" and coefficients[0] < 0
        return float(np.sqrt(variance / unit)) * (-1 if falls else 1) if unit else None

    return {feature.name: effect(feature) for feature in encoder.features}


def _effects_with_pairs(result: FitResult, sample: Block) -> dict[str, float | None]:
    """Returns the spread of each feature's contribution, its share of the pairs included, over the target's."""
    model, basis = replace(result.model, link=Link()), result.problem.basis
    spread = basis.linear_units[1] * np.sqrt(_unit(result))
    if result.effects and not basis.family:  # The Gram matrix is of what they leave.
        spread = basis.fitted_target(sample).std()
    return contribution_spreads(model, sample, spread)


def contribution_spreads(model: Model, sample: Block, spread: float) -> dict[str, float | None]:
    """Returns the standard deviation of each feature's contribution, over `spread`."""
    encoder, rows = model.encoder, sample.take(slice(None, None, -(-len(sample.rows) // _EXPLAINED_ROWS)))
    parts = Explainer(model).contributions(encoder.scaled(rows.rows.numbers), encoder.codes(rows.rows))
    owners = {encoder.part_of(factor): factor.feature for term in encoder.terms for factor in term.factors}
    totals = parts @ (np.array([owners.get(part, -1) for part in encoder.parts])[:, None] == range(len(model.features)))
    centred = (totals - np.average(totals, axis=0, weights=rows.weights)) / (spread or np.nan)
    sizes = np.sqrt(np.average(np.square(centred), axis=0, weights=rows.weights))
    return {feature.name: finite(size) for feature, size in zip(model.features, sizes, strict=True)}


def droppable(result: FitResult) -> tuple[str, ...]:
    """Returns the features that the lasso left out of every term."""
    encoder, coefficients = result.model.encoder, result.model.coefficients
    terms = (term for term, columns in encoder.columns.items() if coefficients[columns].any())
    kept = {feature.name for term in terms for feature in encoder.features_of(term)}
    return tuple(each.name for each in encoder.features if result.spec.objective.l1 and each.name not in kept)


def correlations(problem: Problem, profile: Profile) -> dict[str, float]:
    """Returns Pearson's r of each number that varies with the target itself, never its logarithm."""
    encoder = problem.basis.encoder
    if problem.basis.log_target or not encoder.intercept or len(encoder.straight) < len(encoder.numbers):
        problem = Problem(problem.subset, Basis.of(profile))
    gram = problem.gram
    covariances = gram.products_with(TARGET) / gram.weight - gram.means[TARGET] * gram.means
    return {
        feature.name: float(np.clip(covariances[at] / np.sqrt(gram.variances[TARGET] * gram.variances[at]), -1, 1))
        for at, feature in enumerate(problem.basis.encoder.numbers, FIRST_TERM)
        if gram.variances[TARGET] and gram.variances[at]
    }


def summaries(
    features: Sequence[Feature], result: FitResult, sample: Block, correlations: Mapping[str, float]
) -> tuple[FeatureSummary, ...]:
    paired = any(len(term.features) > 1 for term in result.problem.basis.encoder.terms)
    effects = _effects_with_pairs(result, sample) if paired or result.effects else _effects(result)
    alone = (term for term in result.model.encoder.random if len(term.factors) == 1)
    spreads = {features[term.features[0]].name: level_spread(result.model, term)[0] for term in alone}
    return tuple(
        replace(summary(each, correlations.get(each.name), effects[each.name]), spread=spreads.get(each.name))
        for each in features
    )


def summary(feature: Feature, pearson_r: float | None, effect: float | None) -> FeatureSummary:
    shared = feature.name, feature.kind, feature.nullable, pearson_r, effect
    if isinstance(feature, CategoryFeature):
        return FeatureSummary(*shared, levels=None if feature.many_levels else feature.levels)
    return FeatureSummary(*shared, mean=feature.mean, low=feature.low, high=feature.high)
