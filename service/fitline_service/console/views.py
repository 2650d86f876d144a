"""Renders the console's pages. They are fragments, which `static/console.js` puts in place."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from flask import request

from fitline_models.core.errors import FitlineError
from fitline_models.core.text import fold
from fitline_models.io.sources.source import Upload
from fitline_models.model.recipe import OPTIONS, Recipe
from fitline_models.model.version import Fit
from fitline_models.registry.store import name_from
from fitline_models.registry.store.documents import model_document, models_document
from fitline_models.registry.store.names import MAX_NAME_LENGTH
from fitline_models.reporting.shapes import shape_terms
from fitline_models.reporting.verdict import verdict
from fitline_service.api.routes.monitoring import accuracy_of, monitor
from fitline_service.console.forecast_page import forecast_context
from fitline_service.console.pages import chosen_options, option_pairs, version_context
from fitline_service.console.pictures.accuracy import accuracy_figure
from fitline_service.console.prediction_form import form_of
from fitline_service.console.rendering import render
from fitline_service.problems import problem_of
from fitline_service.serving.service import current_service, is_admin

# The table of columns sets the first four, and a job has no terminal for the last.
_NOT_IN_FORM = ("target", "feature", "exclude", "categorical", "log_every")


def models() -> str:
    found = models_document(current_service().store.models()).models
    if not found:
        return train(first=True)
    watched = monitor().of_live_models(monitor().totals())
    decays = {each.state.name: each.summary and each.summary.verdict(each.state.live)[0] for each in watched}
    drifts = {each.state.name: each.drift for each in watched}
    return render("models.html", models=found, drifts=drifts, decays=decays)


def train(first: bool = False) -> str:
    store, model = current_service().store, request.args.get("name", "")
    live, recipe = store.state(model).live if model else None, None
    base = request.args.get("from", live, type=int)  # The version whose options the form starts with.
    with suppress(FitlineError):  # A damaged version must not stand in the way of its replacement.
        if base:  # The sheet and the header row were another file's.
            recipe = replace(store.load(model, base).fit.explicit_recipe(), exclude=(), sheet=None, header_row=None)
    return render(
        "train.html",
        first=first,
        model=model,
        live=live,
        base=base,
        chosen=option_pairs(recipe) if recipe else [],
        options={name: option for name, option in OPTIONS.items() if name not in _NOT_IN_FORM},
        defaults={name: getattr(Recipe, name, None) for name in OPTIONS},
        longest_name=MAX_NAME_LENGTH,
        max_upload=current_service().settings.max_upload,
    )


def columns(upload: Upload, reading: Recipe) -> str:
    from fitline_service.console.preview import preview_of  # Polars loads only if a file comes.

    preview = preview_of(upload, reading, request.form.getlist("expected"), bool(request.form.get("ask_sheet")))
    problem = preview.problem and problem_of(preview.problem).body().decode()
    return render("columns.html", preview=preview, problem=problem, name=name_from(upload.name))


def versions(name: str) -> str:
    store = current_service().store
    state = store.state(name)
    document = model_document(store, name)
    previous, rolled_back = store.previous_live(state), store.last_rollback(state) is not None
    return render("versions.html", **_frame(name), model=document, previous=previous, rolled_back=rolled_back)


def fit(name: str, number: int | None = None) -> str:
    frame = _frame(name, number)
    version = current_service().store.load(name, frame["number"])
    return render("version.html", **frame, **version_context(version, is_admin()))


def predict(name: str, number: int) -> str:
    service, frame = current_service(), _frame(name, number)
    fit, needs_token = service.store.load(name, number).fit, not service.access.reads_are_open
    return render("predict.html", **frame, record=fit.record, form=form_of(fit, is_admin()), needs_token=needs_token)


def forecast(name: str, number: int) -> str:
    frame, version = _frame(name, number), current_service().store.load(name, number)
    return render("forecast.html", **frame, **forecast_context(version, request.args, is_admin()))


def drift(name: str, number: int) -> str:
    return render("drift.html", **_frame(name, number))


def accuracy(name: str) -> str:
    frame, document = _frame(name), accuracy_of(name)
    why_held = document.candidate and current_service().store.held(frame["state"], document.candidate.version)
    return render("accuracy.html", **frame, accuracy=document, chart=accuracy_figure(document), why_held=why_held)


def compare(name: str, first: int, second: int) -> str:
    store, frame = current_service().store, _frame(name)
    pair = [store.load(name, number) for number in (first, second)]
    records = [version.fit.record for version in pair]
    recipes = [replace(version.fit.explicit_recipe(), exclude=()) for version in pair]
    coefficients = [_readable_coefficients(version.fit) for version in pair]
    return render(
        "compare.html",
        **frame,
        pair=pair,
        reasons=[store.held(frame["state"], version.number) for version in pair],
        records=records,
        verdicts=[verdict(version.fit) for version in pair],
        options=[chosen_options(recipe) for recipe in recipes],
        differing=[each for each in OPTIONS if getattr(recipes[0], each) != getattr(recipes[1], each)],
        scales=[(version.fit.model.link.function, fold(version.fit.record.target.name)) for version in pair],
        coefficients=coefficients,
        terms=list(coefficients[0] | coefficients[1]),
    )


def _readable_coefficients(fit: Fit) -> dict[str | None, float]:
    """Returns the coefficients that mean something alone. The intercept, under None, does so only without shapes."""
    encoder, shapes = fit.model.encoder.fixed, shape_terms(fit)
    drawn = {name for term in shapes for name in encoder.term_names[encoder.columns[term]]}
    intercept: dict[str | None, float] = {} if shapes else {None: fit.record.intercept}
    return intercept | {name: value for name, value in fit.record.coefficients.items() if name not in drawn}


def _frame(name: str, asked: int | None = None) -> dict[str, Any]:
    """Returns what the heading and tabs of a model's pages need. With none live, they lead to the latest version."""
    store = current_service().store
    state = store.state(name)
    number = (state.live or max(state.versions, default=0)) if asked is None else state.number(asked)
    is_series = False
    with suppress(FitlineError):  # A damaged version must not hide its model's other pages.
        is_series = store.load(name, number).fit.record.series is not None
    return {"is_series": is_series, "state": state, "number": number, "held": store.held(state, number)}
