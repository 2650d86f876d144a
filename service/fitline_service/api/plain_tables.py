"""Tables so plain that the reader of tables would have nothing to decide, and would take ten times as long.

Each function gives the rows that the reader would, or None to leave the body to it. A property test holds that.
"""

import re
import sys
from typing import Any

import numpy as np

from fitline_models.core.arrays import all_true
from fitline_models.core.rows import Rows
from fitline_models.io.formats.typed.arrow_stream import check_stream
from fitline_service.serving import pace
from fitline_service.serving.loaded import LoadedModel

_CSV_BYTES = 16 * 1024  # Past this, the reader's set-up is worth its cost.
_LINES = re.compile(r'(?:[^\x00-\x1f";|\ufeff]++(?:\r?\n|\Z)){2,}')  # No quotes, and no delimiter but the comma.
_is_number = re.compile(r"-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]{1,2})?").fullmatch
_is_day = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").fullmatch


def csv_rows(model: LoadedModel, body: bytes) -> Rows | None:
    """A short CSV in UTF-8 whose header spells each feature exactly, with bare numbers and ISO dates."""
    try:
        if len(body) > _CSV_BYTES or not _LINES.fullmatch(text := body.decode()):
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
    """An Arrow stream of finite numbers, for a model of numbers."""
    if not (names := model.plain_numbers) or not body.startswith(b"\xff\xff\xff\xff"):
        return None
    if "polars" not in sys.modules:
        pace.may_be_slow()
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
