"""What every loss promises."""

from typing import get_args

import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_tweedie_deviance, roc_auc_score

from fitline_models.model.families.by_name import LOSSES, LossName, loss_named, loss_of
from fitline_models.model.families.loss import Sample
from fitline_models.model.recipe import Recipe

TARGET = np.random.default_rng(0).lognormal(size=201).round(1).clip(0.1, 9) / 10


def linear(loss, prediction):
    return loss.link.linear(np.asarray(prediction))


@pytest.fixture(params=LOSSES)
def recipe(request):
    return Recipe(target="y", loss=request.param, quantile=0.8 if request.param == "quantile" else None)


def test_every_name_has_a_loss():
    assert set(get_args(LossName)) - {"auto"} == set(LOSSES)


def test_derivatives_match_finite_differences(recipe):
    loss, at, h = loss_of(recipe, TARGET), np.array(0.07123), 1e-4
    below, here, above = (loss.value(TARGET, at + step) for step in (-h, 0, h))
    slope, curvature = loss.derivatives(TARGET, at)
    assert slope == pytest.approx((above - below) / (2 * h), abs=1e-7)
    assert curvature == pytest.approx((above - 2 * here + below) / h**2, abs=2e-3)


def test_no_constant_beats_the_best(recipe):
    best = loss_of(recipe, TARGET).best_constant(Sample(TARGET))
    loss = loss_of(recipe, TARGET - best)
    lower, own, higher = (loss.value(TARGET, linear(loss, best + step)).mean() for step in (-1e-5, 0, 1e-5))
    assert own < min(lower, higher)


def test_a_loss_scales_by_its_degree(recipe):
    small, large = loss_of(recipe, TARGET), loss_of(recipe, 7 * TARGET)
    if small.link.function != "logit":  # A probability has no units.
        expected = 7**small.degree * small.value(TARGET, linear(small, 0.15))
        assert large.value(7 * TARGET, linear(large, 1.05)) == pytest.approx(expected)


def in_two_blocks(loss, *columns):
    return loss.errors(*(each[:700] for each in columns)) + loss.errors(*(each[700:] for each in columns))


def test_logistic_is_judged_by_log_loss_and_auc():
    rng = np.random.default_rng(0)
    predicted, weights = rng.beta(2, 5, 2000), rng.uniform(0.1, 3, 2000)
    actual = (rng.random(2000) < predicted).astype(float)
    metrics = in_two_blocks(loss_named(Recipe(target="y", loss="logistic")), actual, predicted, weights).metrics
    assert metrics.deviance == pytest.approx(2 * log_loss(actual, predicted, sample_weight=weights))
    assert metrics.auc == pytest.approx(roc_auc_score(actual, predicted, sample_weight=weights), abs=5e-5)


@pytest.mark.parametrize(("name", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_a_log_link_is_judged_by_deviance_gini_and_tenths(name, power):
    rng = np.random.default_rng(0)
    predicted = np.exp(rng.permutation(2000) / 500)
    actual = rng.gamma(2, predicted / 2)
    errors = in_two_blocks(loss_named(Recipe(target="y", loss=name)), actual, predicted)
    ordered = actual[np.argsort(predicted)]
    lorenz = np.append(0, ordered.cumsum()) / ordered.sum()
    assert errors.metrics.deviance == pytest.approx(mean_tweedie_deviance(actual, predicted, power=power))
    assert errors.metrics.gini == pytest.approx(1 - (lorenz[1:] + lorenz[:-1]).mean())
    assert [each.actual for each in errors.tenths] == pytest.approx(ordered.reshape(10, -1).mean(axis=1))
