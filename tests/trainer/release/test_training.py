import sqlite3
from contextlib import closing
from importlib.metadata import version

import numpy as np
import pytest

from fitline_models.core.errors import ConflictError, InputError, NotFoundError
from fitline_models.inference.prediction import Predictor
from fitline_models.io.sources.source import Upload, with_query
from fitline_models.model.recipe import Recipe
from fitline_models.registry.store.codec import DamagedError
from fitline_models.registry.store.reader import key_of
from fitline_trainer.pipeline import default_name, fit_sources, retrain, train
from fitline_trainer.progress import Progress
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


def test_a_retraining_that_needs_another_option_says_how_to_give_it(store, file):
    train(store, file(columns := homes()), PRICE)
    sources = file(columns | {"area": [-999, *columns["area"][1:]]})
    with pytest.raises(InputError, match=r"(?s)--na -999.*\nA retraining cannot .* --name homes,.* homes:1 --json"):
        retrain(store, "homes", sources)
    train(store, sources, Recipe(target="price", na=("-999",)), promote="always")
    assert retrain(store, "homes", sources).live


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
    assert second.version.fit.record.recipe.l2 == 0.001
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


def test_after_a_rollback_retrainings_are_held_until_someone_promotes(store, file):
    train(store, sources := file(homes()), PRICE)
    retrain(store, "homes", sources)
    store.rollback("homes")
    store.delete("homes", 2)
    for _ in range(2):
        assert "rolled back to version 1" in retrain(store, "homes", sources).held
    store.promote("homes", 1)
    assert retrain(store, "homes", sources).live


class While(Progress):
    def __init__(self, act):
        self._act = act

    def advance(self, stage, done):
        if stage == "Storing":
            self._act()


def test_a_retraining_that_is_under_way_undoes_neither_a_rollback_nor_a_deletion(store, file):
    for _ in range(2):
        train(store, sources := file(homes()), PRICE)
    assert "rolled back" in retrain(store, "homes", sources, progress=While(lambda: store.rollback("homes"))).held
    with pytest.raises(ConflictError, match="was deleted"):
        retrain(store, "homes", sources, progress=While(lambda: store.delete_model("homes")))
    assert store.models() == []


def test_a_version_names_its_release_its_files_and_its_parent(store, file):
    first = train(store, file(homes()), PRICE).version.fit.record.provenance
    second = retrain(store, "homes", file(homes(rows=20_000)) * 2).version.fit.record.provenance
    assert (first.release, first.sources, first.retrained_from) == (version("fitline"), ("homes.csv",), None)
    assert (second.retrained_from, first.distinct_rows) == (1, 200)
    assert second.distinct_rows == pytest.approx(20_000, rel=0.05)


def test_a_database_is_named_without_its_folder_or_settings(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "sales.db")) as database, database:
        database.execute("CREATE TABLE homes (area, price)")
        database.executemany("INSERT INTO homes VALUES (?, ?)", [(n % 7, n * n) for n in range(30)])
    version = train(store, with_query([f"sqlite:///{tmp_path}/sales.db"], "SELECT * FROM homes"), PRICE).version
    assert (version.name, version.fit.record.provenance.sources) == ("sales", ("sales.db",))


def test_a_retrained_versions_recipe_makes_it_again(store, file):
    zones = [str(row % 3) for row in range(200)]
    before = {**homes(), "zone": ["north"] * 100 + ["south"] * 100, "note": ["x"] * 200}
    train(store, file(before), Recipe(target="price", exclude=("note",)))
    sources = file({**homes(1), "zone": zones, "rooms": np.arange(200) % 5, "age": [7] * 200})
    record = retrain(store, "homes", sources, "never").version.fit.record
    again = fit_sources(sources, record.recipe).record
    assert (again.coefficients, again.metrics) == (record.coefficients, record.metrics)
    assert fit_sources(sources, PRICE).record.coefficients != record.coefficients


@pytest.mark.parametrize(("typed", "reported"), [((), True), (("area", "age"), False)])
def test_a_constant_column_is_reported_once_it_varies(store, file, typed, reported):
    train(store, file({**homes(), "pool": [0] * 200}), Recipe(target="price", feature=typed))
    for pool, expected in (([0] * 200, False), (np.arange(200) % 2, reported), (np.arange(200) % 2, reported)):
        findings = retrain(store, "homes", file({**homes(), "pool": pool})).version.fit.record.findings
        assert any("pool" in each.columns for each in findings) == expected
