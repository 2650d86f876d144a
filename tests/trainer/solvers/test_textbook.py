import re

import numpy as np
import pytest

from fitline_models.core.errors import DivergedError, InputError
from fitline_trainer.progress import Progress
from fitline_trainer.solvers import problem
from fitline_trainer.solvers.trace import MAX_STEPS
from tests.support.building import fit_of

FIVE = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}
AS_TOLD = {"no_scale": True, "no_shuffle": True, "test_size": 0, "init_weight": 1.0}


def noisy(rows=150):
    rng = np.random.default_rng(0)
    a, b = rng.normal(2, 1, (2, rows))
    return {"a": a, "b": b, "y": 10 + 3 * a - b + rng.normal(size=rows)}


@pytest.mark.parametrize(("epochs", "weight", "bias"), [(1, 1.022, 0.01), (100, 1.101919, 0.387911)])
def test_batch(epochs, weight, bias):
    fit = fit_of(FIVE, "y", optimizer="batch", learning_rate=0.01, epochs=epochs, **AS_TOLD)
    assert (fit.record.coefficients["x"], fit.record.intercept) == pytest.approx((weight, bias), abs=1e-6)
    assert [step.epoch for step in fit.history] == list(range(epochs + 1))
    assert (fit.history[0].bias, *fit.history[0].weights, fit.history[0].loss) == pytest.approx((0, 1, 0.9))
    assert not fit.record.estimates


def test_divergence_gives_the_limit():
    with pytest.raises(DivergedError, match=r"below 0\.169 are stable"):
        fit_of(FIVE, "y", optimizer="batch", learning_rate=0.2, **AS_TOLD)


@pytest.mark.parametrize("optimizer", ["batch", "minibatch", "sgd"])
def test_the_rate_named_by_a_divergence_works(optimizer):
    with pytest.raises(DivergedError) as caught:
        fit_of(noisy(), "y", optimizer=optimizer, learning_rate=5.0, epochs=10**6)
    rate = float(re.search(r"--learning-rate ([\d.e-]+),", str(caught.value))[1])
    assert fit_of(noisy(), "y", optimizer=optimizer, learning_rate=rate).record.metrics.train.r2 > 0.85


@pytest.mark.parametrize(("optimizer", "size"), [("sgd", 1), ("minibatch", 7), ("minibatch", 64), ("batch", 150)])
@pytest.mark.parametrize(("loss", "slope"), [("squared", lambda r: r), ("absolute", np.sign)])
def test_updates_equal_a_plain_loop(optimizer, size, loss, slope, monkeypatch):
    monkeypatch.setattr(problem, "HELD_CELLS", 0)
    columns, weights = noisy(), np.linspace(0.5, 1.5, 150)
    x, expected = np.column_stack([np.ones(150), columns["a"], columns["b"]]), np.array([0.0, 1, 1])
    for start in list(range(0, 150, size)) * 3:
        rows = slice(start, start + size)
        expected += 0.01 * (weights[rows] * slope(columns["y"][rows] - x[rows] @ expected)) @ x[rows] / len(x[rows])
    options = {"batch_size": size} if optimizer == "minibatch" else {}
    options |= {"optimizer": optimizer, "loss": loss, "learning_rate": 0.01, "epochs": 3, "weight": "w"}
    record = fit_of(columns | {"w": weights}, "y", parts=4, **options, **AS_TOLD).record
    assert [record.intercept, *record.coefficients.values()] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("recipe", [{}, {"l1": 0.5, "l2": 0.2}, {"loss": "huber"}, {"no_intercept": True}])
def test_batch_arrives_where_auto_does(recipe):
    slow, quick = (
        fit_of(noisy(), "y", **options, **recipe).record for options in ({"optimizer": "batch", "epochs": 400}, {})
    )
    assert slow.coefficients == pytest.approx(quick.coefficients, rel=1e-6)
    assert slow.training.converged


def test_history_is_bounded_and_the_log_is_not():
    logged = []

    class Log(Progress):
        def log(self, step):
            logged.append(step.epoch)

    fit = fit_of(
        FIVE, "y", optimizer="batch", learning_rate=0.01, epochs=1_001, log_every=250, progress=Log(), **AS_TOLD
    )
    assert logged == [250, 500, 750, 1_000]
    assert len(fit.history) <= MAX_STEPS
    assert (fit.history[1].epoch, fit.history[-1].epoch) == (1, 1_001)
    assert fit.history[-1].weights == pytest.approx((fit.record.coefficients["x"],))


def test_auto_refuses_a_learning_rate():
    with pytest.raises(InputError, match="--learning-rate is for the textbook methods"):
        fit_of(FIVE, "y", learning_rate=0.1)


@pytest.mark.parametrize("optimizer", ["batch", "minibatch", "sgd"])
def test_the_default_rate_settles(optimizer):
    assert fit_of(noisy(), "y", optimizer=optimizer).record.training.converged


def test_the_default_rate_is_stable_under_a_ridge():
    columns = noisy() | {"y": 1e4 * noisy()["y"]}
    record = fit_of(columns, "y", optimizer="batch", loss="absolute", l2=1.0).record
    assert abs(record.coefficients["a"]) < 2


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.02), ("batch", 1e-4)])
def test_the_advice_of_not_converged_works(optimizer, rate):
    (finding,) = (
        each
        for each in fit_of(noisy(), "y", optimizer=optimizer, learning_rate=rate).record.findings
        if each.code == "not_converged"
    )
    rate, epochs = re.search(r"try --learning-rate ([\d.e-]+)(?: --epochs (\d+))?", finding.message).groups("100")
    assert fit_of(
        noisy(), "y", optimizer=optimizer, learning_rate=float(rate), epochs=int(epochs)
    ).record.training.converged


def test_a_start_that_overflows_is_not_blamed_on_the_rate():
    with pytest.raises(DivergedError, match="smaller --init-weight"):
        fit_of(FIVE, "y", optimizer="batch", init_weight=1e300)


def test_p_values_need_the_optimum_itself():
    near, there = (
        fit_of(noisy(5_000), "y", optimizer="batch", learning_rate=0.1, epochs=epochs).record for epochs in (60, 200)
    )
    assert (near.training.converged, near.estimates) == (True, {})
    assert there.estimates["a"].low == pytest.approx(fit_of(noisy(5_000), "y").record.estimates["a"].low)


@pytest.mark.parametrize("recipe", [{"loss": "huber"}, {"loss": "quantile", "quantile": 0.8}, {"l1": 0.5, "l2": 0.2}])
def test_sgd_takes_the_step_of_a_batch_of_copies_of_its_row(recipe):
    options = recipe | AS_TOLD | {"learning_rate": 0.01, "epochs": 2}
    doubled = {name: np.repeat(each, 2) for name, each in noisy().items()}
    single = fit_of(noisy(), "y", optimizer="sgd", **options).record
    paired = fit_of(doubled, "y", optimizer="minibatch", batch_size=2, **options).record
    assert single.coefficients == pytest.approx(paired.coefficients, rel=1e-9)
