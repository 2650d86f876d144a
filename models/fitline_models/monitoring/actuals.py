"""Stores true values. Only what is new, corrected or withdrawn is written, so a table may be sent twice."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from fitline_models.core.errors import ConflictError, InputError, NotFoundError, Remedy
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted, quote, quoted
from fitline_models.inference.ids import IdColumns
from fitline_models.inference.records.reader import RecordReader
from fitline_models.io.cells.evidence import SpellingEvidence, gather
from fitline_models.io.cells.parsing import cells_of
from fitline_models.io.cells.periods import absent_rows, summed
from fitline_models.io.cells.placeholders import ValueRange, range_of
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.sources.opening import open_table
from fitline_models.io.sources.source import Source, Upload
from fitline_models.io.tables.table import Place, Places, Table
from fitline_models.model.families.by_name import family_of
from fitline_models.model.recipe_schema import load_recipe
from fitline_models.model.terms.features import Column, source_columns
from fitline_models.monitoring.documents import ActualsReceipt, shown_id
from fitline_models.monitoring.entries import ENTRY_ROWS, Actuals, microseconds, packed
from fitline_models.monitoring.join import IS_ACTUAL, LISTED_IDS, Events, episodes, partitions
from fitline_models.monitoring.segments import ModelPaths, Retention, Segments, id_hashes
from fitline_models.monitoring.summary import watched_version
from fitline_models.registry.store import Store

_storing = threading.Lock()  # One table at a time, so that a process's memory stays bounded.


class TrueValues:
    """Reads a model's true values as training read its target, and stores them. `reading` holds training options."""

    def __init__(self, store: Store, name: str, reading: Mapping[str, Any]) -> None:
        state = store.state(name)
        self.paths, self._fit = ModelPaths(store, state.name, state.identity), watched_version(store, state).fit
        self._ids, target = IdColumns(self._fit), self._fit.record.target
        if not self._ids.names:
            raise ConflictError(
                f"{quote(name)} has no id column, so true values cannot be matched to its predictions. "
                "Train a version with --id COLUMN."
            )
        if not Retention.from_environment():
            raise ConflictError("The journal is turned off. Unset FITLINE_JOURNAL_DAYS and FITLINE_JOURNAL_MB.")
        self._recipe, was = load_recipe({**reading, "target": target.name}), target.spelling
        spelling = replace(was, na=was.na + self._recipe.na, keep=was.keep + self._recipe.keep)
        self._target = Column(target.name, "number", spelling)
        # The target is read as the last feature, so that every row comes and none is taken for a total.
        self._columns: list[Column] = [*self._ids.features, self._target]

    def add_records(self, records: Sequence[Any], header: Sequence[str] | None = None) -> ActualsReceipt:
        rows = RecordReader(self._columns, id=self._ids.extra).read(records, header)
        if self._fit.record.recipe.sum_by:  # They are events, to be added up as a table's are.
            named = [dict(zip(header, each, strict=True)) for each in records] if header else records
            return self.add_table([Upload("The body", msgspec.json.encode(named), "application/json")])
        return self._add([(rows, [Place("The body", "row", at) for at in range(len(rows))])])

    def add_table(self, sources: Sequence[Source], track: Callable[[Table], Table] = lambda it: it) -> ActualsReceipt:
        with open_table(sources, self._recipe, [*self._ids.extra, *source_columns(self._columns)]) as table:
            for name in self._ids.extra:
                table.require(name)
            self._refuse_ambiguous_decimals(table)
            periods, note = summed(track(table), self._fit, self._target)
            receipt = self._add(self._pieces(periods))
            if self._ids.features and (absent := absent_rows(periods, self._fit.record.series, self._columns, None)):
                zeros = self._add(self._pieces(absent[0]), corrects=False).new
                note += f" Counted {counted(zeros, 'absent row')} as 0." * bool(zeros)
            return msgspec.structs.replace(receipt, message=f"{receipt.message} {note.strip()}".strip())

    def _pieces(self, table: Table) -> Iterator[tuple[Rows, Places]]:
        return (
            (read.rows, Places(read.piece, read.lines)) for read in read_rows(table, self._columns, id=self._ids.extra)
        )

    def _refuse_ambiguous_decimals(self, table: Table) -> None:
        """Refuses a number like 361.628 if no cell settles its decimal mark, and the file's may not be training's."""
        if table.decimal or table.format not in ("text", "workbook"):
            return
        key, spelling, evidence = table.require(self._target.name), self._target.spelling, SpellingEvidence()
        for piece in table.pieces:
            cells = piece.read([key], [key] if table.delimiter else [])
            evidence.absorb(gather(cells_of(cells.frame, key), Places(piece, cells.lines), spelling))
            if evidence.marks:
                return
        suggested = "," if table.delimiter == ";" or evidence.count("hundreds") else "."
        doubt = evidence.signs.get("1.234") or evidence.signs.get("1,234")
        if doubt and suggested != spelling.decimal and not evidence.count("typed"):
            raise InputError(
                f"{doubt.place.at(key)}: {quote(doubt.text)} could have a decimal mark or a thousands separator, and "
                "no other cell settles it. Pass --decimal . or --decimal , to name the decimal mark."
            ).offering(Remedy("decimal", "."), Remedy("decimal", ","))

    def _validated(
        self, pieces: Iterable[tuple[Rows, Places | list[Place]]], counts: dict[str, int]
    ) -> Iterator[Actuals]:
        """Yields the rows that have an id, and then refuses any code such as -999 that lies far from the rest."""
        fit, name, family = self._fit, self._target.name, family_of(self._fit.record.recipe)
        usual = [fit.constant, *fit.reference.predictions.edges, *(fit.points.actual if fit.points else ())]
        found, count = ValueRange(0, min(usual), max(usual)), fit.record.rows.used
        for rows, places in pieces:
            ids, values = pl.Series(self._ids.joined_by(rows, self._ids.features), dtype=pl.String), rows.numbers[:, -1]
            if family and (outside := family.outside(values)).any():
                problem = (
                    f"{values[row := int(outside.argmax())]:g} is impossible under --loss {fit.record.recipe.loss}"
                )
                raise InputError(f"{places[row].at(name)}: {problem}. Fix the cell, or pass --na {values[row]:g}.")
            found.absorb(range_of(values, "number", places))
            count += len(rows)
            counts["blank"] += ids.null_count()
            yield Actuals(
                0, ids.drop_nulls().to_list(), pl.Series(values).fill_nan(None).filter(ids.is_not_null()).to_list()
            )
        for each in found.placeholders(self._target, count):
            raise InputError(
                f"{each.place.at(name)}: {each.text} is far from the other values, so it may be a code for a missing "
                f"one. Pass --na {each.text} if it is, or --keep {each.text} if it is real."
            ).offering(Remedy("na", each.text), Remedy("keep", each.text))

    def _add(self, pieces: Iterable[tuple[Rows, Places | list[Place]]], corrects: bool = True) -> ActualsReceipt:
        """Reads every row before it stores any, so that a bad cell stores nothing. `corrects` allows overwriting."""
        counts = dict.fromkeys(ActualsReceipt.__struct_fields__[1:-2], 0)
        unmatched: list[str] = []
        with tempfile.TemporaryFile() as spill:
            given = Events(self._validated(pieces, counts), spill)
            with _storing:
                journal, actuals, now = Segments(self.paths, "journal"), _open_segments(self.paths), microseconds()
                names: list[Iterable[str]] = [journal.sizes(), actuals.sizes()]
                if given.rows <= ENTRY_ROWS:  # More are in nearly every segment.
                    hashes = id_hashes(pl.concat(given.pieces(partitions(given)[0]))["id"])
                    names = [journal.containing(hashes), actuals.containing(hashes)]
                predicted, stored = Events(journal.read(names[0]), spill), Events(actuals.read(names[1]), spill)
                if not self.paths.exists():
                    raise NotFoundError(f"{quote(self.paths.name)} has just been deleted.")
                for partition in partitions(given, predicted, stored):
                    rows = _with_previous(
                        pl.concat(given.pieces(partition)), predicted.pieces(partition), stored.pieces(partition)
                    )
                    for name, count in rows.select(**_COUNTS).sum().row(0, named=True).items():
                        counts[name] += count
                    unmatched += rows.filter(_COUNTS["unmatched"])["id"].bottom_k(LISTED_IDS).to_list()
                    changed = pl.col("value").ne_missing(pl.col("before")) if corrects else ~_KNOWN
                    for some in rows.filter(changed).iter_slices(ENTRY_ROWS):
                        actuals.append(packed(Actuals(now, some["id"].to_list(), some["value"].to_list())))
        if not counts["rows"] + counts["withdrawn"]:
            raise InputError(
                f"No row has both an id and a true value. Send {quoted([*self._ids.names, self._target.name])}."
            )
        return _receipt(self.paths.name, counts, sorted(unmatched)[:LISTED_IDS])


_SENT, _KNOWN = pl.col("value").is_not_null(), pl.col("before").is_not_null()
_COUNTS = {
    "rows": _SENT,
    "matched": _SENT & pl.col("predicted"),
    "unmatched": _SENT & ~pl.col("predicted"),
    "new": _SENT & ~_KNOWN,
    "corrected": pl.col("value") != pl.col("before"),
    "unchanged": pl.col("value") == pl.col("before"),
    "withdrawn": ~_SENT & _KNOWN,
    "repeated": pl.col("times") - 1,
    "blank": ~_SENT & ~_KNOWN,
}


@lru_cache(maxsize=64)
def _open_segments(paths: ModelPaths) -> Segments:
    """Keeps a segment open, so that values which are posted singly do not make a file each."""
    return Segments(paths, "actuals")


def _with_previous(
    given: pl.DataFrame, predicted: Iterable[pl.DataFrame], stored: Iterable[pl.DataFrame]
) -> pl.DataFrame:
    """Returns each id's last value, whether its latest episode was `predicted`, and that episode's value `before`."""
    sent = given.group_by("id").agg(pl.col("value").drop_nulls().last(), times=pl.len())
    values = pl.concat(piece.join(sent, "id", "semi") for piece in stored)
    events = episodes(values, (piece.join(sent, "id", "semi") for piece in predicted))
    latest = events.group_by("id").agg(predicted=(~IS_ACTUAL).any(), before=pl.when(IS_ACTUAL).then("value").last())
    return sent.join(latest, "id", "left").with_columns(pl.col("predicted").fill_null(False)).sort("id")


def _receipt(model: str, counts: Mapping[str, int], unmatched: list[str]) -> ActualsReceipt:
    sentences = [
        f"{counted(counts['rows'], 'true value')} for {model}: {counts['new']:,} new, "
        f"{counts['corrected']:,} corrected and {counts['unchanged']:,} unchanged. "
        f"{counts['matched']:,} matched a prediction."
    ]
    if unmatched:
        examples = quoted(", ".join(each) if isinstance(each, list) else each for each in map(shown_id, unmatched[:3]))
        sentences.append(f"{counts['unmatched']:,} did not, such as {examples}: only an earlier prediction counts.")
    for key, words in (
        ("withdrawn", "withdrew an earlier value"),
        ("repeated", "gave way to another row with the same id"),
        ("blank", "had no id or no value"),
    ):
        sentences += [f"{counted(counts[key], 'row')} {words}."] if counts[key] else []
    return ActualsReceipt(model, **counts, unmatched_ids=list(map(shown_id, unmatched)), message=" ".join(sentences))
