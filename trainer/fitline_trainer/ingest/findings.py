"""Words the findings that tell what was left out or filled in on the way from table to dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fitline_models.core.text import counted, listing, quote, quoted
from fitline_models.io.tables.table import Occurrences, Place
from fitline_models.model.record import Finding
from fitline_models.model.terms.features import Column
from fitline_trainer.ingest.skipping import REASONS, UNUSABLE, Reason
from fitline_trainer.ingest.statistics import Event, Statistics

_MOST_NAMED = 20


@dataclass(frozen=True)
class Narrator:
    several_files: bool

    def where(self, place: Place) -> str:
        return f"{place.file} {place.line}" if self.several_files else place.line

    def _rows(self, found: Occurrences, what: str) -> str:
        first = "first at " if found.count > 1 else ""
        return f"{counted(found.count, 'row')} {what} ({first}{self.where(found.place)})"

    def rows_dropped(self, statistics: Statistics, target: str) -> Iterator[Finding]:
        causes: dict[Event, str] = {
            "no target": f"without a value for {quote(target)}",
            "zero weight": "with a weight of 0",
            "total row": "holding the total of the others",
        }
        if found := [
            self._rows(statistics.events[each], what) for each, what in causes.items() if each in statistics.events
        ]:
            yield Finding("rows_dropped", f"Dropped {listing(found)}.")

    def missing_values(
        self, missing: Sequence[tuple[Column, int]], statistics: Statistics, target: str, short_rows: Occurrences | None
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
        if absent := statistics.events.get("no target"):
            sentences.append(f"The target {quote(target)} is missing in {counted(absent.count, 'row')}, not used.")
            columns.append(target)
        if short_rows:
            sentences.append(f"Check {self._rows(short_rows, 'with fewer cells than the header')}.")
        if sentences:
            yield Finding("missing_values", " ".join(sentences), tuple(columns))


def columns_skipped(skipped: Mapping[str, Reason], unused: Sequence[str]) -> Iterator[Finding]:
    for reason, text in REASONS.items():
        if keys := tuple(key for key in skipped if skipped[key] == reason):
            advice = "" if reason in UNUSABLE else " To use such a column, name the features with --feature."
            yield Finding("column_skipped", f"Skipped {quoted(keys, _MOST_NAMED)}: {text}.{advice}", keys)
    if unused:
        why = "retraining keeps the live version's features. To add one, use train."
        message = f"Skipped {quoted(unused, _MOST_NAMED)}: {why}"
        yield Finding("column_skipped", message, tuple(unused))
