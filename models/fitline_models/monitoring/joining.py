"""Matches the journal to the true values, a share of the ids at a time, and sums the errors."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from fitline_models.monitoring.entries import Entry, Expectation
from fitline_models.monitoring.partitions import shares
from fitline_models.monitoring.retention import DAY
from fitline_models.monitoring.summary import Day, Miss, PairedErrors, Summary, total
from fitline_models.monitoring.sums import Misses
from fitline_models.monitoring.tables import ActualsTable, JournalTable

WORST_ROWS = 10
_SIZE_OF_MISS = (pl.col("prediction") - pl.col("actual")).abs()


def join(
    journal: Iterable[Entry], actuals: Iterable[Entry], now: int, oldest: int, rivals: tuple[int, int] | None
) -> Summary:
    """`rivals` are the live version and the candidate."""
    with tempfile.TemporaryFile() as spill:
        predicted, known = JournalTable(journal, oldest, spill), ActualsTable(actuals, spill)
        summary = Summary(made=now, expectations=predicted.expectations, gaps=predicted.gaps)
        summary.shadowed = predicted.shadowed.get(rivals) if rivals else None
        days: dict[tuple[int, int, bool], Day] = {}
        for share in shares(predicted, known):
            values = known.current(share)
            rows = _counting(
                piece.join(values, "id", "left", maintain_order="left") for piece in predicted.pieces(share)
            )
            matched = rows.drop_nulls("actual")
            summary.actuals += len(values)
            summary.unmatched += len(values) - matched["id"].n_unique()
            for day in _days(rows, predicted.expectations):
                key = day.day, day.version, day.shadow
                days[key] = Day(*key, *total([day, days[key]])) if key in days else day
            if rivals and rivals[0] in predicted.expectations:
                summary.duel += _duel(matched, *rivals, predicted.expectations[rivals[0]].constant)
            summary.worst = _worst(matched, summary.worst)
    summary.days = [days[key] for key in sorted(days)]
    return summary


def _counting(pieces: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """The prediction that counts, for each id and version: the last before its true value came, or else the first.

    A later one may come from a caller who knew the answer. Piece by piece, so one id may be asked for without end.
    """
    too_late = (pl.col("time") > pl.col("known")).fill_null(False)
    merit = pl.when(too_late).then(-pl.col("time")).otherwise("time")
    rows = pl.DataFrame()
    for piece in pieces:
        rows = pl.concat([rows, piece]).sort(merit, maintain_order=True).unique(["id", "version"], keep="last")
    return rows


def _days(rows: pl.DataFrame, expectations: Mapping[int, Expectation]) -> Iterator[Day]:
    dated = rows.select("version", "shadow", "prediction", "actual", day=pl.col("time") // DAY)
    for (day, version, shadow), group in dated.partition_by("day", "version", "shadow", as_dict=True).items():
        predictions, actual = group["prediction"].to_numpy(), group["actual"].to_numpy()
        known = ~np.isnan(actual)
        misses = Misses.between(predictions[known], actual[known])
        baseline = Misses.between(expectations[version].constant, actual[known])
        yield Day(day, version, shadow, len(group), misses, baseline)


def _duel(matched: pl.DataFrame, live: int, candidate: int, constant: float) -> PairedErrors:
    both = matched.filter(version=live).join(matched.filter(version=candidate), "id")
    old, new, actual = (both[name].to_numpy() for name in ("prediction", "prediction_right", "actual"))
    excess = Misses.between(np.abs(new / 2 - actual / 2), np.abs(old / 2 - actual / 2))  # Halves cannot overflow.
    return PairedErrors(
        Misses.between(old, actual), Misses.between(new, actual), Misses.between(constant, actual), excess
    )


def _worst(matched: pl.DataFrame, so_far: list[Miss]) -> list[Miss]:
    rows = matched.filter(~pl.col("shadow")).top_k(WORST_ROWS, by=[_SIZE_OF_MISS, "id"])
    found = [*so_far, *(Miss(*row) for row in rows.select(Miss.__struct_fields__).iter_rows())]
    return sorted(found, key=lambda miss: (abs(miss.prediction - miss.actual), miss.id), reverse=True)[:WORST_ROWS]
