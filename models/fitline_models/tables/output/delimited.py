"""Delimited text that is safe to open in a spreadsheet."""

import codecs
from collections.abc import Collection, Iterable
from typing import BinaryIO

import polars as pl

from fitline_models.tables.output.form import Form

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
# A signed amount, such as -1.5e3, -$1,200 or -4 °C, or a lone dash. None of these can call anything.
_AMOUNT = r"^\s*[+\-]\s*(?:\p{Sc}?\s*[.,]?\d[\d.,'’\s]*(?:[eE][+\-]?\d+)?\s*[\p{L}\p{Sc}%°²³]*\s*)?$"


def write_delimited(frames: Iterable[pl.DataFrame], out: BinaryIO, form: Form, unnamed: Collection[str]) -> None:
    def write(frame: pl.DataFrame) -> None:
        safe = pl.DataFrame([_inert(column) for column in frame.get_columns()])
        text = safe.write_csv(include_header=False, separator=form.delimiter or ",", decimal_comma=form.decimal == ",")
        out.write(text.encode())  # Not by Polars, so that a full disk or a closed pipe raises what Python would.

    for index, frame in enumerate(frames):
        if index == 0:
            out.write(codecs.BOM_UTF8 if form.bom else b"")
            names = pl.Series([None if name in unnamed else name for name in frame.columns], dtype=pl.String)
            write(names.to_frame().transpose())
        write(frame)


def _inert(column: pl.Series) -> pl.Series:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype != pl.String:
        return column
    cell = pl.first()
    risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_AMOUNT)
    return (
        column.to_frame("cell").select(pl.when(risky).then("'" + cell).otherwise(cell)).to_series().alias(column.name)
    )
