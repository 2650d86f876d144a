"""What each of the console's pages shows. They are fragments, which `static/console.js` puts in place."""

from contextlib import suppress
from typing import Any

from flask import request

from fitline_models.errors import FitlineError
from fitline_models.store import name_from
from fitline_models.store.documents import model_document, models_document
from fitline_models.store.entries import trail
from fitline_models.store.names import MAX_NAME_LENGTH
from fitline_models.tables.sources import Upload
from fitline_models.version.recipe import OPTIONS, Recipe
from fitline_models.version.recipe_schema import load_recipe
from fitline_service.console.pages import changed_options, chosen_options, version_context
from fitline_service.console.prediction_form import form_of
from fitline_service.console.rendering import render
from fitline_service.serving.service import current_service

# The table of columns sets the first three, and a job has no terminal for the last.
_NOT_IN_FORM = ("target", "exclude", "categorical", "log_every")


def models() -> str:
    found = models_document(current_service().store.models())["models"]
    return render("models.html", models=found) if found else train(first=True)


def train(first: bool = False) -> str:
    store, model = current_service().store, request.args.get("name", "")
    live, recipe = store.state(model).live if model else None, None
    with suppress(FitlineError):  # A damaged version must not stand in the way of its replacement.
        recipe = store.load(model, live).fit.record.recipe if live else None
    return render(
        "train.html",
        first=first,
        model=model,
        live=live,
        chosen=changed_options(recipe) if recipe else {},
        options={name: option for name, option in OPTIONS.items() if name not in _NOT_IN_FORM},
        defaults={name: getattr(Recipe, name, None) for name in OPTIONS},
        longest_name=MAX_NAME_LENGTH,
        max_upload=current_service().settings.max_upload,
    )


def columns(upload: Upload) -> str:
    from fitline_service.console.preview import columns_of  # Polars loads only if a file comes.

    form, reading = request.form, (name for name, option in OPTIONS.items() if option.group == "reading")
    options = {name: form.getlist(name) if OPTIONS[name].type == "texts" else form.get(name) for name in reading}
    recipe = load_recipe({**options, "target": "not chosen yet"})
    return render("columns.html", columns=columns_of(upload, recipe), name=name_from(upload.name))


def versions(name: str) -> str:
    store = current_service().store
    state = store.state(name)
    earlier = [each for each in trail(store.log(state)) if each != state.live and each in state.versions]
    document = model_document(store, name)
    return render("versions.html", **_frame(name), model=document, previous=earlier[-1] if earlier else None)


def fit(name: str, number: int | None = None) -> str:
    service, frame = current_service(), _frame(name, number)
    version = service.store.load(name, frame["number"])
    return render("version.html", **frame, **version_context(version, service.access.is_admin(request.environ)))


def predict(name: str, number: int) -> str:
    service, frame = current_service(), _frame(name, number)
    fit = service.store.load(name, frame["number"]).fit
    needs_token = not service.access.reads_are_open
    return render("predict.html", **frame, record=fit.record, form=form_of(fit), needs_token=needs_token)


def drift(name: str, number: int) -> str:
    return render("drift.html", **_frame(name, number))


def compare(name: str, first: int, second: int) -> str:
    store, frame = current_service().store, _frame(name)
    pair = [store.load(name, number) for number in (first, second)]
    records = [version.fit.record for version in pair]
    recipes = [record.recipe for record in records]
    return render(
        "compare.html",
        **frame,
        pair=pair,
        reasons=[store.held(frame["state"], version.number) for version in pair],
        records=records,
        options=[chosen_options(recipe) for recipe in recipes],
        differing=[each for each in OPTIONS if getattr(recipes[0], each) != getattr(recipes[1], each)],
        terms=list(records[0].coefficients | records[1].coefficients),
    )


def _frame(name: str, asked: int | None = None) -> dict[str, Any]:
    """What the heading and tabs of a model's pages need. With none live, they lead to the latest version."""
    store = current_service().store
    state = store.state(name)
    number = (state.live or max(state.versions, default=0)) if asked is None else state.number(asked)
    return {"state": state, "number": number, "held": store.held(state, number)}
