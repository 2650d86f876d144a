"""Settles a recipe's model and scores it on unseen rows: held-out ones, or for a series its later ones."""

from dataclasses import dataclass, replace

from fitline_models.metrics import Errors
from fitline_models.terms.formula import is_auto
from fitline_models.version.recipe import Recipe
from fitline_trainer.data.dataset import Dataset
from fitline_trainer.data.profile import Profile
from fitline_trainer.descent.problem import Problem
from fitline_trainer.evaluation.backtest import Backtest, backtest
from fitline_trainer.evaluation.scoring import HoldoutScore, Split, date_index, evaluate, split
from fitline_trainer.selection.choice import Choice
from fitline_trainer.selection.selector import Setting, choose, outnumbers_rows


@dataclass(frozen=True)
class Judged:
    choice: Choice
    score: HoldoutScore | Backtest | None  # None if no rows are held out.
    forced_ridge: bool  # It has more parameters than rows, so it was given --l2 auto.


class Judge:
    """Every recipe that it is given meets the same rows."""

    def __init__(self, dataset: Dataset, columns: Profile, whole: Problem, setting: Setting) -> None:
        self._dataset, self._columns, self._whole, self.setting = dataset, columns, whole, setting
        self._split = None if setting.stepping else self._split_at(latest=setting.recipe.split == "last")

    def _split_at(self, latest: bool) -> Split | None:
        return split(self._dataset, self._columns, self._whole, self.setting.recipe, latest)

    def judge(self, recipe: Recipe) -> Judged:
        return self._judge(recipe, self._split)

    def _judge(self, recipe: Recipe, sides: Split | None) -> Judged:
        everything, stepping = self._whole.subset, self.setting.stepping
        if forced := outnumbers_rows(self._columns, recipe, everything.rows):
            recipe = replace(recipe, l2="auto")
        setting = replace(self.setting, recipe=recipe)
        if sides:
            same_terms = _terms_of(recipe) == _terms_of(self.setting.recipe)
            choice = choose(sides.fitted, sides.profile, setting)
            return Judged(
                choice, evaluate(sides if same_terms else replace(sides, summary=None), choice, recipe), forced
            )
        choice = choose(everything, self._columns, setting)
        tested = recipe.test_size > 0
        return Judged(
            choice,
            backtest(self._dataset, everything, stepping, choice, recipe) if stepping and tested else None,
            forced,
        )

    def plain_line(self, judged: Judged) -> Errors | None:
        """What `--term auto` is measured against: the same recipe without it."""
        recipe = self.setting.recipe
        if not (is_auto(recipe) and judged.score):
            return None
        score = (
            self.judge(replace(recipe, term=())).score if judged.choice.chosen or len(recipe.term) > 1 else judged.score
        )
        return score.errors if score else None

    def latest(self, judged: Judged) -> tuple[Errors, Errors] | None:
        """A random split flatters a forecast, so a model with a date is tried on its latest rows too.

        Gives its errors there, and those of a constant guess.
        """
        score = judged.score
        if isinstance(score, Backtest):
            return score.origins[-1].errors, score.origins[-1].baseline
        if score is None or date_index(self._dataset) is None:
            return None
        if self.setting.recipe.split != "last":
            score = self._judge(self.setting.recipe, sides).score if (sides := self._split_at(latest=True)) else None
        return (score.errors, score.baseline) if score else None


def _terms_of(recipe: Recipe) -> tuple[object, ...]:
    return recipe.term, recipe.degree, recipe.log_target, recipe.loss == "poisson"
