"""Problems straight from arrays, for tests of the solvers alone."""

from fitline_trainer.design.basis import Basis
from fitline_trainer.design.parallel import ThreadPool
from fitline_trainer.design.profile import profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.solvers.problem import Problem
from tests.support.building import dataset_of


def problem_of(x, y, weights=None):
    columns = {f"x{index}": column for index, column in enumerate(x.T)} | {"y": y}
    dataset = dataset_of(columns, "y") if weights is None else dataset_of(columns | {"w": weights}, "y", "w")
    subset = Subset(dataset.parts, ThreadPool(None, 1), len(y))
    return Problem(subset, Basis.of(profile(subset, dataset.features, dataset.target)))


def columns_of(problem):
    """The scaled target, [1, terms], and each row's share of the weight."""
    (batch,) = problem.total(lambda batch: [batch])
    columns = batch.to_array()
    return columns[:, 0], columns[:, 1:], batch.row_weights / batch.row_weights.sum()
