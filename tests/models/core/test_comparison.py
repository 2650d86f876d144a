import numpy as np
import pytest
from scipy import stats

from fitline_models.core.comparison import ADVISE, BLOCK, Comparison, paired_losses, recorded_errors
from fitline_models.core.metrics import Errors


@pytest.mark.parametrize("rows", [5, 30, 2000])
def test_the_paired_test_is_students(rows):
    random = np.random.default_rng(rows)
    others = random.exponential(size=rows)
    losses = others + random.normal(3 / rows**0.5, 1, rows)
    expected = stats.norm.isf(stats.ttest_rel(losses, others, alternative="greater").pvalue)
    assert Comparison.paired(losses, others).z == pytest.approx(expected, rel=0.02)
    assert Comparison.paired(others, losses).z == pytest.approx(-expected, rel=0.02)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_blocks_add_up_in_any_units(unit):
    losses, others, weights = np.random.default_rng(0).exponential(size=(3, 100))
    blocks = (paired_losses(unit * losses[at], unit * others[at], weights[at]) for at in np.split(np.arange(100), [7]))
    summed = Comparison.of_pairs(sum(blocks, Errors()))
    assert summed.ratio == pytest.approx((weights @ losses) / (weights @ others))
    assert summed.z == pytest.approx(Comparison.paired(losses, others, weights).z)


def test_repeating_the_rows_of_a_group_adds_no_evidence():
    losses, others = np.random.default_rng(0).exponential(size=(2, 20))
    groups = np.arange(20, dtype=np.uint64).repeat(50)
    grouped = Comparison.paired(losses.repeat(50), others.repeat(50), groups=groups)
    assert grouped.z == pytest.approx(Comparison.paired(losses, others).z)


def test_equal_models_seldom_earn_advice_and_are_all_but_never_blocked():
    trials = np.random.default_rng(0).normal(size=(2000, 2, 12))
    paired = [Comparison.paired(*np.square(each)) for each in trials]
    unpaired = [Comparison.unpaired(*(Errors.of(side, 0.0) for side in each)) for each in trials]
    for comparisons in (paired, unpaired):
        assert sum(map(ADVISE.is_met, comparisons)) <= 20
        assert sum(map(BLOCK.is_met, comparisons)) <= 2


def test_a_difference_must_be_both_large_and_sure():
    def blocked(mae, rows):
        return BLOCK.is_met(Comparison.unpaired(recorded_errors(mae, rows), recorded_errors(1.0, rows)))

    assert [blocked(1.02, 10**6), blocked(1.5, 10), blocked(1.5, 1000)] == [False, False, True]
