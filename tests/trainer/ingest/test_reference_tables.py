"""Public tables, as they are published, give the answers that statsmodels gives on their tidied twins."""

import pytest

from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import fit_sources


@pytest.fixture
def record_of(reference_data):
    def fit(file, target, **options):
        return fit_sources([reference_data / "tables" / file], Recipe(target=target, **options)).record

    return fit


def named_by(record, code):
    return {column for finding in record.findings if finding.code == code for column in finding.columns}


@pytest.mark.parametrize(
    ("file", "target", "options", "rows", "r2", "skipped"),
    [
        ("winequality-red.csv", "quality", {}, 1599, 0.360552, set()),
        ("auto-mpg.csv", "mpg", {}, 398, 0.820902, {"name"}),
        ("california_housing.csv", "median_house_value", {}, 20_640, 0.645475, set()),
        ("insurance.csv", "charges", {}, 1338, 0.750913, set()),
        ("Advertising.csv", "Sales", {}, 200, 0.897211, {"column 1"}),
        ("ENB2012_data.xlsx", "Y1", {"exclude": ("Y2",)}, 768, 0.916202, set()),
        ("laptop_price.csv", "Price_euros", {"feature": ("Inches", "RAM", "Weight")}, 1303, 0.564924, set()),
        ("bike_day.csv", "cnt", {"feature": ("dteday", "temp")}, 731, 0.685894, set()),
    ],
)
def test_fit(record_of, file, target, options, rows, r2, skipped):
    record = record_of(file, target, **options)
    assert record.rows.used == rows
    assert record.metrics.train.r2 == pytest.approx(r2, abs=1e-6)
    assert named_by(record, "column_skipped") == skipped


def test_coefficients_are_in_the_tables_own_units(record_of):
    assert record_of("insurance.csv", "charges").coefficients["age"] == pytest.approx(256.856353, abs=1e-6)
    record = record_of("bike_day.csv", "cnt", feature=("dteday", "temp"))
    assert record.coefficients["dteday"] == pytest.approx(5.015722, abs=1e-6)


def test_findings(record_of):
    assert named_by(record_of("auto-mpg.csv", "mpg"), "missing_values") == {"horsepower"}
    assert named_by(record_of("ENB2012_data.xlsx", "Y1", exclude=("Y2",)), "collinear") >= {"X2", "X3", "X4"}
    assert named_by(record_of("bike_day.csv", "cnt"), "leakage") == {"casual", "registered"}


@pytest.mark.slow
def test_ames(record_of):
    # One split's score swings with where a few huge houses fall, so five are averaged, as folds would be.
    records = [record_of("AmesHousing.txt", "SalePrice", l2="auto", seed=seed) for seed in range(5)]
    assert 0.81 < sum(each.metrics.test.r2 for each in records) / 5 < 0.9
    record = records[0]
    features = {feature.name: feature for feature in record.features}
    assert named_by(record, "column_skipped") == {"Order", "PID"}
    assert "None" in features["Mas Vnr Type"].levels
    assert "1Fam" in features["Bldg Type"].levels
