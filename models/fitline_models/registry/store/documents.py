"""Defines the documents that describe models and versions, for the routes, the command line and the console."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from fitline_models.core.documents import Document
from fitline_models.core.text import day
from fitline_models.model.recipe import Recipe
from fitline_models.model.record import Estimate, FeatureSummary, Finding, Provenance, RowCounts, Scores, Training
from fitline_models.model.series import Series, iso_dates
from fitline_models.model.terms.features import Kind
from fitline_models.model.version import Version
from fitline_models.registry.store.codec import UnusableError
from fitline_models.registry.store.entries import Candidate
from fitline_models.registry.store.reader import ModelState, StoreReader

Shown = TypeVar("Shown", bound=Document)


class Overview(Document):
    """Holds what a list shows of a version. If it cannot be loaded, `error` says why."""

    created_at: str | None
    target: str | None
    metrics: Scores | None
    rows: RowCounts | None
    error: str | None


class ModelSummary(Overview):
    """Describes a model, with the figures of its live version."""

    name: str
    live_version: int | None
    candidate: Candidate | None
    latest_version: int | None
    version_count: int


class ModelList(Document):
    """Lists every model. `store_error` is present only while the store cannot be read or written."""

    models: list[ModelSummary]
    store_error: str | None = None


class VersionSummary(Overview):
    """Describes a version. `held` says why the gate kept it from going live."""

    version: int
    live: bool
    held: str | None


class Change(Document):
    """Describes one entry in a model's history."""

    version: int
    action: str
    at: str
    reason: str


class ModelDetail(Document):
    """Lists a model's versions and history, oldest first."""

    name: str
    live_version: int | None
    candidate: Candidate | None
    versions: list[VersionSummary]
    history: list[Change]
    error: str | None


class Pruned(Document):
    """Lists the versions that a pruning removed."""

    deleted: list[int]


class FeatureRecord(Document):
    """Describes a feature. A category has `levels`, and a number or a date has `mean`, `low` and `high`."""

    name: str
    kind: Kind
    nullable: bool
    pearson_r: float | None
    effect: float | None
    levels: tuple[str, ...] | None = None
    mean: float | str | None = None  # These three are ISO text for a date.
    low: float | str | None = None
    high: float | str | None = None


class SeriesRecord(Document):
    """Gives a series' frequency and the settings of its backtest. `last` is its latest date."""

    date: str
    keys: tuple[str, ...]
    frequency: dict[str, str | int]
    last: str
    season: int
    horizon: int
    origins: int
    closed: tuple[int, ...]
    absent_is_zero: bool


class EstimateRecord(Document):
    """Gives the uncertainty of one coefficient. The interval is at 95%."""

    standard_error: float | None
    confidence_interval: list[float] | None
    p_value: float | None


class VersionRecord(Document):
    """Gives everything that a version says about itself. It holds none of the training rows."""

    model: str
    version: int
    live: bool
    held: str | None
    created_at: str
    target: str
    features: list[FeatureRecord]
    intercept: float | None
    coefficients: Mapping[str, float | None]
    standard_errors: dict[str, float | None]
    confidence_intervals: dict[str, list[float] | None]
    p_values: dict[str, float | None]
    intercept_estimate: EstimateRecord | None
    interval_method: str
    droppable: tuple[str, ...]
    metrics: Scores
    rows: RowCounts
    training: Training
    findings: tuple[Finding, ...]
    recipe: Recipe
    fingerprint: str
    series: SeriesRecord | None
    provenance: Provenance | None


def models_document(states: Iterable[ModelState], errors: Mapping[str, str] | None = None) -> ModelList:
    """Returns what `GET /models` answers. `errors` are the caller's own failures to load, by model."""
    return ModelList(
        [
            _copied(
                ModelSummary,
                state.manifest,
                error=state.error or (errors or {}).get(state.name),
                name=state.name,
                live_version=state.live,
                candidate=state.candidate,
                latest_version=max(state.versions, default=None),
                version_count=len(state.versions),
            )
            for state in states
        ]
    )


def model_document(store: StoreReader, name: str) -> ModelDetail:
    """Returns what `GET /models/NAME` answers."""
    state = store.state(name)

    def summary(number: int) -> VersionSummary:
        manifest, problem = None, None
        try:
            manifest = store.manifest(name, number)
        except UnusableError as error:
            problem = str(error)
        live, held = number == state.live, store.held(state, number)
        return _copied(VersionSummary, manifest, error=problem, version=number, live=live, held=held)

    versions = list(store.objects.map(summary, state.versions))
    history = [_copied(Change, each) for each in store.log(state) if each.action != "delete"]
    return ModelDetail(name, state.live, state.candidate, versions, history, state.error)


def version_document(version: Version, live: bool, held: str | None = None) -> VersionRecord:
    """Returns what `GET /models/NAME/versions/N` answers."""
    record = version.fit.record
    estimates = {term: _estimate(estimate) for term, estimate in record.estimates.items()}
    return _copied(
        VersionRecord,
        record,
        model=version.name,
        version=version.number,
        live=live,
        held=held,
        created_at=version.created_at,
        target=record.target.name,
        features=list(map(_feature, record.features)),
        standard_errors={term: each.standard_error for term, each in estimates.items()},
        confidence_intervals={term: each.confidence_interval for term, each in estimates.items()},
        p_values={term: each.p_value for term, each in estimates.items()},
        intercept_estimate=_estimate(record.intercept_estimate) if record.intercept_estimate else None,
        interval_method=version.fit.uncertainty.method,
        series=_series(record.series) if record.series else None,
    )


def _copied(kind: type[Shown], source: object, **own: Any) -> Shown:
    """Returns a document with the `own` fields. The rest are the attributes of `source`, or None without one."""
    rest = (name for name in kind.__struct_fields__ if name not in own)
    return kind(**own, **{name: None if source is None else getattr(source, name) for name in rest})


def _feature(each: FeatureSummary) -> FeatureRecord:
    if each.kind != "date" or each.mean is None:
        return _copied(FeatureRecord, each)
    low, high = iso_dates(np.array([each.low, each.high]))
    return _copied(FeatureRecord, each, mean=day(each.mean), low=low, high=high)


def _series(series: Series) -> SeriesRecord:
    frequency = {name: getattr(series.frequency, name) for name in ("unit", "size", "day_of_month")}
    return _copied(SeriesRecord, series, frequency=frequency, last=iso_dates(np.array([series.last]))[0])


def _estimate(estimate: Estimate) -> EstimateRecord:
    ends = [end for end in (estimate.low, estimate.high) if end is not None and math.isfinite(end)]
    return EstimateRecord(estimate.standard_error, ends if len(ends) == 2 else None, estimate.p_value)
