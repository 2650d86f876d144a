"""Values that training must not go on with. Each error names the first such cell and the way out."""

import shlex

from fitline_models.errors import InputError
from fitline_models.terms.features import Column
from fitline_models.text import counted, listing, quote
from fitline_models.version.recipe import Recipe
from fitline_trainer.intake.profile import Event, Plan, Profile
from fitline_trainer.intake.spread import Span, written

FAR = 2  # A code is far from the other values when the gap is this many times their range.
_FEWEST_OTHERS = 5


def refuse_bad_rows(table: str, plan: Plan, profile: Profile, recipe: Recipe, retraining: bool) -> None:
    for column in (plan.target, *plan.columns):
        if column.name in profile.bad_counts:
            raise InputError(_bad_cells(column, profile, plan, retraining))
    weight = plan.weight.name if plan.weight else ""
    _refuse(profile, "no weight", weight, "the weight is missing{more}. Fill it in; 0 leaves a row out.")
    _refuse(profile, "negative weight", weight, "the weight {text} is negative{more}. Weights must be 0 or more.")
    if not profile.used:
        reason = "it has a header and nothing else"
        if "zero weight" in profile.events:
            reason = f"every row with a target has 0 in {quote(weight)}"
        elif profile.read:
            reason = f"the target {quote(plan.target.name)} is missing in every row"
        raise InputError(f"{table} has no usable rows: {reason}. Check that it is the right table.")
    refuse_codes(plan.target, profile)
    if recipe.log_target:
        problem = "{text} has no logarithm{more}. Remove such rows, or drop --log-target."
        _refuse(profile, "target not positive", plan.target.name, problem)


def _refuse(profile: Profile, event: Event, column: str, problem: str) -> None:
    if witness := profile.events.get(event):
        more = f" (the first of {witness.count:,} such rows)" if witness.count > 1 else ""
        raise InputError(f"{witness.place.at(column)}: {problem.format(text=witness.text, more=more)}")


def _bad_cells(column: Column, profile: Profile, plan: Plan, retraining: bool) -> str:
    (first, *others), count = profile.bad_cells[column.name], profile.bad_counts[column.name]
    message = f"{first.place.at(column.name)}: {first.problem}"
    if column not in plan.candidates and count > profile.used / 2:
        role = "--target" if column == plan.target else "--weight"
        return f"{message} Most of this column's cells are not, and {role} must name a column of numbers."
    if others:
        shown = listing([f"{quote(cell.text)} on {cell.place.line}" for cell in others])
        message += f" In all, {count:,} cells cannot be read; the next {'are' if others[1:] else 'is'} {shown}."
    message += f" Fix the cell{'s' if others else ''}, or pass {_option('--na', first.text)}."
    if column.kind == "date":
        message += " If the dates are right, describe them with --date-format."
    if column in plan.candidates and not retraining:
        message += f" If the column holds labels, pass {_option('--categorical', column.name)}."
    return message


def refuse_codes(column: Column, profile: Profile) -> None:
    """A repeated value such as -999, far from all others, may stand for a missing one."""
    if column.kind != "number":
        return
    span = profile.spans[column.name]
    others = profile.used - span.missing - sum(witness.count for witness in span.codes.values())
    for code, witness in span.codes.items():
        if witness.count < 2 or others < _FEWEST_OTHERS or not _is_far(code, span) or _kept(code, column):
            continue
        text = written(code)
        raise InputError(
            f"{witness.place.at(column.name)}: {text} is in {counted(witness.count, 'cell')}, far from the "
            f"other values ({span.low:g} to {span.high:g}), so it may be a code for a missing value. "
            f"Pass --na {text} if it is, or --keep {text} if it is real."
        )


def _is_far(code: float, span: Span) -> bool:
    if code <= -99 and span.low >= 0 and written(code).startswith("-99"):  # Whatever the column's scale.
        return True
    gap, width = max(span.low - code, code - span.high), span.high - span.low
    return width > 0 and gap > FAR * width * (1 if abs(code) >= 99 else 3)


def _kept(code: float, column: Column) -> bool:
    for text in column.spelling.keep:
        try:
            if column.spelling.written_number(text) == code:
                return True
        except ValueError:
            continue
    return False


def _option(name: str, value: str) -> str:
    """As it is typed in a shell."""
    shown = quote(value)[1:-1]
    return f"{name} {shlex.quote(shown)}"
