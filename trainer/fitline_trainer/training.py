"""From sources to a stored version: read, fit, judge, publish. Commands, Python and jobs all come here."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import get_args

from fitline_models.errors import InputError
from fitline_models.jobs import Promotion
from fitline_models.store import ModelState, Store, check_name, name_from
from fitline_models.store.codec import DamagedError, UnusableError
from fitline_models.store.store import Origin
from fitline_models.tables.opening import open_table
from fitline_models.tables.sources import Source, Upload
from fitline_models.tables.table import Table
from fitline_models.terms.features import CategoryFeature, Feature
from fitline_models.text import fold, quote, quoted
from fitline_models.version.file_options import for_another_file
from fitline_models.version.recipe import Recipe
from fitline_models.version.record import Finding
from fitline_models.version.version import Fit, Version
from fitline_trainer.data.cluster import open_pool
from fitline_trainer.data.dataset import Dataset
from fitline_trainer.fitting import fit_dataset
from fitline_trainer.intake import prepare
from fitline_trainer.progress import Progress
from fitline_trainer.release import gate
from fitline_trainer.release.comparison import Comparison, compare

_SILENT = Progress()


@dataclass(frozen=True)
class Outcome:
    version: Version
    live: bool
    held: str | None  # The gate's reason. None if the version went live, or was never meant to.
    previous: Version | None  # The version that was live before, if it can be loaded.
    comparison: Comparison | None
    new_columns: tuple[str, ...] = ()  # Of a retraining: in this table, but not in the live version's.


@dataclass(frozen=True)
class JobTerms:
    """What a job adds to a training."""

    origin: Origin
    before_publishing: Callable[[], None]  # Raises if the job was cancelled or taken over.


@dataclass(frozen=True)
class _Fitted:
    fit: Fit
    table: Table
    dataset: Dataset


@dataclass(frozen=True)
class _Verdict:
    held: str | None
    previous: Version | None = None
    comparison: Comparison | None = None
    reason: str = "Passed the gate."  # For the log, if the version goes live.


def fit_sources(
    sources: Sequence[Source], recipe: Recipe, scheduler: str | None = None, progress: Progress = _SILENT
) -> Fit:
    """Fits without storing."""
    with _fitted(sources, recipe, scheduler, progress) as fitted:
        return fitted.fit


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
    _check_promotion(promote)
    store.look_up(name)  # A store that is out of reach should fail now, not after the fit.
    with _fitted(sources, recipe, scheduler, progress) as fitted:
        return _release(store, name, fitted, promote, progress, job)


def retrain(
    store: Store,
    name: str,
    sources: Sequence[Source],
    promote: Promotion = "auto",
    scheduler: str | None = None,
    progress: Progress = _SILENT,
    job: JobTerms | None = None,
    reading: Mapping[str, str | None] | None = None,
) -> Outcome:
    """Trains with the live version's recipe and features, and keeps accepting whatever it accepts."""
    _check_promotion(promote)
    live = store.load(name)
    known = {fold(column) for column in store.manifest(name, live.number).columns}
    known |= {fold(column.name) for column in (*live.fit.model.features, live.fit.record.target)}
    recipe = for_another_file(live.fit.record.recipe, reading or {})
    with _fitted(sources, recipe, scheduler, progress, live.fit) as fitted:
        outcome = _release(store, name, fitted, promote, progress, job)
        return replace(outcome, new_columns=tuple(key for key in fitted.table.keys if fold(key) not in known))


def default_name(sources: Sequence[Source], recipe: Recipe) -> str:
    first = sources[0] if sources else None
    if isinstance(first, Upload):
        return name_from(first.name)
    if isinstance(first, str | os.PathLike) and (path := os.fspath(first)) != "-":
        # A pattern such as sales/*.csv is named for its folder.
        parts = path.replace("\\", "/").split("/")
        plain = [part for part in parts if part.strip(".") and not {"*", "?"} & set(part)]
        if plain:
            return name_from(plain[-1])
    return name_from(f"{recipe.target.replace('/', ' ')}.csv")


def _check_promotion(promote: str) -> None:
    if promote not in get_args(Promotion):
        raise InputError(f"promote cannot be {quote(str(promote))}. Use auto, always or never.")


@contextmanager
def _fitted(
    sources: Sequence[Source], recipe: Recipe, scheduler: str | None, progress: Progress, live: Fit | None = None
) -> Iterator[_Fitted]:
    earlier = live.model.features if live else ()
    expected = [recipe.target, *recipe.feature, *(feature.name for feature in earlier)]
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages for each.
    bytes(31 * 2**20)
    with (
        open_table(sources, recipe, expected) as table,
        open_pool(scheduler) as pool,
        prepare(table, recipe, pool, progress, earlier) as dataset,
    ):
        if live:  # The record keeps its names, however this table's header spells them.
            dataset = replace(dataset, target=replace(dataset.target, name=live.record.target.name))
        fit = fit_dataset(dataset, recipe, pool, progress, earlier)
        yield _Fitted(_noting_idle_features(fit, earlier), table, dataset)


def _noting_idle_features(fit: Fit, earlier: Sequence[Feature]) -> Fit:
    """A column that has gone blank hides from the gate's comparison, where the live version lacks it too."""
    varied = {feature.name for feature in earlier if _varies(feature)}
    idle = tuple(feature.name for feature in fit.model.features if feature.name in varied and not _varies(feature))
    if not idle:
        return fit
    message = (
        f"Nothing was learned from {quoted(idle)}: empty or constant here, unlike in the live version's rows. "
        "Requests are accepted as before, but their values there tell this version nothing. Check the data's source."
    )
    findings = (Finding("column_skipped", message, idle), *fit.record.findings)
    return replace(fit, record=replace(fit.record, findings=findings))


def _varies(feature: Feature) -> bool:
    return len(feature.shares) > 1 if isinstance(feature, CategoryFeature) else feature.low < feature.high


def _release(
    store: Store, name: str, fitted: _Fitted, promote: Promotion, progress: Progress, job: JobTerms | None
) -> Outcome:
    judged = store.look_up(name)
    verdict = _judge(store, judged, fitted, progress)
    progress.advance("Storing", 1.0)
    if job:
        job.before_publishing()
    version = store.publish(name, fitted.fit, live=False, columns=fitted.table.keys, origin=job.origin if job else None)
    live, held = False, None
    while promote != "never" and not (live or held):
        state = store.state(name)
        if _was_live(store, state, version.number, job):
            live = True
            break
        if state.live != judged.live:  # Another trainer got in first, and its version is the one to beat.
            judged, verdict = state, _judge(store, state, fitted, _SILENT)
        if promote == "auto" and verdict.held:
            store.hold(name, version.number, held := verdict.held)
        else:
            reason = verdict.reason if promote == "auto" else "Trained with --promote always."
            live = store.promote_from(state, version.number, reason)
    return Outcome(version, live, held, verdict.previous, verdict.comparison)


def _was_live(store: Store, state: ModelState, number: int, job: JobTerms | None) -> bool:
    """A job that is picked up again must not undo a rollback of the version that it had already promoted."""
    return state.live == number or (job is not None and any(e.version == number for e in store.log(state)))


def _judge(store: Store, state: ModelState, fitted: _Fitted, progress: Progress) -> _Verdict:
    fit = fitted.fit
    if state.live is None and not state.error:
        return _Verdict(None, reason="No version was live.")
    try:
        previous = store.load(state.name, state.live)
    except DamagedError:
        target = gate.other_target(state.manifest.target, fit) if state.manifest else None
        return _Verdict(gate.not_converged(fit) or target, reason="The live version was damaged.")
    except UnusableError as error:
        return _Verdict(f"It cannot be compared with the live version. {error}")
    comparison = None
    if not gate.other_target(previous.fit.record.target.name, fit):
        comparison = compare(previous.fit, fit, fitted.table, fitted.dataset, progress)
    return _Verdict(gate.judge(previous.fit, fit, comparison), previous, comparison)
