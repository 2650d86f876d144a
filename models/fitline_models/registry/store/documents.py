"""What the routes, the command line and the console say about models. Plain, strict JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fitline_models.core.metrics import finite
from fitline_models.model.record import Estimate, FeatureSummary
from fitline_models.model.version import Version
from fitline_models.registry.store.codec import UnusableError
from fitline_models.registry.store.entries import Manifest
from fitline_models.registry.store.reader import ModelState, StoreReader

Document = dict[str, Any]

_OF_NUMBERS = ("mean", "low", "high")


def models_document(states: Iterable[ModelState], errors: Mapping[str, str] | None = None) -> Document:
    """`GET /models`, from `Store.models()` or a watcher. `errors` are the caller's own, by model."""
    return {
        "models": [
            {
                "name": state.name,
                "live_version": state.live,
                "candidate": as_json(state.candidate),
                "latest_version": max(state.versions, default=None),
                "version_count": len(state.versions),
                **_summary(state.manifest),
                "error": state.error or (errors or {}).get(state.name),
            }
            for state in states
        ]
    }


def model_document(store: StoreReader, name: str) -> Document:
    """`GET /models/NAME`. Versions and history are oldest first."""
    state = store.state(name)

    def describe(number: int) -> Document:
        manifest, problem = None, None
        try:
            manifest = store.manifest(name, number)
        except UnusableError as error:
            problem = str(error)
        standing = {"version": number, "live": number == state.live, "held": store.held(state, number)}
        return {**standing, **_summary(manifest), "error": problem}

    return {
        "name": name,
        "live_version": state.live,
        "candidate": as_json(state.candidate),
        "versions": list(store.objects.map(describe, state.versions)),
        "history": [
            {"version": entry.version, "action": entry.action, "at": entry.at, "reason": entry.reason}
            for entry in store.log(state)
            if entry.action != "delete"
        ],
        "error": state.error,
    }


def stored_version_document(store: StoreReader, name: str, number: int | None = None) -> Document:
    """`GET /models/NAME/versions/N`. The live version, unless another is asked for."""
    state = store.state(name)
    number = state.number(number)
    return version_document(store.load(name, number), number == state.live, store.held(state, number))


def version_document(version: Version, live: bool, held: str | None = None) -> Document:
    """The version record. It holds none of the training rows."""
    record = version.fit.record
    estimates = {term: _estimate(estimate) for term, estimate in record.estimates.items()}
    document: Document = as_json(
        {
            "model": version.name,
            "version": version.number,
            "live": live,
            "held": held,
            "created_at": version.created_at,
            "target": record.target.name,
            "features": [_feature(feature) for feature in record.features],
            "intercept": record.intercept,
            "coefficients": record.coefficients,
            "standard_errors": {term: each["standard_error"] for term, each in estimates.items()},
            "confidence_intervals": {term: each["confidence_interval"] for term, each in estimates.items()},
            "p_values": {term: each["p_value"] for term, each in estimates.items()},
            "intercept_estimate": record.intercept_estimate and _estimate(record.intercept_estimate),
            "interval_method": version.fit.uncertainty.method,
            "droppable": record.droppable,
            "metrics": record.metrics,
            "rows": record.rows,
            "training": record.training,
            "findings": record.findings,
            "recipe": record.recipe,
            "fingerprint": record.fingerprint,
            "series": record.series,
            "provenance": record.provenance,
        }
    )
    return document


def as_json(value: Any) -> Any:
    """Dataclasses as objects and tuples as lists, with null for a number that is not finite."""
    match value:
        case np.generic():
            return as_json(value.item())
        case float():
            return finite(value)
        case tuple() | list():
            return [as_json(each) for each in value]
        case Mapping():
            return {key: as_json(each) for key, each in value.items()}
    if is_dataclass(value):
        return {each.name: as_json(getattr(value, each.name)) for each in fields(value)}
    return value


def _summary(manifest: Manifest | None) -> Document:
    keys = ("created_at", "target", "metrics", "rows")
    return {key: as_json(getattr(manifest, key)) if manifest else None for key in keys}


def _feature(feature: FeatureSummary) -> Document:
    foreign = _OF_NUMBERS if feature.kind == "category" else ("levels",)
    return {key: value for key, value in as_json(feature).items() if key not in foreign}


def _estimate(estimate: Estimate) -> Document:
    bounds = as_json((estimate.low, estimate.high))
    return {
        "standard_error": estimate.standard_error,
        "confidence_interval": None if None in bounds else bounds,
        "p_value": estimate.p_value,
    }
