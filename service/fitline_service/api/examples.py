"""Requests that work as they stand, for the API's description."""

from typing import Any

from fitline_models.core.text import day
from fitline_models.model.terms.features import CategoryFeature, Feature
from fitline_models.model.version import Version


def example_request(version: Version, with_target: bool) -> dict[str, Any]:
    """One average row."""
    fit = version.fit
    row = {feature.name: _usual(feature) for feature in fit.model.features}
    if with_target:
        row[fit.record.target.name] = _rounded(fit.constant)
    return {"model": version.name, "rows": [row]}


def _usual(feature: Feature) -> float | str | None:
    if isinstance(feature, CategoryFeature):
        return next(iter(feature.levels + feature.pooled), None)
    return day(feature.mean) if feature.kind == "date" else _rounded(feature.mean)


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
