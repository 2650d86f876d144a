"""Settles a recipe's model and scores it on unseen rows: held-out ones, or for a series its later ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from math import ceil

import numpy as np

from fitline_models.core.arrays import Ints
from fitline_models.core.comparison import ADVISE, Comparison
from fitline_models.core.metrics import Errors
from fitline_models.model.families.loss import Loss
from fitline_models.model.linear_model import Model
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.formula import is_auto
from fitline_trainer.design.dataset import Block, Dataset
from fitline_trainer.design.panel import Panel
from fitline_trainer.design.profile import POOL_ABOVE_LEVELS, Profile, profile
from fitline_trainer.evaluation.backtest import Backtest
from fitline_trainer.evaluation.scoring import HoldoutScore, HoldoutSplit, date_index, evaluate, hold_out
from fitline_trainer.selection.selector import FitContext, choose, outnumbers_rows
from fitline_trainer.selection.terms import THOROUGH
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.validation.cross_validation import OutOfFold, cross_validate
from fitline_trainer.validation.entities import Entity, find_entity
from fitline_trainer.validation.splitters import FOLDS, Split, k_fold, rolling

Score = HoldoutScore | Backtest


class Evaluator:
    """Chooses and scores models, always on the same split of the rows."""

    def __init__(self, dataset: Dataset, columns: Profile, whole: Problem, setting: FitContext) -> None:
        self._dataset, self._columns, self._whole, self.setting = dataset, columns, whole, setting
        self._split = None if setting.time_index else self._split_at(latest=setting.recipe.split == "last")

    @cached_property
    def panel(self) -> Panel:
        assert self.setting.time_index
        return Panel.of(self._whole.subset, self.setting.time_index)

    def _split_at(self, latest: bool) -> HoldoutSplit | None:
        return hold_out(self._dataset, self._columns, self._whole, self.setting.recipe, latest)

    def choose(self, recipe: Recipe) -> ModelSpec:
        """Settles every `auto` without the held-out rows."""
        sides = self._split
        if outnumbers_rows(self._columns, recipe, self._whole.rows):
            recipe = replace(recipe, l2="auto")
        rows, columns = (sides.split.train, sides.profile) if sides else (self._whole.subset, self._columns)
        return choose(rows, columns, replace(self.setting, recipe=recipe))

    def score(self, recipe: Recipe, spec: ModelSpec | None = None) -> Score | None:
        """Returns the fit without the held-out rows and its errors on them, or None if there are none."""
        if (time_index := self.setting.time_index) and recipe.test_size:
            rows, spec = self._whole.subset, spec or self.choose(recipe)
            folds = cross_validate(self._dataset, rows, rolling(time_index), spec, recipe)
            return Backtest.of(self.panel, [fold.model for fold in folds], recipe)
        if (sides := self._split) is None:
            return None
        if recipe != self.setting.recipe:  # Its Gram matrix may be in other terms.
            sides = replace(sides, gram=None)
        return evaluate(sides, spec or self.choose(recipe), recipe)

    def plain_line(self) -> Errors | None:
        """Returns the errors that `--term auto` is measured against, of the same recipe with no terms."""
        score = (
            self.score(replace(self.setting.recipe, term=(), holidays=None)) if is_auto(self.setting.recipe) else None
        )
        return score.errors if score else None

    def latest(self, score: Score | None) -> tuple[Errors, Errors] | None:
        """Returns the model's and a constant's errors on the latest rows, as a random split flatters a forecast."""
        if not isinstance(score, HoldoutScore) or date_index(self._dataset) is None:
            return None
        if (recipe := self.setting.recipe).split != "last":
            sides = self._split_at(latest=True)
            score = evaluate(sides, score.spec, recipe) if sides else None
        return (score.errors, score.baseline) if score else None

    def new_entities(self, score: Score | None, sample: Block) -> dict[str, Errors]:
        """Returns the errors for new values of each column that the rows repeat, where they are clearly larger."""
        if not isinstance(score, HoldoutScore) or self.setting.recipe.cluster:
            return {}
        model, rows, found = score.model, self._whole.subset, {}
        entity = find_entity(self._dataset.features, sample)
        traits = {model.features[at].name for at in entity.described} if entity else set()  # Never new by themselves.
        wide = ((at, each.name) for at, each in enumerate(model.encoder.categories) if each.average > POOL_ABOVE_LEVELS)
        hidden = {name: _nested(model, sample, at) for at, name in wide}
        hidden |= {name: [] for name in model.encoder.numbered}
        if hidden := {name: places for name, places in hidden.items() if name not in traits}:
            errors = partial(_errors_if_unseen, score.spec.objective.function, model, hidden)
            found = dict(zip(hidden, score.split.test.total(errors), strict=True))
        # Hiding a label leaves what other features have memorised. Only a fit to other entities shows that,
        # which a sample can make unless random effects need every row.
        if entity and not (model.posterior and rows.rows > THOROUGH.rows):
            name = self._dataset.entity if entity.key is None else entity.features[entity.key].name
            rows = rows.holding(entity.grouped(rows.sample(max(THOROUGH.rows, 100 * model.encoder.fixed.size))))
            splits = k_fold(rows, FOLDS, self.setting.recipe.seed).split(rows)
            enough = islice(splits, ceil(FOLDS * 100 / entity.count))  # To test a hundred entities.
            found[name] = sum((self._refitted(split, score.spec, entity).errors for split in enough), Errors())
        return {name: each for name, each in found.items() if ADVISE.is_met(Comparison.unpaired(each, score.errors))}

    def _refitted(self, split: Split, spec: ModelSpec, entity: Entity) -> OutOfFold:
        """Fits some entities. With no label, `auto` may have picked features that tell them apart, so it reruns."""
        columns = profile(split.train, self._dataset.features, self._dataset.target)
        if is_auto(self.setting.recipe) and not entity.label:
            spec = choose(split.train, columns, self.setting)
        return OutOfFold.of(split, columns, spec, self.setting.recipe)


def _nested(model: Model, sample: Block, at: int) -> list[int]:
    """Returns the categories whose label is new whenever this one's is, as a name is with its id, and this one."""
    codes = model.encoder.codes(sample.rows)

    def determines(own: Ints) -> bool:
        found = np.zeros(own.max() + 1, int)
        found[own] = codes[at]
        return bool((found[own] == codes[at]).all())

    return [other for other, own in enumerate(codes) if determines(own)]


def _errors_if_unseen(loss: Loss, model: Model, hidden: Mapping[str, list[int]], block: Block) -> tuple[Errors, ...]:
    """Returns the rows' errors as if each feature's values were new, and so the labels of the categories beside it."""
    encoder = model.encoder
    known, codes = encoder.scaled(block.rows.numbers), encoder.codes(block.rows)

    def errors(name: str) -> Errors:
        scaled, unseen = known.copy(), list(codes)
        if factor := encoder.numbered.get(name):
            scaled[:, encoder.reading_of[factor]] = 0  # The slot with no effect.
        for at in hidden[name]:
            unseen[at] = np.full_like(codes[at], encoder.categories[at].unseen_code)
        return loss.errors(block.target, model.link.prediction(model.linear(scaled, unseen)), block.weights)

    return tuple(map(errors, hidden))
