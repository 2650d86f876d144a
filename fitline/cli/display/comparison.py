"""Two versions side by side."""

from rich.console import Group

from fitline.cli.display.terminal import table
from fitline_models.core.metrics import Metrics
from fitline_models.core.text import counted
from fitline_models.model.version import Version
from fitline_models.reporting.coefficients import FEW_TERMS
from fitline_models.reporting.equation import strengths
from fitline_models.reporting.wording import UNDEFINED, moved_references, number, ratio
from fitline_trainer.release.evidence import PairedScores


def score_changes(old: Version, new: Version, comparison: PairedScores | None) -> Group:
    before, after = old.fit.record, new.fit.record
    rows = [
        ["Rows", f"{before.rows.used:,}", f"{after.rows.used:,}"],
        *_scores("training", before.metrics.train, after.metrics.train),
        *_scores("held out", before.metrics.test, after.metrics.test),
        *_scores("latest rows", before.metrics.latest, after.metrics.latest),
    ]
    notes = []
    if comparison:
        rows += _scores("same rows", comparison.live, comparison.new)
        notes.append(f"Same rows: {counted(comparison.rows, 'row')} of this table that neither saw.")
    return table(["Score", *_titles(old, new)], rows, notes=notes)


def coefficient_changes(old: Version, new: Version) -> Group:
    before, after = ({"(intercept)": each.fit.record.intercept, **each.fit.record.coefficients} for each in (old, new))
    terms = list(after | before)
    effects = strengths(new.fit)
    if len(terms) > FEW_TERMS:
        terms[1:] = sorted(terms[1:], key=lambda term: -effects.get(term, 0))
    rows = [
        [term, number(before.get(term)), number(after.get(term)), _change(before.get(term), after.get(term))]
        for term in terms[:FEW_TERMS]
    ]
    moved = moved_references(old.fit.model.encoder, new.fit.model.encoder)
    rest = [f"And {counted(len(terms) - len(rows), 'more term')}."] if len(terms) > len(rows) else []
    return table(["Term", *_titles(old, new), "Change"], rows, notes=rest + moved)


def _titles(old: Version, new: Version) -> list[str]:
    return [f"Old (v{old.number})", f"New (v{new.number})"]


def _scores(rows: str, old: Metrics | None, new: Metrics | None) -> list[list[str]]:
    if not (old or new):
        return []
    return [
        [f"R², {rows}", *(ratio(each.r2 if each else None) for each in (old, new))],
        [f"RMSE, {rows}", *(number(each.rmse if each else None) for each in (old, new))],
    ]


def _change(old: float | None, new: float | None) -> str:
    if old is None or new is None:
        return "added" if old is None else "gone"
    if not old:
        return UNDEFINED
    change = (new - old) / abs(old)
    return f"{change:+z.1%}" if abs(change) < 10 else f"× {number(new / old, 2)}"
