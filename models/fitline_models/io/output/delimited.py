"""Delimited text that is safe to open in a spreadsheet."""

import codecs
from collections.abc import Collection, Iterable
from typing import BinaryIO

import polars as pl

from fitline_models.io.output.form import Form

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
# A signed amount, such as -1.5e3, -$1,200 or -4 °C, or a lone dash. None of these can call anything.
_AMOUNT = r"^\s*[+\-]\s*(?:\p{Sc}?\s*[.,]?\d[\d.,'’\s]*(?:[eE][+\-]?\d+)?\s*[\p{L}\p{Sc}%°²³]*\s*)?$"


def write_delimited(frames: Iterable[pl.DataFrame], out: BinaryIO, form: Form, unnamed: Collection[str]) -> None:
    def write(frame: pl.DataFrame) -> None:
        text = frame.write_csv(include_header=False, separator=form.delimiter or ",", decimal_comma=form.decimal == ",")
        out.write(text.encode())  # Not by Polars, so that a full disk or a closed pipe raises what Python would.

    for index, frame in enumerate(frames):
        if index == 0:
            out.write(codecs.BOM_UTF8 if form.bom else b"")
            names = pl.Series([None if name in unnamed else name for name in frame.columns], dtype=pl.String)
            write(_inert(names.to_frame()).transpose())
        write(_inert(frame))


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    # All the text in one column, as a query for each would take longer than a short table's cells do.
    columns = frame.get_columns()
    places = [at for at, column in enumerate(columns) if column.dtype == pl.String]
    if not places:
        return frame
    cells = pl.concat([columns[at].alias("cell") for at in places])
    suspects = cells.str.contains(_FORMULA).arg_true()
    if len(suspects) and len(risky := suspects.filter(~cells.gather(suspects).str.contains(_AMOUNT))):
        cells = cells.scatter(risky, "'" + cells.gather(risky))
        for order, at in enumerate(places):
            columns[at] = cells.slice(order * len(frame), len(frame)).alias(columns[at].name)
        return pl.DataFrame(columns)
    return frame
