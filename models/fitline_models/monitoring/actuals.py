"""Taking in true values. Only those that are new or corrected are stored, so sending a table twice changes nothing."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fitline_models.core.errors import ConflictError, InputError, NotFoundError
from fitline_models.core.rows import Rows
from fitline_models.core.text import counted, quote, quoted
from fitline_models.io.cells.reading import read_rows
from fitline_models.io.tables.table import Table
from fitline_models.model.version import Version
from fitline_models.monitoring.accuracy import current_summary, joining
from fitline_models.monitoring.entries import MOST_ROWS, Actuals, microseconds, packed
from fitline_models.monitoring.partitions import shares
from fitline_models.monitoring.paths import ModelPaths
from fitline_models.monitoring.retention import DAY, Retention
from fitline_models.monitoring.segments import Segments
from fitline_models.monitoring.tables import ActualsTable, JournalTable
from fitline_models.registry.store import ModelState, Store

SHOWN_IDS = 10


@dataclass
class Receipt:
    model: str
    rows: int = 0  # Distinct ids with a value.
    matched: int = 0
    unmatched: int = 0
    new: int = 0
    corrected: int = 0
    unchanged: int = 0
    repeated: int = 0  # Rows whose id came again further down.
    blank: int = 0  # Rows with no id or no value.
    unmatched_ids: list[str] = field(default_factory=list)

    def document(self) -> dict[str, Any]:
        """What `POST /models/NAME/actuals` answers."""
        return {**asdict(self), "message": self.message}

    @property
    def message(self) -> str:
        sentences = [
            f"{counted(self.rows, 'true value')} for {self.model}: {self.new:,} new, {self.corrected:,} corrected "
            f"and {self.unchanged:,} unchanged. {self.matched:,} matched a prediction."
        ]
        if self.unmatched:
            examples = quoted(self.unmatched_ids[:3])
            sentences.append(f"{self.unmatched:,} did not, such as {examples}, and will if one is journalled later.")
        if self.repeated:
            sentences.append(f"{counted(self.repeated, 'row')} gave way to a later row with the same id.")
        if self.blank:
            sentences.append(f"{counted(self.blank, 'row')} had no id or no value.")
        return " ".join(sentences)


def id_column(version: Version) -> str:
    if not (name := version.fit.record.recipe.id):
        raise ConflictError(
            f"{quote(version.name)} has no id column, so true values cannot be matched to its predictions. "
            "Train a version with --id COLUMN."
        )
    return name[0]


def table_rows(table: Table, version: Version) -> Iterator[Rows]:
    """The target is read as a feature would be: every row comes, and none is taken for a total."""
    table.require(name := id_column(version))
    return (read.rows for read in read_rows(table, [version.fit.record.target], id=[name]))


def add_actuals(store: Store, state: ModelState, sent: Iterable[Rows], retention: Retention) -> Receipt:
    """`sent` rows have ids and one number. All are read before any is stored, so a bad cell stores nothing."""
    if not retention:
        raise ConflictError("The journal is turned off. Unset FITLINE_JOURNAL_DAYS and FITLINE_JOURNAL_MB.")
    home, receipt, now = ModelPaths(store, state.name, state.identity), Receipt(state.name), microseconds()
    journal, actuals = Segments(home, "journal", retention), Segments(home, "actuals", retention)
    with joining, tempfile.TemporaryFile() as spill:
        given = ActualsTable(_entries(sent, now, receipt), spill)
        if not given.rows:
            raise InputError("No row has both an id and a true value. Send the id column and the target column.")
        oldest = retention.in_force(home).oldest(now) // DAY * DAY
        predicted = JournalTable(journal.read(journal.sizes()), oldest, spill)
        stored = ActualsTable(actuals.read(actuals.sizes()), spill)
        if not home.exists():
            raise NotFoundError(f"{quote(state.name)} has just been deleted.")
        for share in shares(given, predicted, stored):
            values = given.current(share).join(stored.current(share), "id", "left", suffix="_before").sort("id")
            _count_matches(values, predicted.pieces(share), receipt)
            changed = values.filter(pl.col("actual").ne_missing(pl.col("actual_before")))
            receipt.new += (new := changed["actual_before"].null_count())
            receipt.corrected += len(changed) - new
            receipt.unchanged += len(values) - len(changed)
            for some in changed.iter_slices(MOST_ROWS):
                actuals.append(packed(Actuals(now, some["id"].to_list(), some["actual"].to_list())))
        receipt.repeated = given.rows - receipt.rows
    actuals.trim()
    journal.trim()
    current_summary(store, state, retention)  # Prometheus reads the stored one.
    return receipt


def _entries(sent: Iterable[Rows], now: int, receipt: Receipt) -> Iterator[Actuals]:
    for rows in sent:
        ids, values = pl.Series(rows.ids or [None] * len(rows), dtype=pl.String), rows.numbers[:, 0]
        whole = ids.is_not_null().to_numpy() & ~np.isnan(values)
        receipt.blank += len(rows) - int(whole.sum())
        yield Actuals(now, ids.filter(whole).to_list(), values[whole].tolist())


def _count_matches(values: pl.DataFrame, predicted: Iterable[pl.DataFrame], receipt: Receipt) -> None:
    unmatched = values
    for piece in predicted:
        unmatched = unmatched.join(piece, "id", "anti")
    receipt.rows += len(values)
    receipt.matched += len(values) - len(unmatched)
    receipt.unmatched += len(unmatched)
    receipt.unmatched_ids = sorted([*receipt.unmatched_ids, *unmatched["id"].bottom_k(SHOWN_IDS)])[:SHOWN_IDS]
