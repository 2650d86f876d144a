"""Cross-validates a model: fits the training rows of each split, and predicts its test rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from fitline_models.core.arrays import Floats
from fitline_models.core.metrics import Errors
from fitline_models.model.families.loss import Loss
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.basis import Basis
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.profile import Profile, profile
from fitline_trainer.design.subset import Subset, total_of
from fitline_trainer.solvers.gram import Gram
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult, best_constant, fit_spec
from fitline_trainer.validation.splitters import SAMPLE_ROWS, Split, Splitter


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Holds a fit to one split's training rows. It predicts the test rows once, when that is first asked for."""

    split: Split
    columns: Profile  # Of the training rows, so that no mean or level comes from the test rows.
    result: FitResult
    constant: float  # The best guess that uses no feature.

    @staticmethod
    def of(split: Split, columns: Profile, spec: ModelSpec, recipe: Recipe, gram: Gram | None = None) -> "OutOfFold":
        """Fits the training rows. `gram` is theirs, if it is known already."""
        result = fit_spec(Problem(split.train, spec.basis(columns, recipe), gram), spec, recipe)
        return OutOfFold(split, columns, result, best_constant(split.train, columns, spec.objective))

    @property
    def model(self) -> Model:
        return self.result.model

    @property
    def errors(self) -> Errors:
        return self._tested[0][0]

    @property
    def baseline(self) -> Errors:
        """Returns the errors of the constant guess."""
        return self._tested[0][1]

    @property
    def sample(self) -> Block:
        """Returns the test rows, or about `SAMPLE_ROWS` of them."""
        return self._tested[1]

    @cached_property
    def predicted(self) -> Floats:
        """Returns the predictions for `sample`."""
        return self.model.predict(self.sample.rows)

    @cached_property
    def _tested(self) -> tuple[tuple[Errors, Errors], Block]:
        errors = partial(_errors, self.result.spec.objective.function, self.model, self.constant)
        return self.split.test.total_and_sample(errors, SAMPLE_ROWS)


def cross_validate(
    dataset: Dataset, rows: Subset, splitter: Splitter, spec: ModelSpec, recipe: Recipe
) -> Iterator[OutOfFold]:
    """Yields a fit and its out-of-fold predictions for each test fold."""
    for split in splitter.split(rows):
        yield OutOfFold.of(split, profile(split.train, dataset.features, dataset.target), spec, recipe)


def fold_problems(rows: Subset, basis: Basis, splitter: Splitter) -> tuple[Problem, list[tuple[Problem, Problem]]]:
    """Returns the problem of all the rows, and each split's training and test problems, for many fits in one basis.

    One pass finds every fold's Gram matrix, so that least squares never needs the rows again.
    """
    grams = rows.total(partial(_grams, splitter, basis))

    def problem(folds: list[int]) -> Problem:
        gram = total_of(grams[fold] for fold in folds)
        assert gram is not None
        return Problem(splitter.select(rows, folds, gram.rows), basis, gram)

    plan = splitter.training_folds([fold for fold, gram in enumerate(grams) if gram is not None])
    return Problem(rows, basis, total_of(grams)), [(problem(train), problem([test])) for test, train in plan.items()]


def _errors(loss: Loss, model: Model, constant: float, block: Block) -> tuple[Errors, Errors]:
    predicted = model.predict(block.rows)
    return loss.errors(block.target, predicted, block.weights), loss.errors(block.target, constant, block.weights)


def _grams(splitter: Splitter, basis: Basis, block: Block) -> tuple[Gram | None, ...]:
    folds = splitter.partition(block)
    return tuple(total_of(map(Gram.of, basis.batches(fold))) if len(fold.rows) else None for fold in folds)
