"""Holds what the findings know of a fit, and tries their advice before they give it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline_models.core.comparison import ADVISE, Comparison
from fitline_models.model.recipe import Recipe
from fitline_trainer.design.dataset import Dataset
from fitline_trainer.design.profile import Profile
from fitline_trainer.diagnostics.residuals import ResidualSummary
from fitline_trainer.evaluation.evaluator import Evaluator, HoldoutScore, Score
from fitline_trainer.evaluation.inference import rank
from fitline_trainer.selection.selector import FitContext, starting_spec
from fitline_trainer.solvers.problem import Problem
from fitline_trainer.solvers.result import FitResult


@dataclass(frozen=True)
class DiagnosticContext:
    """Holds a fit to all the rows, with its held-out score and a summary of its residuals."""

    dataset: Dataset
    columns: Profile
    setting: FitContext
    score: Score | None
    result: FitResult
    line: Problem  # All the rows in the terms that the recipe names, before any `auto` has added to them.
    summary: ResidualSummary

    @property
    def recipe(self) -> Recipe:
        return self.setting.recipe

    @property
    def unsmoothed(self) -> Problem:
        """Returns the fit's own problem, unless a ridge on its curves hides which columns repeat others."""
        return self.line if self.result.spec.chosen else self.result.problem

    @cached_property
    def parameters(self) -> int:
        """Returns the fit's effective number of parameters, without those of any random effects."""
        chosen = self.result.spec.chosen
        return round(chosen.freedom) + 1 if chosen else rank(self.result.problem)

    @cached_property
    def _on_sample(self) -> tuple[Evaluator, Score | None]:
        rows = replace(self.summary.examined, offset=None)  # Each fit finds its own random effects.
        subset = self.line.subset.holding(rows)
        problem = Problem(subset, starting_spec(self.recipe).basis(self.columns, self.recipe))
        evaluator = Evaluator(self.dataset, self.columns, problem, self.setting)
        return evaluator, self.score if subset.rows == self.line.rows else evaluator.score(self.recipe)

    def gain_from(self, **changes: Any) -> float | None:
        """Returns the share of the held-out MAE that these options remove, if it is clear and the RMSE is no worse."""
        if not isinstance(self.score, HoldoutScore):
            return None
        evaluator, before = self._on_sample
        after = evaluator.score(replace(self.recipe, **changes))
        if not (isinstance(before, HoldoutScore) and isinstance(after, HoldoutScore)):
            return None
        rows = before.sample
        old, new = (np.abs(rows.target - each.model.predict(rows.rows)) for each in (before, after))
        comparison = Comparison.paired(old, new, rows.weights, rows.clusters)
        worth_it = ADVISE.is_met(comparison) and after.errors.rmse < ADVISE.ratio * before.errors.rmse
        return 1 - 1 / comparison.ratio if worth_it else None
