"""Reads and writes tables so plain that the general code would have nothing to decide, and take ten times as long.

Each function gives what that code would, or else leaves the table to it. Property tests hold that.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fitline_models.core.arrays import all_true
from fitline_models.core.documents import json_bytes
from fitline_models.core.rows import Rows
from fitline_models.inference.prediction import Prediction, PredictOptions
from fitline_models.io.formats.arrow_stream import check_stream
from fitline_service.serving.inference import LoadedModel

_MAX_CSV_BYTES = 16 * 1024  # Past this, the reader's set-up is worth its cost.
_LINES = re.compile(r'(?:[^\x00-\x1f";|\ufeff]++(?:\r?\n|\Z)){2,}')  # No quotes, and no delimiter but the comma.
_is_number = re.compile(r"-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]{1,2})?").fullmatch
_is_day = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").fullmatch
# A cell that the writer might change: a padded one, a formula, a name that the results take, or a nameless last one.
_needs_writer = re.compile(
    r"(?:^|,)(?:[^\S\r\n]|[=+@＝＋－＠]|-(?![0-9.]++(?:e[-+]?[0-9]++)?(?:,|\r?$))|(?:prediction|lower|upper)\b)"
    r"|[^\S\r\n](?:,|\r?$)|\A.*,\r?$",
    re.IGNORECASE | re.MULTILINE,
).search
_is_plain_id = re.compile(r"\w[\w.:-]*").fullmatch


def csv_rows(model: LoadedModel, body: bytes) -> Rows | None:
    """Reads a short CSV in UTF-8 whose header spells each feature exactly, with bare numbers and ISO dates."""
    try:
        if len(body) > _MAX_CSV_BYTES or not _LINES.fullmatch(text := body.decode()):
            return None
        header, *lines = (line.split(",") for line in text.replace("\r", "").removesuffix("\n").split("\n"))
        if len(set(map(str.strip, header))) < len(header) or not all(map(_is_filled, lines)):
            return None
        rows: list[list[Any]] = [[cell or None for cell in line] for line in lines]
        weight = [model.weight] if model.weight and model.weight.name in header else []
        for feature in (*model.model.features, *weight):
            at = header.index(feature.name)
            for row in (row for row in rows if row[at]):
                if feature.kind == "number" and feature.spelling.decimal == "." and _is_number(row[at]):
                    row[at] = float(row[at])
                elif feature.kind != "category" and not (feature.kind == "date" and _is_day(row[at])):
                    return None
        read = model.reader.read(rows, header)
        return None if read.refusals else read
    except (ValueError, IndexError):  # The reader will say what is wrong, and on which line.
        return None


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def arrow_rows(model: LoadedModel, body: bytes) -> Rows | None:
    """Reads an Arrow stream of finite numbers, for a model of numbers."""
    if not (names := model.plain_numbers) or not body.startswith(b"\xff\xff\xff\xff"):
        return None
    import polars as pl

    try:
        if check_stream("The body", body, 0) > len(body):  # Only compression packs cells so tightly.
            return None
        frame = pl.read_ipc_stream(body)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError):
        return None
    if tuple(frame.columns) != names:
        if not set(names).issubset(frame.columns):
            return None
        frame = pl.DataFrame([frame.get_column(name) for name in names])
    if not (len(frame) and all(kind.is_float() or kind.is_integer() for kind in frame.dtypes)):
        return None
    # Left to itself, Polars 2.0 would join signed and unsigned columns as Int128, which NumPy lacks.
    numbers = (frame.cast(pl.Float64) if len(set(frame.dtypes)) > 1 else frame).to_numpy().astype(float, copy=False)
    return Rows(numbers) if all_true(np.isfinite(numbers)) else None


def can_repeat(body: bytes, asked: PredictOptions) -> bool:
    """Tells whether the answer to a CSV that `csv_rows` reads can be its own lines, with the results appended."""
    is_simple = len(body) <= _MAX_CSV_BYTES and not asked.explain and asked.on_error == "error"
    return is_simple and not _needs_writer(body.decode(errors="replace"))


def id_lines(ids: Mapping[str, Sequence[str | None]]) -> list[bytes] | None:
    """Returns the lines of a CSV of id columns, if no cell needs quoting. With no column, there are no lines."""
    columns = [[name, *(each or "" for each in cells)] for name, cells in ids.items()]
    if not all(all(map(_is_plain_id, cells)) and not _needs_writer(cells[0]) for cells in columns):
        return None
    return [",".join(cells).encode() for cells in zip(*columns, strict=True)]


def with_results(lines: Sequence[bytes], prediction: Prediction) -> bytes:
    """Writes a CSV of the predictions and any intervals, each after its line if there are `lines`."""
    columns = np.array([prediction.predictions, *(prediction.bounds or ())])
    names = b"prediction,lower,upper" if prediction.bounds else b"prediction"
    results = [names, *json_bytes(columns.T.tolist())[2:-2].split(b"],[")]
    return b"\n".join([*(map(b",".join, zip(lines, results, strict=True)) if lines else results), b""])
