"""Rates, amounts and yes-or-no targets, from a table to a prediction, a score and the gate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import mean_tweedie_deviance

import fitline
from fitline_models.core.errors import InputError
from fitline_models.registry.store import Store
from tests.support.exporting import assert_agrees, in_joblib, in_onnx, in_sqlite

LOG = sm.families.links.Log()
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, var_power=1.3),
    "logistic": sm.families.Binomial(),
}


def policies(loss, rows=600, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    age, zone, years = rng.uniform(20, 80, rows), rng.integers(0, 3, rows), rng.uniform(0.1, 2, rows)
    linear = signal * (0.02 * (50 - age) + 0.4 * zone) - 0.5
    counts = rng.poisson(years * np.exp(linear))
    y = {
        "poisson": counts,
        "gamma": rng.gamma(3 * years, 100 * np.exp(linear)),
        "tweedie": rng.gamma(2 * counts, 300.0),
        "logistic": (rng.logistic(size=rows) < linear).astype(int),
    }[loss]
    return pd.DataFrame({"age": age, "zone": np.array(list("abc"))[zone], "years": years, "y": y})


@pytest.fixture
def train(tmp_path):
    return lambda data, **options: fitline.train(data, "y", name="m", store=tmp_path, **options)


def codes(model):
    return [each.code for each in model.findings]


@pytest.mark.parametrize("loss", FAMILIES)
def test_it_matches_statsmodels_with_weights_and_exposure(train, loss):
    data = policies(loss).assign(w=np.arange(600) % 3 + 0.5)
    exposure = data.years if loss != "logistic" else 1.0
    options = {"exposure": "years"} if loss != "logistic" else {"exclude": "years"}
    power = 1.3 if loss == "tweedie" else None
    model = train(data, loss=loss, weight="w", errors="classical", tweedie_power=power, **options)
    rates = data.assign(y=data.y / exposure)
    theirs = smf.glm("y ~ age + zone", rates, family=FAMILIES[loss], var_weights=data.w * exposure).fit(tol=1e-14)
    assert np.array(model.predict(data)) == pytest.approx(theirs.fittedvalues * exposure, rel=1e-6)
    for ours, name in ("age", "age"), ("zone=c", "zone[T.c]"):
        assert model.coefficients[ours] == pytest.approx(theirs.params[name], rel=1e-6)
        assert model.record["standard_errors"][ours] == pytest.approx(theirs.bse[name], rel=1e-6)
    deviance = theirs.deviance / (data.w * exposure).sum()
    assert (model.metrics.train.deviance, model.score(data).metrics.deviance) == pytest.approx((deviance, deviance))
    assert model.metrics.train_baseline.deviance == pytest.approx(model.score(data).baseline.deviance)
    assert model.score(data.to_dict("records")).metrics.deviance == pytest.approx(deviance)


def test_a_prediction_is_proportional_to_any_exposure(train):
    model = train(policies("gamma"), loss="gamma", exposure="years", term="auto", decreasing="age")
    predicted = model.predict([{"age": 30, "zone": "a", "years": years} for years in (1, 500)])
    assert (predicted[1], predicted.warnings) == (pytest.approx(500 * predicted[0]), [])


def test_the_reference_fits(reference_data, tmp_path):
    motor = {"feature": ["ageph", "bm", "power"], "exposure": "years", "loss": "tweedie"}
    for file, target, options, right in [
        ("entities/motor.parquet", "amount", motor, [5.131343, -0.009003, 0.074818, 0.003390]),
        ("tables/insurance.csv", "smoker", {"feature": ["age", "bmi", "charges"]}, [5.311079, -0.098752, -0.348066]),
    ]:
        model = fitline.train(reference_data / file, target, store=tmp_path, test_size=0, **options)
        assert [model.intercept, *model.coefficients.values()][: len(right)] == pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(("no", "Yes"), None), ((False, True), None), (("stay", "churn"), "churn"), ((1, 2), "2"), ((1, 0), "0")],
)
def test_a_target_with_two_values_is_a_probability(train, labels, positive):
    data = policies("logistic")
    plain, spelt = train(data, promote="never"), data.assign(y=np.array(labels)[data.y])
    model = train(spelt, positive=positive, promote="always")
    assert (plain.record["recipe"]["loss"], model.record["recipe"]["loss"]) == ("logistic", "logistic")
    assert model.coefficients == pytest.approx(plain.coefficients)
    for rows in spelt, spelt.to_dict("records"):
        assert model.score(rows).metrics == plain.score(data).metrics
    with pytest.raises(InputError, match="probability"):
        model.predict(data, interval=0.9)


def test_a_retraining_keeps_its_loss_and_its_positive_label(train, tmp_path):
    data = policies("logistic")
    train(data, loss="squared")
    assert fitline.retrain("m", data, store=tmp_path).record["recipe"]["loss"] == "squared"
    spelt = data.assign(y=np.where(data.y, "churn", "stay"))
    first = train(spelt, positive="churn", promote="always")
    assert fitline.retrain("m", spelt, store=tmp_path).coefficients == pytest.approx(first.coefficients)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": 0}, {"loss": "gamma"}, r'row 3, column "y": --loss gamma is for amounts above 0'),
        ({"y": -1}, {"loss": "tweedie"}, r'row 3, column "y": .* not for -1'),
        ({"years": 0}, {"loss": "gamma", "exposure": "years"}, r'row 3, column "years": the exposure must be'),
        ({"years": None}, {"loss": "gamma", "exposure": "years"}, r'row 3, column "years": the exposure must be'),
        ({}, {"loss": "logistic"}, r"--loss logistic is for yes or no.*first of"),
        ({}, {"exposure": "years"}, "needs a loss with a log link"),
        ({}, {"loss": "gamma", "exposure": "zone"}, "must name a column of numbers"),
        ({}, {"loss": "gamma", "exposure": "years", "feature": ["years"]}, "cannot be both"),
        ({}, {"positive": "1"}, "is for a target with two labels"),
    ],
)
def test_bad_input_is_named(train, change, options, message):
    data = policies("gamma", 40)
    for name, value in change.items():
        data.loc[2, name] = value
    with pytest.raises(InputError, match=message):
        train(data, **options)


@pytest.mark.parametrize("labels", [("stay", "churn"), (1, 2)])
def test_other_labels_need_the_positive_one_named(train, labels):
    data = policies("logistic", 40)
    with pytest.raises(InputError, match="Name it with --positive") as caught:
        train(data.assign(y=np.array(labels)[data.y]))
    assert {each.value for each in caught.value.remedies if each.option == "positive"} == set(map(str, labels))


def test_a_third_label_is_a_bad_cell(train):
    data = policies("logistic", 40).assign(y=["yes", "no", "yse", "no"] * 10)
    with pytest.raises(InputError, match=r'row 3, column "y": "yse" is neither "no" nor "yes"'):
        train(data)
    assert train(data, na="yse").record["rows"]["used"] == 30


def test_perfect_separation_is_finite_and_found(train):
    data = policies("logistic", 200)
    model = train(data.assign(y=data.age > 50))
    assert model.live
    assert "age" in next(each for each in model.findings if each.code == "separation").columns
    assert 0.2 < model.coefficients["age"] < 5


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "logistic"])
@pytest.mark.parametrize("term", [(), "auto"])
def test_a_level_of_zeros_stays_finite(train, loss, term):
    data = policies(loss)
    model = train(data.assign(y=data.y * (data.zone != "b")), loss=loss, term=term)
    a, b = model.predict([{"age": 50, "zone": zone, "years": 1} for zone in "ab"])
    assert 1e-5 < b / a < 0.1
    assert [each.columns for each in model.findings if each.code == "separation"] == [("zone",)]


def test_a_weak_signal_is_not_poor_and_none_is(train):
    weak = train(policies("poisson", 20_000, signal=0.4), loss="poisson", exposure="years")
    assert "A weak but real signal" in str(weak)
    assert codes(weak) == []
    assert weak.metrics.coverage == pytest.approx(0.9, abs=0.03)
    assert "underfitting" in codes(train(policies("logistic", signal=0), promote="never"))


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_intervals_hold_at_any_exposure(train, loss):
    model, new = train(policies(loss, 8000), loss=loss, exposure="years"), policies(loss, 4000, seed=1)
    for rows in new[new.years < 0.7], new[new.years > 1.4]:
        assert model.score(rows, interval=0.9).coverage == pytest.approx(0.9, abs=0.05)


def test_the_gate_passes_new_rows_and_holds_a_shuffled_target(train, tmp_path):
    train(policies("poisson", 5000), loss="poisson", exposure="years")
    new = policies("poisson", 5000, seed=1)
    assert fitline.retrain("m", new, store=tmp_path).live
    shuffled = new.assign(age=new.age.to_numpy()[::-1], zone=new.zone.to_numpy()[::-1])
    with pytest.warns(fitline.FitlineWarning, match="unlike the live version's"):
        assert not fitline.retrain("m", shuffled, store=tmp_path).live


def test_score_uses_the_weights_that_its_rows_bring(train):
    data = policies("gamma").rename(columns={"years": "w"})
    model = train(data, weight="w")
    assert model.score(data).bias == pytest.approx(0, abs=1e-8)
    assert model.score(data.drop(columns="w")).bias == pytest.approx((np.array(model.predict(data)) - data.y).mean())
    with pytest.raises(InputError, match="A weight must be"):
        model.score(data.assign(w=-1))


def test_score_refuses_a_target_outside_the_domain(train):
    data = policies("gamma")
    model = train(data, loss="gamma")
    right = mean_tweedie_deviance(data.y, np.array(model.predict(data)), power=2)
    assert model.score(data).metrics.deviance == pytest.approx(right)
    with pytest.raises(InputError, match="is for amounts above 0"):
        model.score(data.assign(y=0))


@pytest.mark.parametrize("run", [in_sqlite, in_onnx, in_joblib])
@pytest.mark.parametrize(("loss", "exposure"), [("logistic", None), ("tweedie", "years")])
def test_exports_predict_the_same(run, train, tmp_path, loss, exposure):
    data = policies(loss, 200)
    train(data, loss=loss, exposure=exposure)
    rows = data.drop(columns="y").to_dict("records")
    assert_agrees(run, Store(tmp_path).load("m"), rows, 0)
