import gzip
import random
import shutil
import struct
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

import fitline
from fitline_models.monitoring.segments import ModelPaths
from fitline_models.registry.store import Store
from fitline_service.app import create_app
from fitline_service.settings import Settings
from fitline_service.telemetry import monitor, recorder
from fitline_service.telemetry.drift.counts import DAY, MAX_WINDOW_SECONDS, remove_spent_counts
from tests.support.building import fit_of
from tests.support.journalling import stop


def population(rng, count, numbers=4):
    """Bell-shaped, skewed, yes-or-no and counted numbers in turn, and a category."""
    kinds = (rng.normal, rng.lognormal, lambda size: rng.random(size) < 0.3, lambda size: rng.poisson(3, size))
    columns = {f"x{at}": kinds[at % 4](size=count).astype(float).tolist() for at in range(numbers)}
    return columns | {"city": rng.choice(["Oslo", "Rome", "Bern"], count, p=[0.5, 0.3, 0.2]).tolist()}


def train(store, rng, count, numbers=4):
    columns = population(rng, count, numbers)
    columns["y"] = (np.array(columns["x0"]) + rng.normal(size=count)).tolist()
    store.publish("m", fit_of(columns, "y", test_size=0, l2=0.1))
    return columns


def send(client, columns, batch=1000, **more):
    rows = list(zip(*columns.values(), strict=True))
    for start in range(0, len(rows), batch):
        body = {"columns": list(columns), "rows": rows[start : start + batch], **more}
        assert client.post("/predict", json=body).status_code == 200


def drift(client, query=""):
    return client.get(f"/models/m/drift{query}").json


def flagged(client):
    return [name for name, each in drift(client)["features"].items() if each["drifted"]]


@pytest.fixture
def rng():
    random.seed(0)  # The service draws its samples with this.
    return np.random.default_rng(0)


@pytest.mark.parametrize(("rows", "numbers"), [(50, 4), (50, 80), (2000, 80)])
def test_rows_like_the_training_rows_raise_no_flag(client, store, rng, rows, numbers):
    train(store, rng, rows, numbers)
    for count in (100, 100, 300, 1500):
        send(client, population(rng, count, numbers))
        assert drift(client)["enough_rows"]
        assert not drift(client)["drifted"]
    assert drift(client)["rows"] == 2000


@pytest.mark.parametrize("name", ["x0", "x1", "x2", "x3"])
@pytest.mark.parametrize(("sign", "batch"), [(1, 1000), (-1, 50), (1, 7)])
def test_a_shift_of_one_deviation_shows_in_1000_rows_however_many_came_before(client, store, rng, name, sign, batch):
    training = train(store, rng, 400)
    send(client, population(rng, 10_000))
    shifted = population(rng, 1000)
    shifted[name] = (shifted[name] + sign * np.std(training[name])).tolist()
    send(client, shifted, batch)
    assert flagged(client) == [name]
    assert drift(client)["prediction"]["drifted"] or name != "x0"
    assert f'"{name}"' in drift(client)["message"]
    assert drift(client)["features"][name]["change"]["direction"] == ("up" if sign > 0 else "down")


def test_single_rows_count(client, store, rng):
    train(store, rng, 400)
    send(client, population(rng, 150) | {"city": ["Bern"] * 150}, batch=1)
    assert drift(client)["rows"] == 150
    assert flagged(client) == ["city"]


def test_unseen_labels_and_missing_values_are_drift(client, store, rng):
    columns = population(rng, 400)
    columns["x0"][0] = None
    store.publish("m", fit_of(columns | {"y": rng.normal(size=400)}, "y", test_size=0))
    rows = population(rng, 400)
    rows["city"][::4], rows["x0"][::4] = ["Paris"] * 100, [None] * 100
    send(client, rows, unknown="average")
    assert flagged(client) == ["x0", "city"]


def test_it_says_how_far_a_feature_moved(client, store):
    store.publish("m", fit_of({"x": range(200), "city": ["a", "b"] * 100, "y": range(200)}, "y", test_size=0))
    send(client, {"x": range(100, 300), "city": ["a"] * 150 + ["b"] * 50})
    assert [each["change"]["message"] for each in drift(client)["features"].values()] == [
        "50% of rows are above 199, against 0% in training.",
        '75% of rows are "a", against 50% in training.',
    ]


@pytest.mark.parametrize(("on_error", "batch"), [("skip", 400), ("error", 200)])
def test_traffic_is_not_steady_when_half_its_rows_are_refused(client, store, rng, on_error, batch):
    train(store, rng, 400)
    columns = population(rng, 400)
    columns["city"][200:] = ["Paris"] * 200
    rows = list(zip(*columns.values(), strict=True))
    for start in range(0, 400, batch):
        client.post(
            "/predict", json={"columns": list(columns), "rows": rows[start : start + batch], "on_error": on_error}
        )
    document = drift(client)
    assert (document["drifted"], document["refused"]) == (True, {"rows": 200, "share": 0.5, "notable": True})
    assert "refused 50%" in document["message"]


def test_many_levels_are_counted_in_a_few_bins_that_name_no_label(app, client, store, rng):
    def customers(count):
        return [f"person-{each}" for each in (3000 * rng.random(count) ** 2).astype(int)]

    columns = {"who": customers(6000), "x": rng.normal(size=6000), "y": rng.normal(size=6000)}
    store.publish("m", fit_of(columns, "y", test_size=0, term=("auto",)))
    for who, expected in (
        (customers(2000), []),
        (["person-7"] * 600, ["who"]),
        ([f"new-{at}" for at in range(600)], ["who"]),
    ):
        send(client, {"who": who, "x": rng.normal(size=len(who)).tolist()})
        assert (flagged(client), "person" in str(drift(client))) == (expected, False)
    assert drift(client)["features"]["who"]["change"]["values"] == "new labels"
    stop(app)
    (written,) = (gzip.decompress(each.read_bytes()) for each in store.folder.rglob("drift/*"))
    assert (len(written) < 5000, b"person" in written) == (True, False)


def test_the_index_is_the_textbooks_when_rows_are_many(client, store):
    store.publish("m", fit_of({"city": ["a", "b"] * 2000, "y": [1, 2] * 2000}, "y", test_size=0))
    send(client, {"city": ["a", "a", "a", "a", "b"] * 400}, batch=2000)
    textbook = 0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5)
    assert drift(client)["features"]["city"]["psi"] == pytest.approx(textbook, rel=0.01)


def test_a_sample_stands_for_a_large_patterned_batch(client, store):
    store.publish("m", fit_of({"city": ["a", "b"] * 200, "y": [1, 2] * 200}, "y", test_size=0))
    send(client, {"city": ["a", "b"] * 32_768}, batch=16_384)
    assert drift(client)["rows"] == 65_536
    assert drift(client)["features"]["city"]["psi"] < 0.05


def test_too_few_rows_say_so(client, store, rng):
    train(store, rng, 400)
    assert drift(client)["rows"] == 0
    send(client, population(rng, 20) | {"x0": [99.0] * 20})
    assert client.post("/predict", json={"rows": [{"x0": 1}] * 200}).status_code == 422
    document = drift(client)
    assert (document["rows"], document["enough_rows"], document["drifted"]) == (20, False, False)
    assert document["features"]["x0"]["psi"] is None
    assert "Too few rows" in document["message"]


def test_a_version_that_is_not_live_has_only_its_own_counts(client, store, rng):
    train(store, rng, 400)
    send(client, population(rng, 120))
    train(store, rng, 400)
    send(client, population(rng, 30))
    send(client, population(rng, 7), version=1)
    assert (drift(client)["version"], drift(client)["rows"]) == (2, 150)
    assert drift(client, "?version=1")["rows"] == 127
    assert [drift(client, f"?version={each}")["status"] for each in (3, "x")] == [404, 422]


def days_later(monkeypatch, days):
    for module in (recorder, monitor):
        monkeypatch.setattr(module, "time", lambda: time.time() + days * DAY)


def test_30_rows_a_day_are_judged_over_a_longer_window_through_nightly_retrains(client, store, rng, monkeypatch):
    for day in range(16):
        days_later(monkeypatch, day)
        train(store, rng, 400)
        send(client, population(rng, 30) | ({"city": ["Bern"] * 30} if day >= 8 else {}))
        document = drift(client)
        assert (document["rows"], document["enough_rows"]) == (30 * (day + 1), day >= 3)
        assert day >= 8 or not document["drifted"]
    assert (flagged(client), document["window_seconds"]) == (["city"], 16 * DAY)


@pytest.mark.parametrize("name", ["x0", "x1", "x2", "x3", "city"])
def test_a_retrain_ends_an_alert_only_if_it_took_in_the_change(client, store, rng, name):
    def moved(columns):
        if name == "city":
            return columns | {name: [each.replace("Oslo", "Paris") for each in columns[name]]}
        return columns | {name: (np.array(columns[name]) + np.std(training[name]) * 1.5).tolist()}

    training = train(store, rng, 1000)
    send(client, moved(population(rng, 1000)), unknown="average")
    train(store, rng, 1000)
    assert (drift(client)["version"], flagged(client)) == (2, [name])
    assert f'feature="{name}",kind' in next(
        each for each in client.get("/metrics").text.splitlines() if "_drifted" in each and each.endswith("1.0")
    )
    store.publish("m", fit_of(moved(population(rng, 1000)) | {"y": rng.normal(size=1000)}, "y", test_size=0))
    send(client, moved(population(rng, 500)))
    assert flagged(client) == []


def test_a_retrain_raises_no_alarm_of_its_own(client, store, rng):
    def table(count):
        spiked = np.where(rng.random(count) < 0.8, 0, rng.lognormal(size=count))
        return population(rng, count, 8) | {
            "spiked": spiked.tolist(),
            "rare": rng.zipf(2, count).clip(0, 9).astype(str).tolist(),
        }

    for extra in ({}, {}, {"new": rng.normal(size=300).tolist()}):
        store.publish("m", fit_of(table(300) | extra | {"y": rng.normal(size=300)}, "y", test_size=0))
        if drift(client)["version"] == 1:
            send(client, table(2000), unknown="average")
        assert (drift(client)["rows"], flagged(client)) == (2000, [])
    assert drift(client)["features"]["new"]["psi"] is None


def test_a_restored_store_may_give_a_number_to_a_version_with_other_columns(client, store, rng, tmp_path):
    root = Path(store.location)
    train(store, rng, 400)
    shutil.copytree(root / "models", backup := tmp_path / "backup")
    train(store, rng, 400)
    send(client, population(rng, 200))
    assert (drift(client)["version"], drift(client)["rows"]) == (2, 200)

    (root / "models").rename(tmp_path / "undone")
    backup.rename(root / "models")
    shutil.rmtree(root / "changes")
    assert drift(client)["version"] == 1
    train(Store(root), rng, 400, numbers=2)
    send(client, population(rng, 100, numbers=2))
    assert (drift(client)["version"], drift(client)["rows"], flagged(client)) == (2, 300, [])


def test_counts_outlast_a_server_and_add_up_over_replicas(store, rng):
    train(store, rng, 400)
    apps = [create_app(Settings(store=store.location, host="127.0.0.1", access_log=False)) for _ in range(3)]
    for app in apps[:2]:
        send(app.test_client(), population(rng, 60) | {"city": ["Bern"] * 60})
        stop(app)
    for app in apps:
        assert (drift(app.test_client())["rows"], flagged(app.test_client())) == (120, ["city"])
    assert 'fitline_drift_rows{model="m",version="1"} 120' in apps[2].test_client().get("/metrics").text

    home = ModelPaths(store, "m", store.state("m").identity)
    remove_spent_counts(home, time.time() + 2 * DAY)
    assert len(store.objects.list(home.key("drift"))) == 2
    remove_spent_counts(home, time.time() + MAX_WINDOW_SECONDS)
    assert not store.objects.list(home.key("drift"))


def seasonal(rng, start, count, dated):
    days = np.arange(start, start + count)
    columns = {"temp": (10 - 10 * np.cos(days / 365 * 2 * np.pi) + rng.normal(0, 2, count)).tolist()}
    columns |= {"season": [str(day % 365 // 92) for day in days], "wind": rng.normal(size=count).tolist()}
    return columns | ({"day": [date(2020, 1, 1) + timedelta(int(day)) for day in days]} if dated else {})


def sendable(columns):
    return {name: list(map(str, values)) if name == "day" else values for name, values in columns.items()}


@pytest.mark.parametrize("dated", [False, True])
def test_seasons_and_dates_that_move_on_are_no_drift_but_news_still_is(client, store, rng, dated):
    columns = seasonal(rng, 0, 1095, dated)
    store.publish("m", fit_of(columns | {"y": np.array(columns["temp"]) + np.arange(1095) / 10}, "y", test_size=0))
    for start in range(1095, 1825, 73):
        send(client, sendable(seasonal(rng, start, 73, dated)))
        assert not drift(client)["drifted"]
    later = sendable(seasonal(rng, 1825, 600, dated))
    later |= {"temp": [32 + 1.8 * each for each in later["temp"]], "wind": [each + 1 for each in later["wind"]]}
    send(client, later | ({"day": ["1970-01-01"] * 600} if dated else {}))
    assert flagged(client) == ["temp", "wind", *["day"] * dated]


def test_a_real_seasonal_file_in_order_is_no_drift(client, store, reference_data):
    file = reference_data / "tables" / "bike_day.csv"
    fitline.train(file, target="cnt", exclude=["casual", "registered"], name="m", store=store.location)
    header, *lines = file.read_text().splitlines()
    for start in range(0, len(lines), 100):
        assert (
            client.post(
                "/predict", data="\n".join([header, *lines[start : start + 100]]), content_type="text/csv"
            ).status_code
            == 200
        )
        assert (drift(client)["enough_rows"], drift(client)["drifted"]) == (True, False)


def test_old_rows_are_forgotten(client, store, rng, monkeypatch):
    train(store, rng, 400)
    send(client, population(rng, 200) | {"x0": [99.0] * 200})
    assert flagged(client) == ["x0"]
    days_later(monkeypatch, MAX_WINDOW_SECONDS / DAY)
    assert drift(client)["rows"] == 0
    send(client, population(rng, 150))
    assert (drift(client)["rows"], flagged(client)) == (150, [])


def test_no_value_reaches_the_disk(app, client, store, rng):
    train(store, rng, 400)
    send(client, population(rng, 1) | {"x0": [0.123456789], "city": ["Private"]}, unknown="average")
    assert drift(client)["rows"] == 1
    stop(app)
    (written,) = (gzip.decompress(each.read_bytes()) for each in store.folder.rglob("drift/*"))
    for value in (b"0.123456789", struct.pack("<d", 0.123456789), struct.pack(">d", 0.123456789), b"Private"):
        assert value not in written


def test_drift_can_be_turned_off(store, rng):
    train(store, rng, 400)
    client = create_app(Settings(store=store.location, host="127.0.0.1", drift=False, access_log=False)).test_client()
    send(client, population(rng, 200))
    assert (drift(client)["enabled"], drift(client)["rows"]) == (False, 0)
