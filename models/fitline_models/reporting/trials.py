"""Holds the results of a sweep, which fits one option at several values, and compares them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fitline_models.core.documents import as_json
from fitline_models.core.text import listing
from fitline_models.model.recipe import OPTIONS, Recipe, flag
from fitline_models.model.version import Fit, Step
from fitline_models.reporting.verdict import leading_score
from fitline_models.reporting.wording import UNDEFINED, number, ratio


@dataclass(frozen=True)
class Trial:
    value: str  # As the user typed it.
    recipe: Recipe
    fit: Fit | None  # None if the descent diverged.
    history: tuple[Step, ...]
    error: str | None = None

    @property
    def outcome(self) -> str:
        if self.fit is None:
            return "diverged"
        return "converged" if self.fit.record.training.converged else "not converged"

    def document(self, option: str) -> dict[str, Any]:
        record = self.fit.record if self.fit else None
        results = ("metrics", "training", "intercept", "coefficients", "findings")
        return {
            "value": getattr(self.recipe, option),
            "outcome": self.outcome,
            "error": self.error,
            **{key: as_json(getattr(record, key, None)) for key in results},
        }


@dataclass(frozen=True)
class Sweep:
    option: str
    trials: tuple[Trial, ...]

    @property
    def about_descent(self) -> bool:
        return OPTIONS[self.option].group == "descent"

    @property
    def only_term(self) -> bool:
        """Tells whether every fit is one weight and a bias, which then fit in the table."""
        sizes = {len(trial.fit.record.coefficients) for trial in self.trials if trial.fit}
        return sizes == {1}

    def document(self) -> dict[str, Any]:
        """Returns what `sweep --json` prints."""
        return {
            "option": self.option,
            "target": self.trials[0].recipe.target,
            "trials": [trial.document(self.option) for trial in self.trials],
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Returns headers and rows, for the terminal and the page alike. A column with no figure is left out."""
        rows = [
            {flag(self.option): trial.value, "Outcome": trial.outcome, **self._figures(trial.fit)}
            for trial in self.trials
        ]
        headers = list(dict.fromkeys(header for row in rows for header in row))
        return headers, [[row.get(header, UNDEFINED) for header in headers] for row in rows]

    def summary(self) -> str:
        """Says how the fits were made, and which did best."""
        recipe, sentences = self.trials[0].recipe, []
        if recipe.optimizer != "auto" and self.option != "optimizer":
            units = "the data's own units" if recipe.no_scale else "standardised columns"
            sentences.append(f"Each fit used --optimizer {recipe.optimizer} on {units}.")
        return " ".join([*sentences, *self._ranking()])

    def _ranking(self) -> Iterator[str]:
        records = {trial.value: trial.fit.record for trial in self.trials if trial.fit}
        # These options change what is held out or what is predicted, so their errors are not rivals.
        if len(records) < 2 or self.option in ("test_size", "split", "seed", "quantile"):
            return
        if self.about_descent:  # All seek one optimum. One that stopped short may still be lucky on held-out rows.
            losses = {value: record.training.objective for value, record in records.items()}
            yield f"The final training loss is {_lowest(losses)}."
            return
        tests = {value: test for value, record in records.items() if (test := record.metrics.test)}
        alike = self.option not in ("loss", "tweedie_power") and all(each.deviance for each in tests.values())
        if len(tests) > 1 and alike:
            yield f"The held-out deviance is {_lowest({value: test.deviance for value, test in tests.items()})}."
        elif len(tests) > 1:
            rmse = _lowest({value: test.rmse for value, test in tests.items()})
            mae = _lowest({value: test.mae for value, test in tests.items()})
            said = f"error is {rmse}" if rmse == mae else f"RMSE is {rmse}, and the MAE is {mae}"
            yield f"The held-out {said}."

    def _figures(self, fit: Fit | None) -> dict[str, str]:
        if fit is None:
            return {}
        record, test = fit.record, fit.record.metrics.test
        figures = {"Epochs": f"{record.training.epochs:,}"} if self.option == "optimizer" else {}
        if self.only_term:
            (weight,) = record.coefficients.values()
            figures |= {"Weight": number(weight), "Bias": number(record.intercept)}
        figures["Training RMSE"] = number(record.metrics.train.rmse)
        rows, scores = ("Held-out", test) if test else ("Training", record.metrics.train)
        figures |= {f"{rows} RMSE": number(scores.rmse), f"{rows} MAE": number(scores.mae)}
        name, value = leading_score(scores)
        return figures if self.only_term else figures | {f"{rows} {name}": ratio(value)}


def _lowest(errors: dict[str, float | None]) -> str:
    """Says which values had the lowest error. Errors within a thousandth of each other are a tie."""
    sizes = {value: math.inf if error is None else error for value, error in errors.items()}
    ties = [value for value, size in sizes.items() if size <= 1.001 * min(sizes.values())]
    return "about the same in every fit" if len(ties) == len(errors) else f"lowest with {listing(ties)}"
