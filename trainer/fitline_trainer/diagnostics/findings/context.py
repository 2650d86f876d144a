"""A fit as the findings see it, and the means to try their advice before they give it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import join
from fitline_trainer.diagnostics.residuals import Review
from fitline_trainer.evaluation.evaluator import Evaluator, Score
from fitline_trainer.evaluation.inference import rank
from fitline_trainer.selection.selector import Setting, starting_spec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult

WORTH_ADVISING = 0.03  # Of the held-out error.


@dataclass(frozen=True)
class DiagnosticContext:
    dataset: Dataset
    columns: Profile
    setting: Setting
    score: Score | None
    result: FitResult
    line: Problem  # All the rows in the terms that the recipe names, before any `auto` has added to them.
    review: Review

    @property
    def recipe(self) -> Recipe:
        return self.setting.recipe

    @property
    def unsmoothed(self) -> Problem:
        """The fit's own problem, unless a ridge on its curves hides which columns repeat others."""
        return self.line if self.result.spec.chosen else self.result.problem

    @cached_property
    def parameters(self) -> int:
        """How many the fit is worth."""
        chosen = self.result.spec.chosen
        return round(chosen.freedom) + 1 if chosen else rank(self.result.problem)

    @cached_property
    def _on_sample(self) -> tuple[Evaluator, Score | None]:
        rows = join([self.review.sample, self.review.suspects])
        subset = self.line.subset.holding(rows.take(np.unique(rows.positions, return_index=True)[1]))
        problem = Problem(subset, starting_spec(self.recipe).basis(self.columns, self.recipe))
        judge = Evaluator(self.dataset, self.columns, problem, self.setting)
        return judge, self.score if subset.rows == self.line.rows else judge.score(self.recipe)

    def gain_from(self, **changes: Any) -> float | None:
        """How much of the held-out MAE these options remove. None unless that is worth it, and the RMSE is no worse."""
        judge, before = self._on_sample
        if not (before and (after := judge.score(replace(self.recipe, **changes)))):
            return None
        old, new = before.errors, after.errors
        worth_it = new.rmse <= 1.005 * old.rmse and new.mae < (1 - WORTH_ADVISING) * old.mae
        return 1 - new.mae / old.mae if worth_it else None
