"""A version in plain words, for the terminal and the web page alike. Everything here is plain text."""

import math
from datetime import date, timedelta

from fitline_models.terms.encoder import Encoder
from fitline_models.text import counted, fold, listing, quote
from fitline_models.version.record import Record
from fitline_models.version.version import Step

UNDEFINED = "–"
ABOUT_THE_DATA = ("column_skipped", "rows_dropped", "missing_values")  # Findings that are routine.
ISOLATE, END_ISOLATE = "\u2068", "\u2069"
_JOINERS = "\u200c\u200d"  # Unprintable, but part of how Persian and Indic words are spelt.
_ROUNDING = 1e-14  # A part of the fit this much smaller than the rest is only rounding error.
_GRADES = ((0.9, "A close fit"), (0.7, "A good fit"), (0.4, "A moderate fit"), (0.1, "A weak fit"))
_DOUBTS = {
    "not_converged": "the descent stopped short of the best fit",
    "leakage": "a feature may give the answer away",
    "overfitting": "it may be following the noise in its training rows",
}


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, or a sentence without the marks of `isolate`."""
    if text.isprintable():
        return text
    text = text.replace(ISOLATE, "").replace(END_ISOLATE, "")
    return "".join(c if c.isprintable() or c in _JOINERS else repr(c)[1:-1] for c in text)


def isolate(name: str) -> str:
    """Users' text for a sentence, marked so that a page can keep right-to-left words from reordering it."""
    return name if name.isascii() else f"{ISOLATE}{printable(name)}{END_ISOLATE}"


def number(value: float | None, digits: int = 4) -> str:
    """`digits` significant digits, and all those before the point: 0.01235, 256.9, 23,849 or 1.7e+12."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    spelt = f"{value:,.{decimals}f}"
    return spelt.rstrip("0").rstrip(".") if decimals else spelt


def beside(value: float | None, spread: float | None, digits: int = 4) -> str:
    """A number with at least `digits`, and enough to show two of `spread`'s: 1,013.04 beside 0.25."""
    if value and spread and math.isfinite(value) and math.isfinite(spread):
        more = math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(spread)))
        digits = min(12, max(digits, more + 2))
    return number(value, digits)


def ratio(value: float | None, decimals: int = 3) -> str:
    """R², Pearson's r or an effect: figures near 1, which line up best with fixed decimals."""
    return number(value, 3) if value is None or abs(value) >= 100 else f"{value:z.{decimals}f}"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else ratio(value)


def day(days: float) -> str:
    """A date feature's value, which counts days since 1970-01-01."""
    return (date(1970, 1, 1) + timedelta(days=days)).isoformat()


def step_line(step: Step) -> str:
    """A line of `--log-every`."""
    label = "weight" if len(step.weights) == 1 else "weights"
    weights = " ".join(f"{weight:.9g}" for weight in step.weights)
    return f"epoch {step.epoch}  loss {step.loss:.9g}  bias {step.bias:.9g}  {label} {weights}"


def verdict(record: Record) -> str:
    """How far the model deserves trust, in a few sentences."""
    scores, target = record.metrics, record.target.name
    metrics = scores.test or scores.train
    held_out = "the last rows, held out," if record.recipe.split == "last" else "held-out rows"
    rows = held_out if scores.test else "the rows it was fitted to"
    parameters = sum(map(bool, record.coefficients.values())) + (not record.recipe.no_intercept)
    misses = f"misses by {number(metrics.mae, 3)} on average"
    if scores.baseline:
        misses += f", where a constant guess misses by {number(scores.baseline.mae, 3)}"

    if record.recipe.loss == "quantile" and record.recipe.quantile not in (None, 0.5):
        # Such a line runs off-centre on purpose, so R² cannot grade it.
        sentences = [
            f"It predicts the {record.recipe.quantile:g} quantile of {target}, not its typical value, "
            "so it misses to one side on purpose, and R² and the errors make it look worse than it is."
        ]
    elif metrics.r2 is None:
        sentences = [f"R² is undefined, as {target} does not vary on {rows.rstrip(',')}. It {misses}."]
    elif not scores.test and metrics.r2 > 1 - 1e-9 and record.rows.used <= parameters:
        sentences = ["It passes through every row, as it would whatever they held: it has a parameter for each."]
    elif grade := next((words for least, words in _GRADES if metrics.r2 >= least), None):
        share = f"{metrics.r2:.0%}" if metrics.r2 < 0.995 else "over 99%"
        sentences = [f"{grade}: on {rows} it explains {share} of the variation in {target} and {misses}."]
    else:
        sentences = [f"A poor fit: on {rows} it explains next to none of the variation in {target} and {misses}."]

    uneven = metrics.rmse and metrics.mae and metrics.rmse > 3 * metrics.mae
    if uneven and (metrics.r2 or 0) < 0.9 and (record.rows.held_out or record.rows.used) >= 10:
        sentences.append("A few very large misses weigh on that.")
    if not scores.test:
        sentences.append("No rows were held out, so it may do worse on new ones.")
    elif record.rows.held_out < 30:
        sentences.append(f"That rests on only {counted(record.rows.held_out, 'row')}.")
    latest = scores.latest.r2 if scores.latest else None
    if latest is not None and metrics.r2 is not None and latest < metrics.r2 - 0.1:
        sentences.append(f"As a forecast it does worse: R² is {ratio(latest, 2)} on the latest rows.")
    codes = {finding.code for finding in record.findings}
    if doubts := [words for code, words in _DOUBTS.items() if code in codes]:
        sentences.append(f"Take care: {listing(doubts)}.")
    return " ".join(sentences)


def term_effects(record: Record) -> dict[str, float]:
    """How strong each plain term is, for choosing which to show. A category's effect goes to its furthest level."""
    effects = {}
    for feature in record.features:
        own = (name for name in record.coefficients if name.startswith(f"{feature.name}=")) if feature.levels else ()
        term = max(own, key=lambda name: abs(record.coefficients[name]), default=feature.name)
        effects[term] = abs(feature.effect or 0)
    return effects


def equation_parts(record: Record, most: int = 12) -> list[str]:
    """The equation in the pieces between which a line may break: `y =`, `1.5`, `+ 2 × x`, …"""
    idle = {each.name for each in record.features if each.effect is not None and abs(each.effect) < _ROUNDING}
    if record.recipe.interactions or record.recipe.no_intercept:
        idle.clear()  # There a term may matter though its feature, alone, adds no variation.
    terms = [(name, value) for name, value in record.coefficients.items() if value and name not in idle]
    typical = sum(abs(record.coefficients.get(each.name, 0) * (each.mean or 0)) for each in record.features)
    if len(terms) > most:
        effects = term_effects(record)
        terms.sort(key=lambda term: -effects.get(term[0], 0))
    parts = [] if terms and abs(record.intercept) <= _ROUNDING * typical else [number(record.intercept, 6)]
    for name, value in terms[:most]:
        product = f"{number(abs(value), 6)} × {name}"
        parts.append(f"{'-' if value < 0 else '+'} {product}" if parts else f"{'-' * (value < 0)}{product}")
    if len(terms) > most:
        parts.append(f"+ {counted(len(terms) - most, 'more term')}")
    target = record.target.name
    return [f"log({target}) =" if record.recipe.log_target else f"{target} =", *parts]


def equation(record: Record, most: int = 12) -> str:
    """Such as `price = 1,200.5 + 31.2 × area - 840 × city=Rome`. Past `most` terms, it keeps strong ones."""
    return " ".join(equation_parts(record, most))


def equation_notes(record: Record) -> list[str]:
    """What a reader must know to use the equation."""
    notes = []
    if any(feature.kind == "category" for feature in record.features):
        notes.append("A term such as column=value is 1 in rows with that value, and 0 in the others.")
    if dates := [feature.name for feature in record.features if feature.kind == "date"]:
        notes.append(f"For {listing(dates)}, use the number of days since 1970-01-01.")
    if record.recipe.log_target:
        notes.append("The logarithm is natural: a coefficient of 0.01 adds about 1% for each unit.")
        if record.recipe.loss == "squared":
            notes.append("Predictions are typical values, so their total tends to fall short.")
    slopes = [(record.coefficients.get(each.name, 0), each) for each in record.features]
    reach = max((abs(slope * ((each.high or 0) - (each.low or 0))) for slope, each in slopes), default=0)
    if 0 < 1000 * reach < abs(record.intercept):
        notes.append("Six digits are too few here: compute with the version record's coefficients.")
    return notes


def moved_references(old: Encoder, new: Encoder) -> list[str]:
    """Why a category's coefficients may differ between two versions that predict alike."""
    before = old.reference_levels
    return [
        f"{quote(name)} is measured from {quote(before[name])} in one and {quote(level)} in the other, "
        "which shifts its terms and the intercept."
        for name, level in new.reference_levels.items()
        if fold(before.get(name, level)) != fold(level)
    ]
