import numpy as np
import pytest

from fitline_models.errors import InputError, NotFoundError
from fitline_models.predict.prediction import Predictor
from fitline_models.store.catalogue import key_of
from fitline_models.store.codec import DamagedError
from fitline_models.tables.sources import Upload
from fitline_models.version.recipe import Recipe
from fitline_trainer.training import default_name, fit_sources, retrain, train
from tests.support.building import rows_of, write_csv
from tests.support.stores import homes

PRICE = Recipe(target="price")


@pytest.fixture
def file(tmp_path):
    return lambda columns: [write_csv(tmp_path / "homes.csv", columns)]


def test_a_first_version_goes_live_even_unconverged(store, file):
    sources, recipe = file(homes()), Recipe(target="price", optimizer="batch", epochs=1)
    outcome = train(store, sources, recipe)
    assert (outcome.version.name, outcome.live, outcome.held, outcome.previous) == ("homes", True, None, None)
    assert store.load("homes").fit.record == fit_sources(sources, recipe).record


def test_promote_overrides_the_gate_both_ways(store, file):
    sources = file(homes())
    targets = {"never": "price", "auto": "price", "always": "area"}
    outcomes = [train(store, sources, Recipe(target=target), promote=how) for how, target in targets.items()]
    assert [(each.live, each.held) for each in outcomes] == [(False, None), (True, None), (True, None)]
    assert [entry.version for entry in store.log(store.state("homes"))] == [2, 3]


@pytest.mark.parametrize("wrong", [{"name": "../up"}, {"promote": "maybe"}, {"recipe": Recipe(target="absent")}])
def test_wrong_input_stores_nothing(store, file, wrong):
    with pytest.raises(InputError):
        train(store, file(homes()), **{"recipe": PRICE, **wrong})
    assert not store.folder.exists()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("a/homes.csv.gz", "homes"),
        ("sales/*.csv", "sales"),
        ("sales/", "sales"),
        ("s3://bucket/rents.parquet", "rents"),
        (Upload("up.csv", b""), "up"),
        *((nameless, "price") for nameless in ("-", "*.csv", ".", object())),
    ],
)
def test_the_default_name(source, name):
    assert default_name([source], PRICE) == name


def test_retraining_keeps_accepting_what_was_accepted_and_reports_new_columns(store, file):
    before = {**homes(), "id": list(range(200)), "note": ["x"] * 200}
    before["age"] = [None, *before["age"][1:].tolist()]
    first = train(store, file(before), Recipe(target="price", l2=0.001, exclude=("note",)))
    after = {**homes(1), "id": list(range(200)), "note": ["y"] * 200, "rooms": np.arange(200) % 5}
    after["city"] = [city.replace("Lima", "Rome") for city in after["city"]]
    second = retrain(store, "homes", file(after))

    assert (second.live, second.previous.number, second.new_columns) == (True, 1, ("rooms",))
    assert second.version.fit.record.recipe == first.version.fit.record.recipe
    features = second.version.fit.model.features
    assert [(f.name, f.kind) for f in features] == [(f.name, f.kind) for f in first.version.fit.model.features]
    row = rows_of({"area": [80.0], "age": [None], "city": ["Lima"], "sold": before["sold"][:1]}, features)
    (notice,) = Predictor(second.version).predict(row).notices
    assert "average category" in str(notice)


def test_retraining_keeps_the_names_that_clients_use(store, file):
    train(store, file(homes()), PRICE)
    outcome = retrain(store, "homes", file({name.upper(): values for name, values in homes(1).items()}))
    record = outcome.version.fit.record
    assert (outcome.live, record.target.name, record.features[0].name) == (True, "price", "area")


@pytest.mark.parametrize(("name", "value"), [("age", None), ("age", 7), ("city", None), ("sold", None)])
def test_retraining_reports_a_feature_that_has_gone_blank(store, file, name, value):
    train(store, file(homes()), PRICE)
    for columns, expected in ((homes(1), []), ({**homes(1), name: [value] * 200}, [(name,)])):
        findings = retrain(store, "homes", file(columns), "never").version.fit.record.findings
        assert [each.columns for each in findings if each.code == "column_skipped"] == expected


def test_retraining_needs_a_live_version(store, file):
    with pytest.raises(NotFoundError):
        retrain(store, "homes", file(homes()))


def test_a_damaged_live_version_is_replaced_but_not_by_another_target(store, file):
    train(store, sources := file(homes()), PRICE)
    store.objects.put(key_of("homes", "fit", store.manifest("homes", 1).fit_id), [b"?"])
    with pytest.raises(DamagedError):
        retrain(store, "homes", sources)
    assert "predicts" in train(store, sources, Recipe(target="area")).held
    assert train(store, sources, PRICE).live


def test_a_live_version_of_a_newer_format_is_not_replaced(store, file):
    train(store, sources := file(homes()), PRICE)
    store.objects.put(key_of("homes", "fit", store.manifest("homes", 1).fit_id), [b'{"format": 99}'])
    assert "Upgrade Fitline" in train(store, sources, PRICE).held
