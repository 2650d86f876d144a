"""What every loss promises."""

from typing import get_args

import numpy as np
import pytest

from fitline_models.model.families.by_name import loss_of
from fitline_models.model.families.distribution import Sample
from fitline_models.model.recipe import LossName, Recipe

TARGET = np.random.default_rng(0).lognormal(size=201).round(1)


def linear(loss, prediction):
    return loss.link.linear(np.asarray(prediction))


@pytest.fixture(params=get_args(LossName))
def recipe(request):
    return Recipe(target="y", loss=request.param, quantile=0.8 if request.param == "quantile" else None)


def test_derivatives_match_finite_differences(recipe):
    loss, at, h = loss_of(recipe, TARGET), np.array(0.7123), 1e-4
    below, here, above = (loss.value(TARGET, at + step) for step in (-h, 0, h))
    slope, curvature = loss.derivatives(TARGET, at)
    assert slope == pytest.approx((above - below) / (2 * h), abs=1e-7)
    assert curvature == pytest.approx((above - 2 * here + below) / h**2, abs=2e-3)


def test_no_constant_beats_the_best(recipe):
    best = loss_of(recipe, TARGET).best_constant(Sample(TARGET))
    loss = loss_of(recipe, TARGET - best)
    lower, own, higher = (loss.value(TARGET, linear(loss, best + step)).mean() for step in (-1e-4, 0, 1e-4))
    assert own < min(lower, higher)


def test_a_loss_scales_by_its_degree(recipe):
    small, large = loss_of(recipe, TARGET), loss_of(recipe, 7 * TARGET)
    expected = 7**small.DEGREE * small.value(TARGET, linear(small, 1.5))
    assert large.value(7 * TARGET, linear(large, 10.5)) == pytest.approx(expected)
