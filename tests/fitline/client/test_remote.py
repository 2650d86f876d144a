"""What only a service as the store can get wrong. tests/fitline/cli runs the commands themselves against one."""

import io
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import requests

import fitline
from fitline.cli import run
from fitline.client import connect
from fitline_models.registry.claims import claim_next
from fitline_models.registry.jobs import Jobs
from fitline_models.registry.store import Store
from fitline_models.registry.store.codec import encode
from fitline_models.registry.store.snapshot import MEDIA_TYPE, redacted, snapshot_of
from fitline_trainer.jobs.job_process import checked_upload, run_job
from fitline_trainer.progress import Progress
from tests.support.serving import TOKEN
from tests.support.threaded_service import READ_TOKEN, threaded_service

HOMES = Path(__file__).parents[3] / "examples" / "homes.csv"
FROZEN = Path(__file__).parents[2] / "models" / "registry" / "store"

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.fixture
def url(store, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FITLINE_TOKEN", TOKEN)
    with threaded_service(store) as address:
        yield address


def as_reader(monkeypatch):
    monkeypatch.delenv("FITLINE_TOKEN")
    monkeypatch.setenv("FITLINE_READ_TOKEN", READ_TOKEN)


def a_frame():
    frame = pd.read_csv(HOMES, parse_dates=["sold"]).astype({"rooms": "category"})
    return {"data": frame.set_index(pd.Index(np.random.default_rng(0).normal(size=len(frame)), name="plot"))}


def partitions():
    for (city,), rows in pl.read_csv(HOMES).group_by("city"):
        Path(f"sales/city={city}").mkdir(parents=True)
        rows.drop("city").write_csv(f'sales/city={city}/é "0".csv', separator=";", decimal_comma=True)
    return {"data": "sales"}


def a_query():
    with closing(sqlite3.connect("homes.db")) as database:
        pd.read_csv(HOMES).to_sql("homes", database, index=False)
    return {"data": "sqlite:///homes.db", "query": "SELECT * FROM homes"}


@pytest.mark.parametrize("source", [a_frame, partitions, a_query])
def test_any_source_trains_the_model_that_it_would_on_a_folder(url, source):
    given = source()
    here, there = (fitline.train(target="price", store=store, **given).record for store in ("here", url))
    assert {**there, "created_at": None} == {**here, "created_at": None}


def test_a_jobs_error_is_the_one_that_a_folder_raises(url):
    Path("a.csv").write_text(HOMES.read_text())
    Path("b.csv").write_text(HOMES.read_text() + "80,3,Oslo,2024-01-01,8o\n")
    Path("c.csv").write_text("area,price\n1,\0\n")
    for data, options in (
        (["a.csv", "b.csv"], {}),
        ("c.csv", {}),
        ("a.csv", {"optimizer": "batch", "learning_rate": 50}),
    ):
        raised = []
        for store in ("here", url):
            with pytest.raises(fitline.InputError) as caught:
                fitline.train(data, "price", store=store, **options)
            kinds = [each for each in caught.type.__mro__ if hasattr(fitline, each.__name__)]
            raised.append((kinds, str(caught.value), caught.value.remedies, getattr(caught.value, "faults", ())))
        assert raised[0] == raised[1]


def test_a_reader_predicts_the_same_and_gets_no_training_row(url, store, monkeypatch):
    homes = pl.read_csv(HOMES).with_columns(note=pl.format("secret {}", pl.int_range(pl.len())))
    own = fitline.train(homes, "price", name="homes", store=store.location, feature=["area", "city"])
    as_reader(monkeypatch)
    theirs = fitline.load("homes", store=url)
    assert (theirs.record, str(theirs)) == (own.record, str(own))
    assert theirs.predict(homes, interval=0.9).to_polars().equals(own.predict(homes, interval=0.9).to_polars())
    prices = [f"{float(each)}" for each in homes["price"].sort()[1:-1]]
    for snapshot, least, most in ((snapshot_of(store, "homes"), 200, 240), (connect(url).snapshot("homes"), 0, 0)):
        assert least <= sum(each.encode() in encode(snapshot) for each in prices) <= most
    assert connect(url).snapshot("homes").columns is None
    with pytest.raises(fitline.StoreError, match="read token cannot do this"):
        fitline.retrain("homes", homes, store=url)


def test_a_reader_forecasts_the_same_totals_without_the_backtests_rows(url, store, monkeypatch):
    own = fitline.train(FROZEN / "format_2" / "monthly.csv", "sales", store=store.location, term="auto")
    as_reader(monkeypatch)
    ours, theirs = (each.forecast(3, interval=0.8, total_by=[]) for each in (own, fitline.load("monthly", store=url)))
    assert theirs.upper == pytest.approx(ours.upper, rel=1e-6)
    kept, sent = (
        each.version.fit.timeline for each in (snapshot_of(store, "monthly"), connect(url).snapshot("monthly"))
    )
    assert (sent.history, sent.backtests) == (None, ())
    assert not np.isin(kept.errors, sent.errors).any()


def test_only_the_admin_downloads_the_labels_of_many_levels(url, store, monkeypatch):
    draw = np.random.default_rng(0)
    who = draw.integers(0, 400, 4000)
    frame = pl.DataFrame({"customer": [f"Person {each}" for each in who], "spent": who % 7 + draw.normal(size=4000)})
    fitline.train(frame.with_columns(age=draw.normal(size=4000)), "spent", store=store.location, term="auto")
    assert fitline.load("spent", store=url).predict({"customer": "Person 6", "age": 0})[0] == pytest.approx(6, abs=1)
    as_reader(monkeypatch)
    with pytest.raises(fitline.StoreError, match='labels of "customer" that only the admin') as caught:
        fitline.load("spent", store=url)
    assert "Person" not in str(caught.value)
    assert connect(url).record("spent", 1)["target"] == "spent"


def test_a_reader_gets_no_rare_label_and_yet_predicts_it_the_same(url, store, monkeypatch):
    who = [f"Shop {each % 30}" for each in range(600)] + [f"Person {each}" for each in range(40)]
    frame = pl.DataFrame({"who": who, "spent": np.random.default_rng(0).normal(size=640)})
    own = fitline.train(frame, "spent", store=store.location)
    as_reader(monkeypatch)
    assert b"Person 39" in encode(snapshot_of(store, "spent"))
    assert b"Person" not in encode(connect(url).snapshot("spent"))
    assert fitline.load("spent", store=url).predict(frame) == own.predict(frame)


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_every_kind_of_version_passes_the_check_of_an_upload(url, folder):
    source, service = connect(FROZEN / folder / "store"), connect(url)
    for model in source.list_models().models:
        if model.live_version:
            original = source.snapshot(model.name)
            added = service.add(original, "auto", Progress())
            assert (added.live, encode(added.version.fit)) == (True, encode(original.version.fit))


@pytest.mark.parametrize(
    ("file", "target", "options"),
    [
        ("monthly.csv", "sales", {"term": "auto"}),
        ("homes.csv", "price", {"term": "auto", "categorical": "area", "cluster": "age"}),
        ("homes.csv", "visits", {"loss": "tweedie", "exposure": "area"}),
    ],
)
def test_so_does_what_this_release_trains(file, target, options, store):
    name = fitline.train(FROZEN / "format_2" / file, target, store=store.location, **options).name
    assert checked_upload(encode(snapshot_of(store, name))).version.name == name


def test_a_copy_there_and_back_still_knows_its_training_rows(url, store, monkeypatch):
    fitline.train(pl.read_csv(HOMES).with_row_index("ref"), "price", id="ref", store="here")
    for source, target in (("here", url), (url, "back")):
        assert run(["copy", "price", "--store", source, "--to", target]) == 0
    before, after = (connect(each).snapshot("price", to_copy=True).training_rows for each in ("here", "back"))
    assert (len(after), after.tobytes()) == (8 * 240, before.tobytes())
    as_reader(monkeypatch)
    assert run(["copy", "price", "--store", url, "--to", "theirs"]) == 1
    assert not Path("theirs").exists()


def with_fit(snapshot, **changes):
    return encode(replace(snapshot, version=replace(snapshot.version, fit=replace(snapshot.version.fit, **changes))))


def with_coefficients(snapshot, change):
    model = snapshot.version.fit.model
    return with_fit(snapshot, model=replace(model, coefficients=change(model.coefficients)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda sound: encode(sound)[:-9],
        lambda sound: encode(sound.version.fit),
        lambda sound: encode(sound, redacted),
        lambda sound: with_fit(sound, constant="1; DROP TABLE homes"),
        lambda sound: with_fit(sound, reference=replace(sound.version.fit.reference, numbers=())),
        lambda sound: with_coefficients(sound, lambda values: values[:2]),
        lambda sound: with_coefficients(sound, lambda values: values * np.nan),
    ],
)
def test_an_uploaded_version_is_checked_before_it_is_stored(admin, store, tmp_path, spoil):
    sound = snapshot_of(Store(FROZEN / "format_2" / "store"), "poisson")
    job = admin.post("/jobs", data={"file": (io.BytesIO(spoil(sound)), "visits.json", MEDIA_TYPE)}).json
    run_job(jobs := Jobs(store), claim_next(jobs).job, tmp_path, Progress())
    assert (jobs.get(job["id"]).error_type, store.models()) == ("UnreadableError", [])


def test_stale_confirmations_are_refused_over_http(url, store):
    for _ in range(3):
        fitline.train(HOMES, "price", store=store.location)
    store.delete("homes", 2)
    headers = {"Authorization": f"Bearer {TOKEN}"}
    assert requests.post(f"{url}/models/homes/rollback", json={"to_version": 2}, headers=headers).status_code == 409
    with pytest.raises(fitline.ConflictError, match="has gained version 3"):
        connect(url).remove_model("homes", 1)
    assert (store.state("homes").live, store.state("homes").versions) == (3, (1, 3))
