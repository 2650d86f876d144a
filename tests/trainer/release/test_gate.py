import numpy as np
import pytest
from scipy import stats

from fitline_models.core.documents import as_json
from fitline_models.model.holdout import row_keys
from fitline_models.model.recipe import Recipe
from fitline_models.registry.store.snapshot import snapshot_of
from fitline_trainer.pipeline import retrain, train
from fitline_trainer.progress import Progress
from fitline_trainer.release.evidence import compare
from fitline_trainer.release.gate import judge
from tests.support.building import dataset_of, fit_of, rows_of, write_csv
from tests.support.stores import homes

HOMES = homes(rows=500)


def changed(**columns):
    return {**HOMES, **columns}


def shuffled(columns):
    return {**columns, "price": np.random.default_rng(0).permutation(columns["price"])}


@pytest.fixture
def after(store, tmp_path):
    """Trains the live version, and then a new one. Each is its columns and its options."""

    def run(new_columns, new=None, live_columns=HOMES, live=None):
        for columns, options in ((live_columns, live), (new_columns, new)):
            recipe = Recipe(**{"target": "price", **(options or {})})
            outcome = train(store, [write_csv(tmp_path / "homes.csv", columns)], recipe)
        return outcome

    return run


def test_a_held_version_is_stored_with_its_reason(store, after):
    outcome = after(HOMES, {"target": "area"})
    assert (outcome.live, outcome.held) == (False, 'It predicts "area", and the live version predicts "price".')
    assert as_json(snapshot_of(store, "homes", 2).record())["held"] == outcome.held
    assert store.load("homes").number == 1


@pytest.mark.parametrize(
    ("columns", "options", "reason"),
    [
        (HOMES, {"optimizer": "batch", "epochs": 2}, "did not converge"),
        (changed(rooms=np.arange(500) % 7), {}, 'needs the new feature "rooms"'),
        (changed(age=(HOMES["age"] // 20).astype(int)), {"categorical": ("age",)}, "is now a category"),
        (changed(city=[city.replace("Lima", "Rome") for city in HOMES["city"]]), {}, 'no longer takes "Lima"'),
        (HOMES, {"l2": 0.001, "test_size": 0}, "gives no intervals"),
        (HOMES, {"l2": 1.0}, "clearly worse"),
        (HOMES, {"l2": 1.0, "split": "last"}, "clearly worse"),
        (HOMES, {"exclude": ("area",)}, "clearly worse"),
        (HOMES, {"exclude": ("area",), "test_size": 0}, "clearly worse"),
        (changed(price=np.zeros(500)), {}, "one value in every row"),
        (shuffled(HOMES), {}, "shuffled"),
        (shuffled(HOMES), {"test_size": 0}, "shuffled"),
        (shuffled(HOMES), {"seed": 1, "loss": "huber"}, "shuffled"),
        (changed(price=np.where(np.arange(500) % 10, 1, 100) * HOMES["price"]), {}, "typical error"),
    ],
)
def test_what_is_held(after, columns, options, reason):
    held = after(columns, options).held
    assert reason in held
    assert ("shuffled" in held) == (reason == "shuffled")


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        ({"age": [None, *HOMES["age"][1:].tolist()]}, '"age" may no longer be null'),
        ({"area": [f"{area}kg" for area in HOMES["area"]]}, 'no longer takes the unit "kg"'),
        ({"sold": [f"{day:%d/%m/%Y}" for day in HOMES["sold"]]}, "reads dates another way"),
    ],
)
def test_values_that_only_the_live_version_accepts_hold_the_new_one(after, column, reason):
    assert reason in after(HOMES, live_columns=changed(**column)).held


def with_age(first):
    return changed(age=[first, *HOMES["age"][1:].tolist()])


def with_lift(*labels):
    return changed(lift=[labels[row % len(labels)] for row in range(500)])


@pytest.mark.parametrize(
    ("live_columns", "live", "columns", "loss"),
    [
        (with_age(-999), {"na": ("-999",)}, with_age(None), '"age" no longer reads "-999" as missing'),
        (with_age("-"), {"keep": ("-",)}, HOMES, '"age" no longer reads a dash as 0'),
        (
            HOMES,
            {},
            changed(area=[f"{area:.2f}".replace(".", ",") for area in HOMES["area"]]),
            '"area" reads "," as its decimal mark, not "."',
        ),
        (with_lift("a", "b", "none"), {"na": ("none",)}, with_lift("a", "b", ""), '"lift" no longer takes "none"'),
        (with_lift("yes", "no"), {}, with_lift("yes", "no", "soon"), '"lift" no longer takes "false" and "true"'),
    ],
)
def test_cells_that_would_be_read_otherwise_hold_a_training_but_not_a_retraining(
    after, store, tmp_path, live_columns, live, columns, loss
):
    assert loss in after(columns, None, live_columns, live).held
    assert retrain(store, "homes", [tmp_path / "homes.csv"]).held is None


def test_a_header_in_other_letter_case_holds_nothing_back(after):
    outcome = after({name if name == "price" else name.upper(): values for name, values in HOMES.items()})
    assert (outcome.held, outcome.comparison.losses.ratio) == (None, pytest.approx(1))
    assert outcome.comparison.rows == outcome.version.fit.record.rows.held_out


def test_features_that_differ_only_in_letter_case_stay_apart(after):
    both = changed(AREA=np.arange(500) % 7)
    outcome = after(both, live_columns=both)
    assert outcome.comparison.live.mse == pytest.approx(outcome.previous.fit.record.metrics.test.mse)
    assert 'needs the new feature "AREA"' in after(both).held


@pytest.mark.parametrize(
    ("live", "new"),
    [
        ({}, {}),
        ({}, {"seed": 5}),
        ({}, {"loss": "absolute"}),
        ({"loss": "quantile", "quantile": 0.95}, {}),
        ({"log_target": True}, {}),
        ({}, {"split": "last"}),
        ({"split": "last", "exclude": ("sold",)}, {"split": "last", "exclude": ("sold",)}),
        ({}, {"test_size": 0}),
        ({"test_size": 0}, {}),
    ],
)
def test_other_options_alone_hold_nothing_back(after, live, new):
    assert after(HOMES, new, live=live).held is None


def test_the_new_versions_loss_decides(after):
    outcome = after(HOMES, {"loss": "quantile", "quantile": 0.95})
    assert outcome.comparison.new.mse > 2 * outcome.comparison.live.mse
    assert outcome.comparison.losses.ratio < 0.5
    assert outcome.live


def test_a_feature_that_only_the_live_version_has_is_read_for_it(after):
    columns = {**homes(rows=3000), "weight": np.arange(3000) % 3}
    options = {"weight": "weight"}
    outcome = after(columns, {**options, "exclude": ("city",)}, columns, options)
    assert outcome.comparison.rows == outcome.version.fit.record.rows.held_out
    assert "clearly worse" in outcome.held


def test_a_table_without_the_live_versions_features_is_judged_by_its_scores(after):
    without = {name: values for name, values in HOMES.items() if name != "area"}
    outcome = after(without)
    assert (outcome.comparison, "clearly worse" in outcome.held) == (None, True)


def test_the_comparison_is_a_paired_t_test_on_rows_that_neither_saw():
    columns = homes(rows=2000)
    live, new = fit_of(columns, "price"), fit_of(columns, "price", seed=1, l2=0.05)
    rows = rows_of(columns, live.model.features, "price")
    keys = row_keys(live.model.features, rows)
    rows = rows.take(np.all([fit.evaluation.holdout.holds(rows, keys, None) for fit in (live, new)], axis=0))
    old, fresh = (np.square(rows.target - fit.evaluation.model.predict(rows)) for fit in (live, new))

    found = compare(live, new, None, dataset_of(columns, "price", parts=7), Progress()).scores
    assert (found.rows, found.live.mse) == (len(rows), pytest.approx(old.mean()))
    assert found.losses.ratio == pytest.approx(fresh.mean() / old.mean())
    assert found.losses.z == pytest.approx(stats.norm.isf(stats.ttest_rel(fresh, old).pvalue / 2), rel=0.02)


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_perfect_fits_in_any_units_pass(after, unit):
    x = np.arange(100.0) ** 1.5
    assert after({"x": x + 1, "price": unit * (2 * x + 3)}, live_columns={"x": x, "price": unit * (2 * x + 1)}).live


def verdict(live, columns, **options):
    new = fit_of(columns, "price", earlier=live.model.features, **options)
    return new, judge(live, new, compare(live, new, None, dataset_of(columns, "price"), Progress()))


def skewed(seed, rows, noise):
    *features, errors = np.random.default_rng(seed).lognormal(size=(4, rows))
    return {**dict(zip("abc", features, strict=True)), "price": np.dot([3, 2, 1], features) + noise * errors}


def held_of_100(draw):
    live, held = fit_of(draw(0), "price"), 0
    for seed in range(1, 101):
        new, reason = verdict(live, draw(seed))
        if reason:
            held += 1
        else:
            live = new
    return held


@pytest.mark.parametrize("noise", [10.0, pytest.param(100.0, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rows", [50, 500])
def test_noise_holds_back_at_most_5_retrainings_in_100(rows, noise):
    def draw(seed):
        return {name: values for name, values in homes(seed, rows, noise).items() if name != "sold"}

    assert held_of_100(draw) <= 5


@pytest.mark.parametrize("noise", [1.0, pytest.param(3.0, marks=pytest.mark.slow)])
def test_skewed_noise_holds_back_at_most_5_retrainings_in_100(noise):
    assert held_of_100(lambda seed: skewed(seed, 50, noise)) <= 5


@pytest.mark.parametrize(("rows", "noise"), [(50, 10.0), (500, 100.0)])
def test_shuffled_labels_are_held(rows, noise):
    live = fit_of(homes(0, rows, noise), "price")
    assert all(verdict(live, shuffled(homes(seed, rows, noise)))[1] for seed in range(1, 11))


@pytest.mark.slow
def test_unchanged_and_appended_ames_go_live_and_shuffled_ames_does_not(store, reference_data, tmp_path):
    header, *lines = (reference_data / "tables/AmesHousing.txt").read_text().splitlines()

    def file(lines):
        (tmp_path / "ames.txt").write_text("\n".join([header, *lines]))
        return [tmp_path / "ames.txt"]

    train(store, file(lines[:2400]), Recipe(target="SalePrice", l2="auto"))
    assert [retrain(store, "ames", file(some)).held for some in (lines[:2400], lines)] == [None, None]
    rows = [line.rpartition("\t") for line in lines]
    prices = np.random.default_rng(0).permutation([price for _, _, price in rows])
    mixed = [f"{row[0]}\t{price}" for row, price in zip(rows, prices, strict=True)]
    assert "shuffled" in retrain(store, "ames", file(mixed)).held


def test_scores_for_new_clusters_are_compared_only_with_their_like(after):
    shop = np.arange(500) % 50
    columns = changed(shop=[f"shop {at}" for at in shop], price=HOMES["price"] + 100 * np.sin(shop))
    outcome = after(columns, {"cluster": "shop"}, columns)
    assert (outcome.held, outcome.comparison) == (None, None)
    outcome = after(columns, {"cluster": "shop", "l2": 1e-6}, columns, {"cluster": "shop"})
    assert (outcome.held, outcome.comparison.rows) == (None, 100)


def test_a_weak_signal_in_counts_passes_unless_it_is_shuffled():
    def claims(seed):
        x = (random := np.random.default_rng(seed)).normal(size=6000)
        return {"x": x, "price": random.poisson(0.12 * np.exp(0.4 * x))}

    live = fit_of(claims(0), "price", loss="poisson")
    for seed in (1, 2, 3):
        assert verdict(live, claims(seed), loss="poisson")[1] is None
        assert "shuffled" in verdict(live, shuffled(claims(seed)), loss="poisson")[1]
