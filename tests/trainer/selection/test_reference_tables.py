import warnings

import numpy as np
import pandas as pd
import pytest

import fitline

# The file, its target, the columns left out, and LightGBM's RMSE on the first quarter of the rows in a seeded order.
TABLES = [
    ("AmesHousing.txt", "SalePrice", ["Order", "PID"], 22_067),
    ("california_housing.csv", "median_house_value", [], 46_392),
    ("bike_day.csv", "cnt", ["instant", "dteday", "casual", "registered"], 721.0),
    ("insurance.csv", "charges", [], 4_627),
    ("laptop_price.csv", "Price_euros", ["laptop_ID", "Product"], 348.1),
    ("auto-mpg.csv", "mpg", ["name"], 3.465),
    ("ENB2012_data.xlsx", "Y1", ["Y2"], 0.6029),
    ("winequality-red.csv", "quality", [], 0.6211),
    ("diabetes.tab.txt", "Y", [], 59.54),
    ("Advertising.csv", "Sales", ["Unnamed: 0"], 0.9865),
]


def frame_of(path):
    if path.suffix == ".xlsx":
        return pd.read_excel(path, engine="openpyxl").dropna(how="all").dropna(how="all", axis=1)
    frame = pd.read_csv(path, sep=None, engine="python", encoding="latin1", na_values="?")
    return frame.drop_duplicates() if "wine" in path.name else frame


@pytest.mark.slow
def test_auto_is_more_accurate_than_lightgbm(reference_data, tmp_path):
    ratios = []
    for file, target, left_out, lightgbm in TABLES:
        frame = frame_of(reference_data / "tables" / file).drop(columns=left_out)
        order = np.random.default_rng(0).permutation(len(frame))
        test, fitted = frame.iloc[order[: len(frame) // 4]], frame.iloc[order[len(frame) // 4 :]]
        with warnings.catch_warnings(action="ignore", category=fitline.FitlineWarning):
            auto, line = (
                fitline.train(fitted, target=target, term=term, store=tmp_path, promote="never")
                .score(test, unknown="average", missing="average")
                .metrics.rmse
                for term in ("auto", None)
            )
        assert auto <= min(1.10 * lightgbm, 1.03 * line), file
        ratios.append(auto / lightgbm)
    assert np.exp(np.log(ratios).mean()) <= 0.89


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "target", "options"),
    [
        *((f"tables/{file}", target, {}) for file, target, left_out, _ in TABLES if not {"Y2", "casual"} & {*left_out}),
        ("tables/ENB2012_data.xlsx", "Y1", {"exclude": "Y2"}),
        ("tables/bike_day.csv", "cnt", {"exclude": ["casual", "registered"]}),
        ("tables/cigarettes.csv", "sales", {}),
        ("tables/engel.csv", "foodexp", {}),
        ("tables/stackloss.csv", "STACKLOSS", {}),
        ("series/airline.csv", "passengers", {}),
        ("series/co2.csv", "co2", {}),
        ("series/electricity.csv", "demand", {}),
        ("series/bike.csv", "rentals", {}),
        ("series/drivers.csv", "casualties", {}),
    ],
)
def test_following_advice_never_makes_the_held_out_error_worse(file, target, options, reference_data, tmp_path):
    def trained(remedies=()):
        advice = {each.option: each.value for each in remedies}
        return fitline.train(reference_data / file, target=target, store=tmp_path, promote="never", **options, **advice)

    model = trained()
    codes = [finding.code for finding in model.findings]
    assert ("nonlinear" if "bike" in file else "seasonal") in codes or not file.startswith("series")
    assert "outliers" not in codes or "engel" in file
    for remedies in {finding.remedies for finding in model.findings if finding.code != "column_skipped"} - {()}:
        assert trained(remedies).metrics.test.rmse <= model.metrics.test.rmse


def test_the_garage_of_a_house_that_has_none_is_no_fortune(reference_data, tmp_path):
    path = reference_data / "tables" / "AmesHousing.txt"
    model, frame = (
        fitline.train(path, target="SalePrice", store=tmp_path),
        pd.read_csv(path, sep="\t", keep_default_na=False),
    )
    with warnings.catch_warnings(action="ignore", category=fitline.FitlineWarning):
        rows = model.predict(frame[frame["Garage Type"] == "NA"], explain=True).contributions
    assert max(abs(row[name]) for row in rows for name in ("Garage Qual", "Garage Cond")) < 10_000
    effects = {each["name"]: abs(each["effect"]) for each in model.record["features"]}
    assert effects["Gr Liv Area"] > 3 * effects["Garage Qual"]
    assert "Roof Matl=ClyTile" in model.coefficients  # The first level, but of one house.


def test_a_log_fits_predictions_add_up(reference_data, tmp_path):
    frame = pd.read_csv(reference_data / "cases" / "claims.csv")
    target = frame.columns[-1]
    mean, median = (
        sum(fitline.train(frame, target=target, log_target=True, loss=loss, store=tmp_path).predict(frame))
        for loss in ("squared", "absolute")
    )
    assert mean == pytest.approx(393_588, rel=1e-3)
    assert median < 0.7 * mean
