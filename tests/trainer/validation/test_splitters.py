import numpy as np
import pytest

from fitline_models.core.rows import Rows
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Block
from fitline_trainer.design.parallel import threads
from fitline_trainer.design.subset import HeldPart, Subset
from fitline_trainer.pipeline import fit_sources
from fitline_trainer.validation.splitters import holding_out, k_fold, latest_holdout, random_holdout
from tests.support.building import write_csv

ROWS = 600


@pytest.fixture
def rows_in():
    def make(clusters):
        keys, numbers = np.arange(ROWS, dtype=np.uint64), np.arange(ROWS, dtype=float)
        block = Block(Rows(numbers[::-1, None], (), numbers), None, keys, np.arange(ROWS), clusters and keys % clusters)
        return Subset(tuple(HeldPart(block.take(slice(at, at + 200))) for at in range(0, ROWS, 200)), pool, ROWS)

    with threads() as pool:
        yield make


def units(rows):
    return rows.total(lambda block: block.units.tolist())


@pytest.mark.parametrize("clusters", [None, 2, 3, 40])
def test_each_row_is_tested_once_and_never_beside_its_cluster(rows_in, clusters):
    rows, tested = rows_in(clusters), []
    for split in k_fold(rows, 5, seed=0).split(rows):
        train, test = units(split.train), units(split.test)
        assert (len(train), len(test)) == (split.train.rows, ROWS - split.train.rows)
        assert not set(train) & set(test)
        tested += test
    assert sorted(tested) == sorted(units(rows))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("clusters", "held"), [(2, 1), (5, 1), (40, 8)])
def test_few_clusters_are_held_out_in_the_share_asked_for(rows_in, clusters, held, seed):
    rows = rows_in(clusters)
    (split,) = holding_out(random_holdout(rows, 0.2, seed)).split(rows)
    assert len(set(units(split.test))) == held


@pytest.mark.parametrize(("date_index", "expected"), [(None, range(480, 600)), (0, range(120))])
def test_the_latest_rows_go_by_date_or_else_by_position(rows_in, date_index, expected):
    rows = rows_in(None)
    (split,) = holding_out(latest_holdout(rows, 0.2, date_index)).split(rows)
    assert units(split.test) == list(expected)


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"l2": "auto"}, {"term": ("auto",)}], ids=str)
def test_a_score_by_cluster_is_that_of_new_clusters(tmp_path, options):
    """Thirty columns describe forty firms, so they tell each firm's level and nothing about a new one."""
    random = np.random.default_rng(0)
    firm = np.arange(40).repeat(20)
    columns = {f"x{at}": random.normal(size=40)[firm] for at in range(30)}
    columns |= {"firm": [f"F{each}" for each in firm], "y": random.normal(size=40)[firm] + random.normal(0, 0.3, 800)}
    recipe = Recipe(target="y", exclude=("firm",), cluster="firm", **options)
    assert fit_sources([write_csv(tmp_path / "firms.csv", columns)], recipe).record.metrics.test.r2 < 0.1
