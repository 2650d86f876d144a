"""Lays out the store's models, and a model's versions."""

from collections.abc import Iterator

from rich.console import RenderableType

from fitline.cli.display.terminal import section, table, text
from fitline_models.registry.store.documents import ModelDetail, ModelList, Overview, VersionSummary
from fitline_models.registry.store.entries import Candidate
from fitline_models.reporting.verdict import leading_score
from fitline_models.reporting.wording import UNDEFINED, ratio

_FIGURES = ["Rows", "Score", "Trained (UTC)"]
_R2_NOTE = "The score is R² unless named, on held-out rows, or on training rows where marked *."


def model_list(document: ModelList) -> Iterator[RenderableType]:
    models = document.models
    rows = [
        [
            each.name,
            each.target or UNDEFINED,
            str(each.live_version or UNDEFINED),
            str(each.version_count),
            *_figures(each),
        ]
        for each in models
    ]
    yield table(["Model", "Target", "Live", "Versions", *_FIGURES], rows, left=(0, 1), notes=[_R2_NOTE])
    if problems := [text(f"{each.name}: {each.error}") for each in models if each.error]:
        yield section("Problems", problems)


def version_list(document: ModelDetail) -> Iterator[RenderableType]:
    versions = document.versions
    rows = [
        [
            f"{document.name}:{each.version}",
            _standing(each, document.candidate),
            each.target or UNDEFINED,
            *_figures(each),
        ]
        for each in versions
    ]
    yield table(["Version", "State", "Target", *_FIGURES], rows, left=(0, 1, 2), notes=[_R2_NOTE])
    if held := [text(f"Version {each.version}: {each.held}") for each in versions if each.held]:
        yield section("Held back", held)
    if problems := dict.fromkeys(filter(None, [document.error, *(each.error for each in versions)])):
        yield section("Problems", map(text, problems))
    if history := [[_time(each.at), str(each.version), each.reason] for each in document.history]:
        yield table(["When (UTC)", "Version", "Why"], history, left=(0, 2))


def _standing(version: VersionSummary, candidate: Candidate | None) -> str:
    if candidate and candidate.version == version.version:
        return f"candidate, {candidate.percent:g}%"
    return next((state for state in ("error", "live", "held") if getattr(version, state)), "")


def _figures(version: Overview) -> list[str]:
    if not ((metrics := version.metrics) and version.rows and version.created_at):
        return [UNDEFINED] * len(_FIGURES)
    name, value = leading_score(metrics.test or metrics.train)
    score = f"{name.split()[0]} " * (name != "R²") + "*" * (not metrics.test) + ratio(value)
    return [f"{version.rows.used:,}", score, _time(version.created_at)]


def _time(stamp: str) -> str:
    return stamp[:16].replace("T", " ")
