"""The findings that tell what was left out or filled in on the way from table to dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fitline_models.cells.places import Place, Witness
from fitline_models.terms.features import Column
from fitline_models.text import counted, listing, quote, quoted
from fitline_models.version.record import Finding
from fitline_trainer.intake.profile import Event, Profile
from fitline_trainer.intake.selection import REASONS, Reason

_MOST_NAMED = 20


@dataclass(frozen=True)
class Narrator:
    several_files: bool

    def where(self, place: Place) -> str:
        return f"{place.file} {place.line}" if self.several_files else place.line

    def _rows(self, witness: Witness, what: str) -> str:
        first = "first at " if witness.count > 1 else ""
        return f"{counted(witness.count, 'row')} {what} ({first}{self.where(witness.place)})"

    def rows_dropped(self, profile: Profile, target: str) -> Iterator[Finding]:
        causes: dict[Event, str] = {
            "no target": f"without a value for {quote(target)}",
            "zero weight": "with a weight of 0",
            "total row": "holding the total of the others",
        }
        if found := [self._rows(profile.events[each], what) for each, what in causes.items() if each in profile.events]:
            yield Finding("rows_dropped", f"Dropped {listing(found)}.")

    def missing_values(
        self, missing: Sequence[tuple[Column, int]], profile: Profile, target: str, short_rows: Witness | None
    ) -> Iterator[Finding]:
        sentences, columns = [], [column.name for column, count in missing if count]
        for categories, treatment in (
            (False, "Missing values take the training mean in"),
            (True, "Missing values are a level of their own in"),
        ):
            counts = [
                f"{quote(column.name)} ({counted(count, 'row')})"
                for column, count in missing
                if count and (column.kind == "category") == categories
            ]
            sentences += [f"{treatment} {listing(counts, _MOST_NAMED)}."] if counts else []
        if absent := profile.events.get("no target"):
            sentences.append(f"The target {quote(target)} is missing in {counted(absent.count, 'row')}, not used.")
            columns.append(target)
        if short_rows:
            sentences.append(f"Check {self._rows(short_rows, 'with fewer cells than the header')}.")
        if sentences:
            yield Finding("missing_values", " ".join(sentences), tuple(columns))


def columns_skipped(skipped: Mapping[str, Reason], new: Sequence[str]) -> Iterator[Finding]:
    for reason, text in REASONS.items():
        if keys := tuple(key for key in skipped if skipped[key] == reason):
            advice = (
                ""
                if reason in ("empty", "too many labels")
                else " To use such a column, name the features with --feature."
            )
            yield Finding("column_skipped", f"Skipped {quoted(keys, _MOST_NAMED)}: {text}.{advice}", keys)
    if new:
        why = "retraining keeps the live version's features. To add one, use train."
        message = f"Skipped {quoted(new, _MOST_NAMED)}: {why}"
        yield Finding("column_skipped", message, tuple(new))
