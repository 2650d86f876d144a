"""What each feature has to do with the target, alone and in the model."""

from collections.abc import Mapping, Sequence

import numpy as np

from fitline_models.terms.features import CategoryFeature, Feature
from fitline_models.version.record import FeatureSummary
from fitline_trainer.data.basis import Basis
from fitline_trainer.data.batch import FIRST_TERM, TARGET, TERMS
from fitline_trainer.data.profile import Profile
from fitline_trainer.descent.learning import Learned
from fitline_trainer.descent.problem import Problem


def _effects(learned: Learned) -> dict[str, float | None]:
    """The spread of what each feature's own terms add to the fit, over the target's. A lone slope keeps its sign."""
    encoder, summary = learned.problem.basis.encoder, learned.problem.summary
    variances = summary.variances
    own: dict[str, list[int]] = {feature.name: [] for feature in encoder.features}
    for term, columns in encoder.columns.items():
        if len(features := encoder.features_of(term)) == 1:
            own[features[0].name] += range(columns.start, columns.stop)

    def effect(feature: Feature) -> float | None:
        terms = np.array(own[feature.name], int)
        coefficients = learned.solution.theta[1:][terms]
        spreads = (
            variances[TERMS][terms, None] if len(terms) == 1 else summary.covariance[TERMS, TERMS][np.ix_(terms, terms)]
        )
        variance = max(coefficients @ spreads @ coefficients, 0.0)
        falls = len(terms) == 1 and feature.kind != "category" and coefficients[0] < 0
        return float(np.sqrt(variance / variances[TARGET])) * (-1 if falls else 1) if variances[TARGET] else None

    return {feature.name: effect(feature) for feature in encoder.features}


def droppable(learned: Learned) -> tuple[str, ...]:
    """The features that the lasso left out of every term."""
    encoder, coefficients = learned.problem.basis.encoder, learned.solution.theta[1:]
    terms = (term for term, columns in encoder.columns.items() if coefficients[columns].any())
    kept = {feature.name for term in terms for feature in encoder.features_of(term)}
    return tuple(each.name for each in encoder.features if learned.choice.objective.l1 and each.name not in kept)


def correlations(problem: Problem, profile: Profile) -> dict[str, float]:
    """Pearson's r of each number that varies with the target itself, never its logarithm."""
    encoder = problem.basis.encoder
    if problem.basis.log_target or not encoder.intercept or len(encoder.straight) < len(encoder.numbers):
        problem = Problem(problem.subset, Basis.of(profile))
    summary = problem.summary
    covariances = summary.products_with(TARGET) / summary.weight - summary.means[TARGET] * summary.means
    return {
        feature.name: float(
            np.clip(covariances[at] / np.sqrt(summary.variances[TARGET] * summary.variances[at]), -1, 1)
        )
        for at, feature in enumerate(problem.basis.encoder.numbers, FIRST_TERM)
        if summary.variances[TARGET] and summary.variances[at]
    }


def summaries(
    features: Sequence[Feature], learned: Learned, correlations: Mapping[str, float]
) -> tuple[FeatureSummary, ...]:
    effects = _effects(learned)
    return tuple(_summary(each, correlations.get(each.name), effects[each.name]) for each in features)


def _summary(feature: Feature, pearson_r: float | None, effect: float | None) -> FeatureSummary:
    shared = feature.name, feature.kind, feature.nullable, pearson_r, effect
    if isinstance(feature, CategoryFeature):
        return FeatureSummary(*shared, levels=feature.levels)
    return FeatureSummary(*shared, mean=feature.mean, low=feature.low, high=feature.high)
