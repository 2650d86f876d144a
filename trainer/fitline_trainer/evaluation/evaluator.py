"""Settles a recipe's model and scores it on unseen rows: held-out ones, or for a series its later ones."""

from dataclasses import replace

from fitline_models.core.metrics import Errors
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.formula import is_auto
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.profile import Profile
from fitline_trainer.evaluation.backtest import Backtest, backtest
from fitline_trainer.evaluation.scoring import HoldoutScore, HoldoutSplit, date_index, evaluate, hold_out
from fitline_trainer.selection.selector import Setting, choose, outnumbers_rows
from fitline_trainer.solvers.model_spec import ModelSpec
from fitline_trainer.solvers.problem import Problem

Score = HoldoutScore | Backtest


class Evaluator:
    """Every recipe that it is given meets the same rows."""

    def __init__(self, dataset: Dataset, columns: Profile, whole: Problem, setting: Setting) -> None:
        self._dataset, self._columns, self._whole, self.setting = dataset, columns, whole, setting
        self._split = None if setting.time_index else self._split_at(latest=setting.recipe.split == "last")

    def _split_at(self, latest: bool) -> HoldoutSplit | None:
        return hold_out(self._dataset, self._columns, self._whole, self.setting.recipe, latest)

    def choose(self, recipe: Recipe) -> ModelSpec:
        return self._choose(recipe, self._split)

    def _choose(self, recipe: Recipe, sides: HoldoutSplit | None) -> ModelSpec:
        if outnumbers_rows(self._columns, recipe, self._whole.rows):
            recipe = replace(recipe, l2="auto")
        rows, columns = (sides.split.train, sides.profile) if sides else (self._whole.subset, self._columns)
        return choose(rows, columns, replace(self.setting, recipe=recipe))

    def score(self, recipe: Recipe, spec: ModelSpec | None = None) -> Score | None:
        """None if no rows are held out."""
        if (time_index := self.setting.time_index) and recipe.test_size:
            return backtest(self._dataset, self._whole.subset, time_index, spec or self.choose(recipe), recipe)
        if (sides := self._split) is None:
            return None
        if recipe != self.setting.recipe:  # Its Gram matrix may be in other terms.
            sides = replace(sides, gram=None)
        return evaluate(sides, spec or self.choose(recipe), recipe)

    def plain_line(self) -> Errors | None:
        """What `--term auto` is measured against: the same recipe with no terms."""
        score = self.score(replace(self.setting.recipe, term=())) if is_auto(self.setting.recipe) else None
        return score.errors if score else None

    def latest(self, score: Score | None) -> tuple[Errors, Errors] | None:
        """A random split flatters a forecast, so a model with a date is tried on its latest rows too.

        Gives its errors there, and those of a constant guess.
        """
        if isinstance(score, Backtest):
            return score.origins[-1].errors, score.origins[-1].baseline
        if score is None or date_index(self._dataset) is None:
            return None
        if (recipe := self.setting.recipe).split != "last":
            sides = self._split_at(latest=True)
            score = evaluate(sides, self._choose(recipe, sides), recipe) if sides else None
        return (score.errors, score.baseline) if score else None
