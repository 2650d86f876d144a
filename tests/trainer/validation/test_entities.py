"""Scores say whom they hold for, where rows repeat a firm or a worker."""

from dataclasses import replace

import numpy as np
import pytest

from fitline_models.model.recipe import Recipe
from fitline_models.registry.store.snapshot import Snapshot
from fitline_models.reporting.verdict import verdict
from fitline_trainer.pipeline import fit_sources
from fitline_trainer.validation.entities import find_entity
from tests.support.building import dataset_of, rows_of, version_of, write_csv


def firms(count=40, each=30, seed=0, traits=24):
    """Only the first trait matters, and each firm has an effect of its own. New firms can get an R² of 0.43."""
    random, firm = np.random.default_rng(seed), np.arange(count).repeat(each)
    described, (x, noise) = random.normal(size=(traits, count))[:, firm].round(3), random.normal(size=(2, len(firm)))
    y = x + 0.7 * described[0] + random.normal(size=count)[firm] + noise
    names = {"firm": [f"F{seed}-{at}" for at in firm]}
    return names | {f"d{at}": values for at, values in enumerate(described)} | {"x": x, "y": y}


def fitted(tmp_path, columns, **options):
    return fit_sources([write_csv(tmp_path / "firms.csv", columns)], Recipe(target="y", **options))


def r2_for_new_firms(fit):
    new = firms(1000, 2, seed=1)
    return 1 - np.mean((fit.model.predict(rows_of(new, fit.model.features)) - new["y"]) ** 2) / new["y"].var()


@pytest.mark.parametrize("named", ["feature", "excluded", "absent"])
def test_the_verdict_gives_both_figures(tmp_path, named):
    columns = {name: values for name, values in firms().items() if (name, named) != ("firm", "absent")}
    fit = fitted(tmp_path, columns, exclude=("firm",) * (named == "excluded"))
    ((name, new),) = fit.record.metrics.new_entities.items()
    assert name == ("d0" if named == "absent" else "firm")
    assert max(new.r2, r2_for_new_firms(fit)) < fit.record.metrics.test.r2 - 0.25
    assert f"for a new {name}, R² is {new.r2:.2f}" in verdict(fit).replace("−", "-")


@pytest.mark.parametrize("options", [{}, {"exclude": ("firm",)}, {"exclude": ("firm",), "cluster": "firm"}])
def test_auto_does_not_memorise_firms_by_their_traits(tmp_path, options):
    assert r2_for_new_firms(fitted(tmp_path, firms(), term=("auto",), **options)) > 0.2


def test_many_levels_get_the_figure_of_a_new_one(tmp_path):
    fit = fitted(tmp_path, firms(600, 8, traits=1), term=("auto",))
    assert fit.record.metrics.test.r2 > 0.6
    assert fit.record.metrics.new_entities["firm"].r2 == pytest.approx(0.43, abs=0.07)


@pytest.mark.parametrize("names", [["firm", "name"], ["patient"]])
def test_the_figure_holds_for_two_names_of_one_entity_and_for_a_number(tmp_path, names):
    columns = firms(600, 8, traits=1)
    labels = {"firm": columns["firm"], "name": [f"{each} Ltd" for each in columns["firm"]]}
    labels["patient"] = np.arange(600).repeat(8)
    fit = fitted(tmp_path, {name: (columns | labels)[name] for name in [*names, "x", "y"]}, term=("auto",))
    assert fit.record.metrics.new_entities[names[0]].r2 == pytest.approx(0.29, abs=0.07)
    version = replace(version_of({"x": [1, 2], "y": [3, 5]}, "y"), fit=fit)
    assert Snapshot(version, True, None, ()).private_features() == names


@pytest.mark.parametrize("twice", [False, True])
def test_rows_that_are_equal_by_chance_are_split_and_repeated_entries_are_not(tmp_path, twice):
    random = np.random.default_rng(0)
    segment = np.arange(1500).repeat(2) if twice else random.integers(0, 20, 3000)
    y = random.random(1500).repeat(2) < 0.5 if twice else random.random(3000) < segment / 20
    fit = fitted(tmp_path, {"segment": [f"s{each}" for each in segment], "y": y * 1}, term=("auto",) * twice)
    assert fit.record.metrics.test.auc == pytest.approx(0.5 if twice else 0.83, abs=0.04)


def test_nothing_is_said_where_new_ones_fare_as_well(tmp_path):
    columns = firms(traits=2)
    columns["y"] = columns["x"] + columns["d0"] + np.random.default_rng(1).normal(size=1200)
    assert fitted(tmp_path, columns).record.metrics.new_entities is None


def test_a_number_and_its_own_functions_are_no_entity():
    day = np.random.default_rng(0).integers(0, 365, 2000) + 0.0
    dataset = dataset_of({"day": day, "sin": np.sin(day / 58), "month": day // 31, "y": np.arange(2000)}, "y")
    assert find_entity(dataset.features, dataset.parts[0].load()) is None


@pytest.mark.parametrize("split", ["random", "last"])
def test_a_cluster_groups_scores_margins_and_intervals(tmp_path, split):
    order = np.random.default_rng(0).permutation(3000)
    columns = {name: np.array(values)[order] for name, values in firms(100, traits=70).items()}
    plain, grouped = (
        fitted(tmp_path, columns, exclude=("firm",), split=split, **options) for options in ({}, {"cluster": "firm"})
    )
    assert grouped.record.metrics.test.r2 < 0.25 < 0.5 < plain.record.metrics.test.r2
    assert "whose firm it had not seen" in verdict(grouped)
    assert grouped.evaluation.r2_error > 5 * plain.evaluation.r2_error
    assert (grouped.uncertainty.method, plain.uncertainty.method) == ("calibrated", "student_t")


def test_wages(reference_data):
    def scores(**options):
        recipe = Recipe(target="wage", term=("auto",), **options)
        return fit_sources([reference_data / "tables/wages.csv"], recipe).record.metrics

    known, grouped = scores(), scores(cluster="worker")
    assert known.test.r2 > 0.75
    assert (known.new_entities["worker"].r2, grouped.test.r2) == pytest.approx((0.53, 0.53), abs=0.1)
