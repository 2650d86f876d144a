"""Takes sources to a stored version: reads, fits, judges and publishes. Commands, Python and jobs all come here."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from fitline_models.core.errors import InputError
from fitline_models.core.text import Names, fold, quoted
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Query, Source, Upload, is_database
from fitline_models.model.recipe import FILE_OPTIONS, OPTIONS, Recipe
from fitline_models.model.recipe_schema import for_another_file
from fitline_models.model.record import Finding
from fitline_models.model.terms.features import CategoryFeature, Feature, source_columns
from fitline_models.model.version import Fit, Version
from fitline_models.monitoring.training_rows import training_hashes
from fitline_models.registry.job import Promotion
from fitline_models.registry.store import Store, check_name, name_from
from fitline_trainer.design.cluster import open_pool
from fitline_trainer.design.subset import Subset
from fitline_trainer.fit import fit_dataset
from fitline_trainer.ingest import prepare
from fitline_trainer.ingest.passes import remembered
from fitline_trainer.progress import Progress
from fitline_trainer.release.evidence import compare
from fitline_trainer.release.provenance import recipe_as_given, traced
from fitline_trainer.release.publishing import Challenger, JobTerms, Outcome, check_promotion, publish

_SILENT = Progress()


def fit_sources(
    sources: Sequence[Source], recipe: Recipe, scheduler: str | None = None, progress: Progress = _SILENT
) -> Fit:
    """Fits without storing."""
    with _fitted(sources, recipe, scheduler, progress) as challenger:
        return challenger.fit


def train(
    store: Store,
    sources: Sequence[Source],
    recipe: Recipe,
    name: str | None = None,
    promote: Promotion = "auto",
    scheduler: str | None = None,
    progress: Progress = _SILENT,
    job: JobTerms | None = None,
) -> Outcome:
    """Fits and stores a new version. The name defaults to the first file's stem, or else the target."""
    name = default_name(sources, recipe) if name is None else check_name(name)
    check_promotion(promote)
    store.look_up(name)  # A store that is out of reach should fail now, not after the fit.
    with _fitted(sources, recipe, scheduler, progress) as challenger:
        return publish(store, name, challenger, promote, job, on_storing=partial(progress.advance, "Storing", 1.0))


def retrain(
    store: Store,
    name: str,
    sources: Sequence[Source],
    promote: Promotion = "auto",
    scheduler: str | None = None,
    progress: Progress = _SILENT,
    job: JobTerms | None = None,
    reading: Mapping[str, object] | None = None,
    recipe: Recipe | None = None,
) -> Outcome:
    """Trains with the live version's recipe and features, and keeps accepting whatever it accepts.

    A `recipe` replaces the live one. Unless it differs only in how cells are read, the features are chosen afresh.
    """
    check_promotion(promote)
    live = store.load(name)
    known = Names([*store.manifest(name, live.number).columns, *(each.name for each in live.fit.model.features)])
    advising = nullcontext() if recipe else _pointing_to_train(live)
    afresh = recipe is not None and _model_options(recipe) != _model_options(live.fit.explicit_recipe())
    if not (recipe and afresh):
        own = {name: getattr(recipe, name) or "" for name in OPTIONS if recipe and OPTIONS[name].group == "reading"}
        recipe = for_another_file(recipe_as_given(live.fit), reading or own)
    with advising, _fitted(sources, recipe, scheduler, progress, live, afresh) as challenger:
        outcome = publish(store, name, challenger, promote, job, on_storing=partial(progress.advance, "Storing", 1.0))
        return replace(outcome, new_columns=tuple(key for key in challenger.columns if not known.places(key)))


def _model_options(recipe: Recipe) -> dict[str, object]:
    """Returns the options that shape the model, in a form that is equal for two recipes that give the same one."""
    options = {name: getattr(recipe, name) for name in OPTIONS if OPTIONS[name].group != "reading"}
    for name in ("feature", "categorical"):
        options[name] = None if recipe.sum_by else {*map(fold, options[name])} - {*map(fold, recipe.id)}
    return options | {"target": fold(recipe.target), "exclude": None, "log_every": None}


@contextmanager
def _pointing_to_train(live: Version) -> Iterator[None]:
    """Adds advice to an error whose way out is an option, since a retraining takes none."""
    try:
        yield
    except InputError as error:
        if any(remedy.option not in FILE_OPTIONS for remedy in error.remedies):
            advice = (
                f"A retraining cannot change the recipe. Train once with --name {live.name}, the new option and "
                f"the recipe's others, which this shows: fitline models {live.name}:{live.number} --json"
            )
            error.args = (f"{error}\n{advice}",)
        raise


def default_name(sources: Sequence[Source], recipe: Recipe) -> str:
    """Returns a model's name from its first source, or from its target where that has no name."""
    first = sources[0] if sources else None
    if isinstance(first, Upload | Query):
        return name_from(first.name)
    if isinstance(first, str | os.PathLike) and (path := os.fspath(first)) != "-" and not is_database(path):
        # A pattern such as sales/*.csv is named for its folder.
        parts = path.replace("\\", "/").split("/")
        plain = [part for part in parts if part.strip(".") and not {"*", "?"} & set(part)]
        if plain:
            return name_from(plain[-1])
    return name_from(f"{recipe.target.replace('/', ' ')}.csv")


@contextmanager
def _fitted(
    sources: Sequence[Source],
    recipe: Recipe,
    scheduler: str | None,
    progress: Progress,
    live: Version | None = None,
    afresh: bool = False,
) -> Iterator[Challenger]:
    """Yields a fit, and keeps its rows open for the gate. It has the `live` version's features unless `afresh`."""
    earlier = live.fit.model.features if live else ()
    kept, series = (earlier, live.fit.record.series) if live and not afresh else ((), None)
    expected = [recipe.target, *recipe.feature, *source_columns(kept)]
    with (
        open_table(sources, recipe, expected) as table,
        open_pool(scheduler) as pool,
        prepare(table, recipe, pool, progress, kept, series) as dataset,
    ):
        if afresh:
            before = {(each.name, each.kind): each for each in earlier}
            features = tuple(remembered(each, before.get((each.name, each.kind))) for each in dataset.features)
            dataset = replace(dataset, features=features)
        elif live:  # The record keeps its names, however this table's header spells them.
            dataset = replace(dataset, target=replace(dataset.target, name=live.fit.record.target.name))
        fit = fit_dataset(dataset, recipe, pool, progress, earlier)
        fit = traced(
            _noting_constant_features(fit, earlier), table, Subset(dataset.parts, pool, dataset.rows_used), live
        )
        evidence = partial(compare, new=fit, table=table, dataset=dataset, progress=progress)
        yield Challenger(fit, table.keys, evidence, live, training_hashes(fit, table))


def _noting_constant_features(fit: Fit, earlier: Sequence[Feature]) -> Fit:
    varied = {feature.name for feature in earlier if _varies(feature)}
    constant = tuple(feature.name for feature in fit.model.features if feature.name in varied and not _varies(feature))
    if not constant:
        return fit
    message = (
        f"Nothing was learned from {quoted(constant)}: empty or constant here, unlike in the live version's rows. "
        "Requests are accepted as before, but their values there tell this version nothing. Check the data's source."
    )
    findings = (Finding("column_skipped", message, constant), *fit.record.findings)
    return replace(fit, record=replace(fit.record, findings=findings))


def _varies(feature: Feature) -> bool:
    return len(feature.shares) > 1 if isinstance(feature, CategoryFeature) else feature.low < feature.high
