"""Finding a table's columns by the names that users and versions give."""

from collections import defaultdict
from collections.abc import Sequence

from fitline_models.errors import Fault, InvalidValuesError
from fitline_models.tables.table import Table
from fitline_models.text import fold, nearest, quote, quoted


def find_columns(table: Table, names: Sequence[str]) -> list[str]:
    """The key of each name. An exact match wins; otherwise spaces, case and Unicode forms do not matter."""
    exact = set(table.keys).intersection(names)
    free: dict[str, list[str]] = defaultdict(list)
    for key in table.keys:
        free[fold(key)].append(key)
    for folded, keys in free.items():
        # With columns "a" and "A" wanted, one of them cannot stand in for the other.
        free[folded] = [key for key in keys if key not in exact]
    matches = {name: [name] if name in exact else free.get(fold(name), []) for name in names}
    if wrong := [name for name, keys in matches.items() if len(keys) != 1]:
        spare = [key for keys in free.values() for key in keys]
        faults = (Fault(None, name, _explain(table, name, matches[name], spare)) for name in wrong)
        error = InvalidValuesError(faults)
        more = f" It also lacks {quoted(wrong[1:])}." if wrong[1:] else ""
        raise InvalidValuesError(error.faults, error.faults[0].message + more)
    return [matches[name][0] for name in names]


def _explain(table: Table, name: str, matches: Sequence[str], spare: Sequence[str]) -> str:
    if matches:
        return f"In {table.name}, {quote(name)} could be {quoted(matches)}. Spell it exactly as one of them."
    close = nearest(name, spare)
    hint = f"Did you mean {quote(close)}?" if close else f"Its columns are {quoted(table.keys, 20)}."
    return f"{table.name} has no column {quote(name)}. {hint}"


def place(file: str, line: int, column: str) -> str:
    """How a message about a cell begins."""
    return f"{file}, line {line}, column {quote(column)}"
