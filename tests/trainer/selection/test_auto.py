import numpy as np
import pytest

from fitline import GradientDescentRegressor
from fitline_models.inference.prediction import PredictOptions, Predictor
from tests.support.building import clean_linear, fit_of, rows_of, version_of

AUTO = {"term": ("auto",)}


def friedman(rows, seed=0):
    """Friedman's first problem, with noise of 1 and one useless feature."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(6, rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + rng.normal(size=rows)
    return {f"x{at}": each for at, each in enumerate(x)} | {"y": y + 20}


def prices(rows=1_500, seed=0):
    rng = np.random.default_rng(seed)
    size, depth, grade = rng.lognormal(0, 0.5, rows), rng.normal(60, 2, rows), rng.integers(0, 4, rows)
    price = 3_000 * size**1.8 * 1.3**grade * rng.lognormal(0, 0.1, rows)
    return {"size": size, "depth": depth, "grade": [f"g{each}" for each in grade], "y": price}


def predicted(fit, columns):
    return fit.model.predict(rows_of(columns, fit.model.features))


def test_it_finds_the_curves_and_the_pair_and_says_what_they_gained():
    fit = fit_of(friedman(3_000), "y", parts=3, **AUTO)
    assert fit.record.metrics.test.rmse < 1.08 < 2.3 < fit.record.metrics.line.rmse
    assert (0, 1) in {term.features for term in fit.model.encoder.terms}
    assert fit.record.metrics.line.mae == pytest.approx(fit_of(friedman(3_000), "y").record.metrics.test.mae)


@pytest.mark.parametrize("seed", [1, 6, 8])
def test_idle_pairs_do_not_ride_along_with_a_good_one(seed):
    idle = {f"idle{at}": each for at, each in enumerate(np.random.default_rng(seed).uniform(size=(8, 20_000)))}
    terms = fit_of(friedman(20_000) | idle, "y", test_size=0, **AUTO).model.encoder.terms
    assert {term.features for term in terms if len(term.features) > 1} == {(0, 1)}


@pytest.mark.parametrize("seed", range(3))
def test_one_mistyped_row_does_not_rule_out_a_pair(seed):
    rng = np.random.default_rng(seed)
    size = rng.uniform(1, 3, 3_000)
    length, width = size + rng.normal(0, 0.15, (2, 3_000))
    price = 1_000 * np.exp(size + 3 * (length - width) ** 2 + rng.normal(0, 0.03, 3_000))
    clean = {"length": length, "width": width, "y": price}
    fits = (
        fit_of(clean | {"width": np.append(typo * width[0], width[1:])}, "y", test_size=0, **AUTO) for typo in (1, 10)
    )
    without, with_typo = (np.abs(predicted(fit, clean) - price).mean() for fit in fits)
    assert with_typo < 1.4 * without


@pytest.mark.slow
def test_it_adds_nothing_to_clean_linear_data():
    def is_the_line(fit):
        return fit.model.link.is_identity and all(term.is_straight for term in fit.model.encoder.terms)

    assert sum(is_the_line(fit_of(clean_linear(seed), "y", **AUTO)) for seed in range(100)) >= 90


def test_it_learns_nothing_from_the_held_out_rows():
    columns = friedman(600)
    spoilt = {name: np.append(each[:480], 50 + 9 * each[480:][::-1]) for name, each in columns.items()}
    first, second = (fit_of(each, "y", split="last", **AUTO).evaluation.model for each in (columns, spoilt))
    assert first.encoder.terms == second.encoder.terms
    assert first.coefficients.tolist() == second.coefficients.tolist()


def test_effects_that_multiply_take_the_logarithm_and_still_add_up():
    columns = prices()
    fit = fit_of(columns, "y", **AUTO)
    assert fit.model.link.function == "log"
    assert predicted(fit, columns).sum() == pytest.approx(columns["y"].sum())


def test_a_zero_or_a_tenfold_typo_gets_a_sane_price():
    columns = prices()
    fit = fit_of(columns, "y", **AUTO)
    for name in ("size", "depth"):
        for factor in (0, 10):
            found = predicted(fit, columns | {name: columns[name] * factor})
            assert columns["y"].min() / 3 < found.min() <= found.max() < 3 * columns["y"].max()


def test_a_typo_in_one_of_two_features_that_move_together_gets_a_sane_price():
    rng = np.random.default_rng(0)
    north = rng.uniform(30, 40, 2_000)
    inland = rng.uniform(0, 1, 2_000)
    columns = {"north": north, "west": north + inland, "y": np.exp(3 * inland + rng.normal(size=2_000) / 20)}
    version = version_of(columns, "y", **AUTO)
    rows = rows_of(columns | {"west": 10 * columns["west"]}, version.fit.model.features)
    answer = Predictor(version).predict(rows, PredictOptions(interval=0.9, explain=True))
    assert answer.predictions.max() < 2 * columns["y"].max()
    assert (answer.bounds[0] <= answer.predictions).all()
    assert answer.explanation[0] + answer.explanation[1].sum(axis=1) == pytest.approx(answer.predictions)


def test_a_target_that_is_never_negative_is_never_predicted_so():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
    fit = fit_of({"x": x, "z": z, "y": np.maximum(x + z + noise / 3, 0)}, "y", **AUTO)
    assert predicted(fit, {"x": 5 * x, "z": 5 * noise}).min() == 0


def test_a_blank_gets_a_term_of_its_own():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    blank = np.arange(400) % 5 == 0
    fit = fit_of({"x": np.where(blank, np.nan, x), "y": np.where(blank, 9, x) + noise / 10}, "y", **AUTO)
    assert predicted(fit, {"x": np.array([np.nan, 0.0])}) == pytest.approx([9, 0], abs=0.1)


@pytest.mark.parametrize("columns", [friedman(500), prices(500)])
def test_contributions_add_up_and_a_row_is_predicted_alike_in_any_batch(columns):
    version = version_of(columns, "y", **AUTO)
    rows = rows_of(columns, version.fit.model.features)
    answer = Predictor(version).predict(rows, PredictOptions(explain=True))
    base, parts = answer.explanation
    assert base + parts.sum(axis=1) == pytest.approx(answer.predictions, rel=1e-12)
    assert [version.fit.model.predict(rows.take(slice(at, at + 1)))[0] for at in range(20)] == list(
        answer.predictions[:20]
    )


@pytest.mark.parametrize("loss", ["huber", "absolute", "quantile", "poisson"])
def test_it_serves_every_loss(loss):
    columns, fresh = friedman(1_000), friedman(1_000, seed=1)
    if loss in ("huber", "absolute"):
        columns["y"][::25] += 200
    fit = fit_of(columns, "y", loss=loss, quantile=0.9 if loss == "quantile" else None, **AUTO)
    misses = fresh["y"] - predicted(fit, fresh)
    assert fit.record.training.converged
    assert misses.std() < 1.45
    assert (misses < 0).mean() == pytest.approx(0.9 if loss == "quantile" else 0.5, abs=0.08)


def test_rows_of_little_weight_count_for_little():
    columns, fresh = friedman(1_500), friedman(500, seed=1)
    spoilt = np.arange(1_500) % 3 == 0
    columns["y"][spoilt] += 30 * np.cos(9 * columns["x5"][spoilt]) + 30
    fit = fit_of(columns | {"w": np.where(spoilt, 1e-3, 7e3)}, "y", weight="w", **AUTO)
    assert (fresh["y"] - predicted(fit, fresh)).std() < 1.25


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 12])
@pytest.mark.parametrize("constant", [False, True])
def test_tiny_and_constant_tables_train(rows, constant):
    columns = prices(rows) | {"flat": np.ones(rows)} | ({"y": np.full(rows, 7.0)} if constant else {})
    assert np.isfinite(predicted(fit_of(columns, "y", **AUTO), columns)).all()


def test_more_features_than_rows_get_a_ridge_and_no_curves():
    x = np.random.default_rng(0).normal(size=(60, 30))
    fit = fit_of({f"x{at}": each for at, each in enumerate(x)} | {"y": x[0] + x[1]}, "y", **AUTO)
    assert (fit.model.encoder.size, fit.record.training.l2 > 0) == (60, True)


def test_the_estimator_takes_it():
    (*x, y), (*fresh, truth) = (friedman(1_000, seed).values() for seed in (0, 1))
    regressor = GradientDescentRegressor(term="auto", increasing="x3").fit(np.transpose(x), y)
    assert regressor.score(np.transpose(fresh), truth) > 0.94
