"""Settles everything that a recipe leaves to `auto`. The findings try their advice with the same trials."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import nan

import numpy as np
from threadpoolctl import threadpool_limits

from fitline_models.model.families.by_name import family_of, loss_named
from fitline_models.model.families.loss import Family
from fitline_models.model.recipe import Recipe
from fitline_models.model.terms.features import NumberFeature, has_many_levels
from fitline_models.model.terms.formula import is_auto, named_terms
from fitline_trainer.design.dataset import TimeIndex
from fitline_trainer.design.formula_terms import check_references, random_terms, recipe_terms
from fitline_trainer.design.parallel import threads
from fitline_trainer.design.profile import Profile
from fitline_trainer.design.subset import Subset
from fitline_trainer.design.term_limit import check_polynomial, check_terms
from fitline_trainer.selection.penalties import tune_penalties
from fitline_trainer.selection.random_effects import LEVEL_ROWS, beside_levels, random_terms_for
from fitline_trainer.selection.terms import THOROUGH, Effort, Selector
from fitline_trainer.selection.trials import TrialFit, Trials
from fitline_trainer.solvers.model_spec import ModelSpec, reach_of
from fitline_trainer.solvers.objective import Objective
from fitline_trainer.validation.entities import find_entity
from fitline_trainer.validation.splitters import FOLDS, k_fold, rolling

HIGHEST_DEGREE = 10
_PATIENCE = 4  # The search for a degree ends after this many in a row that are clearly no better.
_REWEIGHTINGS = 3
_MOST_LINEAR_CHANGE = 2.3  # A factor of ten, on the linear predictor's scale.


@dataclass(frozen=True)
class FitContext:
    """Holds what is true of the whole table, and so of every fit to some of its rows."""

    recipe: Recipe
    lowest_target: float
    time_index: TimeIndex | None = None


def check_model(profile: Profile, recipe: Recipe) -> None:
    """Refuses terms that the features cannot have, and more of them than the limit."""
    check_references(profile.features, recipe)
    check_polynomial(profile.features, starting_spec(recipe).degree, recipe)
    check_terms(starting_spec(recipe).basis(profile, recipe).encoder)


def outnumbers_rows(profile: Profile, recipe: Recipe, rows: int) -> bool:
    """Tells whether a fit would have more parameters than rows, and no penalty to choose among its exact answers."""
    encoder = starting_spec(recipe).basis(profile, recipe).encoder
    idle = (term for term in encoder.terms if len(term.features) == 1 and not term.has_table)
    constants = sum(feature.low == feature.high for term in idle for feature in encoder.features_of(term))  # type: ignore[union-attr]
    unpenalised = recipe.optimizer == "auto" and not (recipe.l1 or recipe.l2 or _seeks_terms(profile, recipe, rows))
    return unpenalised and encoder.size - constants + encoder.intercept > rows


def _seeks_terms(profile: Profile, recipe: Recipe, rows: int) -> bool:
    """Tells whether `--term auto` searches. It does not if the rows are fewer than the features."""
    return is_auto(recipe) and len(profile.features) <= rows


def starting_spec(recipe: Recipe) -> ModelSpec:
    """Returns the starting model: degree 1 and no penalty wherever the recipe says `auto`."""
    l1, l2 = (0.0 if each == "auto" else each for each in (recipe.l1, recipe.l2))
    objective = Objective(recipe.loss, recipe.quantile, l1, l2, tweedie_power=recipe.tweedie_power)
    return ModelSpec(1 if recipe.degree == "auto" else recipe.degree, objective)


def choose(subset: Subset, profile: Profile, setting: FitContext) -> ModelSpec:
    recipe, spec = setting.recipe, starting_spec(setting.recipe)
    named = named_terms(recipe, [each.name for each in profile.features])
    curved = any(factor.function == "curve" for term in named for factor in term)
    seeks = _seeks_terms(profile, recipe, subset.rows)
    if seeks or curved or recipe.degree == "auto":
        spec = _with_terms(subset, profile, setting, seeks, curved)
    if is_auto(recipe) or setting.time_index:
        spec = _within_reason(spec, profile.target, setting)
    if "auto" in (recipe.l1, recipe.l2):
        basis = spec.basis(profile, recipe)
        tuned = tune_penalties(subset, basis, spec.on(basis, subset.rows, recipe).objective, recipe, setting.time_index)
        spec = replace(spec, objective=replace(spec.objective, l1=tuned.l1, l2=tuned.l2))
    return spec


def _with_terms(subset: Subset, profile: Profile, setting: FitContext, seeks: bool, curved: bool) -> ModelSpec:
    """Chooses the degree, the curves and the pairs on what any random effects leave, and then adds to those."""
    recipe, spec, rows = setting.recipe, starting_spec(setting.recipe), subset
    for_levels = cache(lambda: subset.holding(subset.sample(LEVEL_ROWS)))
    if setting.lowest_target <= 0 or not (seeks or recipe.log_target):
        profile = replace(profile, log_target=None)
    if any(map(has_many_levels, profile.features)):
        rows, log = beside_levels(for_levels(), profile, spec, recipe)
        recipe, profile = replace(recipe, log_target=log), profile if log else replace(profile, log_target=None)
    with trials_on(rows, profile, replace(setting, recipe=recipe), THOROUGH) as trials:
        if recipe.degree == "auto":
            spec = replace(spec, degree=best_degree(trials, recipe, HIGHEST_DEGREE)[0])
        selector = Selector(trials, recipe, spec.degree, subset.rows, THOROUGH)
        best = selector.best() if seeks else selector.as_named
        if curved or best is not selector.as_named or recipe != setting.recipe:
            spec = replace(spec, chosen=best.chosen)
        spec = replace(spec, random=dict.fromkeys(random_terms(profile.features, recipe, selector.curves.curve), nan))
        if seeks:
            spec = replace(spec, random=random_terms_for(for_levels, spec, recipe, selector, best))
    return spec


def _within_reason(spec: ModelSpec, target: NumberFeature, setting: FitContext) -> ModelSpec:
    """Bounds the predictions. A trend or a straight line may go on, though not below 0 if the target never did.

    Curves know nothing beyond their rows. Yet where features move together, a mistyped one can add up their extremes.
    """
    never_negative = setting.lowest_target >= 0
    if setting.time_index or not spec.chosen:
        return replace(spec, floor=0.0 if never_negative else None)
    floor, ceiling = reach_of(target.low, target.high)
    return replace(spec, floor=max(floor, setting.lowest_target / 2) if never_negative else floor, ceiling=ceiling)


@contextmanager
def trials_on(subset: Subset, profile: Profile, setting: FitContext, effort: Effort) -> Iterator[Trials]:
    """Yields trials on a sample, in this process. A series is judged from rolling origins, and others on folds."""
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be limited.

    sample, time_index = subset.sample(effort.rows), setting.time_index
    entity = None if time_index else find_entity(profile.features, sample)
    if entity and not entity.label:  # No term is meant to tell them apart, so none may gain by doing so.
        sample = entity.grouped(sample)
    elif entity and entity.label and has_many_levels(entity.label):  # Its random effect has taken what they share.
        entity = None
    if family_of(setting.recipe) and subset.rows > effort.rows:  # Rare events say little, so they get more rows.
        above = float(np.mean(sample.target > sample.target.mean()))
        sample = subset.sample(round(effort.rows / max(2 * min(above, 1 - above), 0.2)))
    splitter = rolling(time_index) if time_index else k_fold(subset.holding(sample), FOLDS, setting.recipe.seed)
    if setting.lowest_target <= 0:
        profile = replace(profile, log_target=None)
    with threadpool_limits(1, "blas"), threads() as pool, np.errstate(all="ignore"):
        trials = Trials(sample, splitter, profile, not setting.recipe.no_intercept, pool, subset.tick, entity)
        del sample  # The trials hold it in another order.
        yield _for_loss(trials, setting.recipe, len(trials.weights))


def best_degree(trials: Trials, recipe: Recipe, highest: int) -> tuple[int, TrialFit]:
    """Returns the lowest degree within one standard error of the best. A penalty in the recipe shrinks its terms."""
    tried: list[TrialFit] = []
    simplest = 0
    for degree in range(1, highest + 1):
        terms = recipe_terms(trials.profile.features, recipe, degree)
        if tried and not len(tried[-1].chosen.strengths) < len(terms) <= min(
            THOROUGH.columns, 0.7 * len(trials.weights)
        ):
            break
        free, groups = ((), {terms: nan}) if recipe.l1 or recipe.l2 else (terms, {})
        tried.append(trials.fit(free, groups, recipe.log_target))
        best = min(tried, key=lambda each: each.rmse)
        simplest = next(
            at for at, each in enumerate(tried) if each.rmse**2 <= best.rmse**2 + best.mse_standard_error + 1e-12
        )
        if len(tried) - simplest > _PATIENCE:
            break
    return simplest + 1, tried[simplest]


def _for_loss(trials: Trials, recipe: Recipe, rows: int) -> Trials:
    """Returns trials of the weighted least squares that stands in for the loss near the main effects' fit."""
    if recipe.loss == "squared":
        return trials
    loss, target, working = loss_named(recipe), trials.sample.target, trials

    def main_effects(current: Trials) -> TrialFit:
        selector = Selector(current, recipe, 1, rows, replace(THOROUGH, columns=0))
        return current.fit(*selector.main_effects(), recipe.log_target)

    if not isinstance(loss, Family):  # A robust loss lends only its weights, so that the target's scale stays a choice.
        for _ in range(_REWEIGHTINGS):
            residuals = main_effects(working).residuals
            working = trials.reweighted(loss.scaled_to(residuals).working(residuals, 0 * residuals).weights)
        return working
    # Rounds start halfway from each target to the mean. No later one strays far beyond that start.
    linear = np.nan_to_num(loss.link.linear((target + trials.weights @ target / len(target)) / 2), neginf=0, posinf=0)
    low, high = linear.min() - _MOST_LINEAR_CHANGE, linear.max() + _MOST_LINEAR_CHANGE
    for count in range(1 + _REWEIGHTINGS):
        step = loss.working(target, np.clip(main_effects(working).fitted, low, high) if count else linear)
        working = trials.reweighted(step.weights, step.response)
    return working
