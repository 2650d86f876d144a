"""Renders the templates. Everything is escaped unless this file marks it safe."""

import base64
import hashlib
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from fitline_models.core.documents import json_bytes
from fitline_models.core.text import counted, day
from fitline_models.model.recipe import OPTIONS, flag
from fitline_models.model.record import Scores
from fitline_models.reporting import wording

_FOLDER = Path(__file__).parent
_VALUE = "|".join(
    [
        r"\d+(?:\.\d+)?(?:e-?\d+)?",
        "auto",
        *(each for option in OPTIONS.values() for each in option.choices if each.isalpha()),
    ]
)
# A name comes between the marks of `wording.isolate` or, in a stored message, between quotes. A quote inside a word,
# as in a Hebrew abbreviation, ends nothing.
_SET_APART = re.compile(
    rf"{wording.ISOLATE}(?P<isolated>.*?){wording.END_ISOLATE}"
    r'|(?<!\w)"(?P<quoted>.*?)"(?![\w"])'
    rf"|(?<![\w-])(?P<option>--[a-z][a-z0-9-]*(?: (?:{_VALUE})\b)?)"
)


def name(text: str) -> Markup:
    """Marks up users' text so that it keeps its own direction and cannot reorder its neighbours."""
    return Markup("<bdi>{}</bdi>").format(wording.printable(text))


def prose(text: str) -> Markup:
    """Marks up a sentence or a formula, so that each of the user's names in it keeps its own direction."""
    parts, done = [], 0
    for match in _SET_APART.finditer(text):
        start, end = match.span(match.lastindex or 0)
        tag = Markup("<code>{}</code>" if match["option"] else "<bdi>{}</bdi>")
        parts += [escape(wording.printable(text[done:start])), tag.format(wording.printable(text[start:end]))]
        done = end
    return Markup().join([*parts, escape(wording.printable(text[done:]))])


def _main_scores(scores: Scores | None) -> list[tuple[str, str]]:
    """Returns the labels and fields of the two scores that a list shows: the fit, and then the error."""
    if scores and scores.scaled and scores.scaled.series > 1:  # R² would be 1 for knowing which series are large.
        return [("Scaled error", "mase"), ("Typical error", "mae")]
    if scores is None or scores.train.deviance is None:
        return [("R²", "r2"), ("Typical error", "mae")]
    return [("Gini", "gini") if scores.train.auc is None else ("AUC", "auc"), ("Deviance", "deviance")]


def _script_json(value: object) -> Markup:
    """Returns JSON for a data block. With no "<" in it, nothing can end the block early."""
    text = json_bytes(value).decode()
    return Markup(text.replace("<", "\\u003c"))


def _moment(stamp: str) -> Markup:
    return Markup('<time datetime="{}">{} {} UTC</time>').format(stamp, stamp[:10], stamp[11:16])


_templates = Environment(
    loader=FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    name=name,
    prose=prose,
    script_json=_script_json,
    moment=_moment,
    counted=counted,
    flag=flag,
    number=wording.number,
    ratio=wording.ratio,
    p_value=wording.p_value,
    day=day,
)
_templates.globals.update(wording=wording, main_scores=_main_scores)
_templates.policies["json.dumps_kwargs"] = {"default": asdict}


def render(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context)


def render_alone(template: str, **context: Any) -> str:
    """Renders a self-contained file. Its policy runs only its own scripts, and lets it fetch nothing."""
    style = _asset("page.css")
    modules = "".join(map(_asset, ("axes.js", "surfaces.js", "tables.js", "charts.js")))
    scripts = [_asset("vendor/chart.umd.min.js"), re.sub("(?m)^import .*", "", modules) + "drawFigures(document);\n"]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_hash_source, scripts))}; "
        f"style-src {_hash_source(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    icon = base64.b64encode(_asset("icon.svg").encode()).decode()
    return render(
        template, policy=policy, style=Markup(style), scripts=list(map(Markup, scripts)), icon=icon, **context
    )


def _asset(path: str) -> str:
    return (_FOLDER / "static" / path).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
