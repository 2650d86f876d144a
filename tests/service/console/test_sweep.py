import json
import re

import numpy as np
import pytest

from fitline.cli import run
from fitline_models.model.recipe import Recipe
from fitline_trainer.pipeline import fit_sources
from tests.support.building import write_csv


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys, homes):
    monkeypatch.chdir(tmp_path)

    def sweep(*options, columns=None):
        write_csv(tmp_path / "data.csv", columns or {"area": homes["area"], "price": homes["price"]})
        code = run(["sweep", "data.csv", "--target", "price", "--output", "sweep.html", *options])
        out, err = capsys.readouterr()
        return code, json.loads(out)["trials"] if code == 0 and "--json" in options else out or err

    return sweep


def test_learning_rates_are_slow_good_and_diverged(sweep, tmp_path):
    code, (slow, good, wild) = sweep("--learning-rate", "0.0001,0.01,1", "--json")
    assert code == 0
    assert slow["metrics"]["train"]["rmse"] > 1.5 * good["metrics"]["train"]["rmse"]
    assert good["coefficients"]["area"] == pytest.approx(31, rel=0.1)
    assert (wild["value"], wild["outcome"], wild["metrics"]) == (1, "diverged", None)
    assert "1 (diverged)" in (tmp_path / "sweep.html").read_text(encoding="utf-8")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["data.csv", "sweep.html"]


@pytest.mark.parametrize("option", ["--init-weight", "--init-bias"])
def test_every_start_reaches_the_same_fit(sweep, option, tmp_path):
    _, trials = sweep(option, "-50,0,900", "--json")
    assert [trial["value"] for trial in trials] == [-50, 0, 900]
    assert "The paths over the loss" in (tmp_path / "sweep.html").read_text(encoding="utf-8")
    assert [trial["intercept"] for trial in trials] == pytest.approx([trials[1]["intercept"]] * 3, rel=1e-3)


def drawn(page, title):
    blocks = re.findall(r'<script type="application/json">(.*?)</script>', page.read_text(encoding="utf-8"))
    return next(figure for figure in map(json.loads, blocks) if figure["title"] == title)


def test_a_descent_that_arrives_at_once_is_not_squeezed_against_the_axis(sweep, tmp_path):
    sweep("--init-bias", "-50,900")
    assert drawn(tmp_path / "sweep.html", "Loss by epoch")["x"]["span"][1] < 10


def test_a_diverging_loss_leaves_the_picture_for_good(sweep, tmp_path):
    sweep("--batch-size", "100", "--learning-rate", "0.01,2.1,1e9")
    figure = drawn(tmp_path / "sweep.html", "Loss by epoch")
    *inside, last = figure["layers"][1]["y"]
    assert max(inside) <= figure["y"]["span"][1] < last
    assert "With 1e9 it diverged at once" in figure["caption"]


def test_each_trial_is_the_fit_that_training_would_give(sweep, homes):
    _, trials = sweep("--l2", "0,1,auto", "--json", columns=homes)
    for trial in trials:
        fit = fit_sources(["data.csv"], Recipe(target="price", l2=trial["value"]))
        assert trial["coefficients"] == fit.record.coefficients


def test_huber_resists_outliers(sweep):
    x = np.arange(60.0) * 1.5
    columns = {"x": x, "price": 2 * x + np.sin(x) + 900 * (x > 85)}
    _, (squared, huber) = sweep("--loss", "squared,huber", "--json", columns=columns)
    assert squared["coefficients"]["x"] > 4
    assert huber["coefficients"]["x"] == pytest.approx(2, abs=0.05)


def test_a_high_degree_overfits(sweep):
    random = np.random.default_rng(2)
    x = random.uniform(0, 1, 26)
    columns = {"x": x, "price": np.sin(2 * np.pi * x) + random.normal(0, 0.15, 26)}
    _, trials = sweep("--degree", "1,2,3,14", "--split", "last", "--json", columns=columns)
    train, test = ([trial["metrics"][rows]["rmse"] for trial in trials] for rows in ("train", "test"))
    assert train == sorted(train, reverse=True)
    assert np.argmin(test) == 2


def test_the_table_fits_a_terminal(sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    _, out = sweep("--learning-rate", "0.0001,0.01,1")
    rows = [line.split() for line in out.splitlines()[3:6]]
    assert [row[0] for row in rows] == ["0.0001", "0.01", "1"]
    assert "training loss is lowest with 0.01" in " ".join(out.split())


@pytest.mark.parametrize(
    "options",
    [
        ("--optimizer", "auto,batch,minibatch", "--learning-rate", "0.1", "--batch-size", "8"),
        ("--loss", "squared,quantile", "--quantile", "0.9"),
        ("--quantile", "0.1,0.9"),
        ("--batch-size", "1,50"),
        ("--test-size", "0,0.3"),
        ("--learning-rate", "50,90"),
        ("--degree", "1,2", "--no-points"),
    ],
    ids=" ".join,
)
def test_options_that_need_each_other_are_completed(sweep, options):
    code, trials = sweep(*options, "--json")
    assert (code, len(trials)) == (0, options[1].count(",") + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--degree", "2"), "Give one option several values"),
        (("--degree", "1,2", "--l2", "0,1"), "one at a time"),
        (("--degree", "1,1"), "2 to 24 different values"),
        (("--degree", "1,x"), "--degree"),
        (("--learning-rate", "0.1,1", "--optimizer", "auto"), "tunes itself"),
    ],
)
def test_wrong_options_are_explained(sweep, tmp_path, options, message):
    code, said = sweep(*options)
    assert code == 2
    assert message in said
    assert not (tmp_path / "sweep.html").exists()
