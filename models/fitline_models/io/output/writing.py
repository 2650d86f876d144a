"""Writes rows in any form that `Form` can name. Delimited text is safe to open in a spreadsheet."""

import codecs
import gzip
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, cast

import msgspec
import polars as pl

from fitline_models.core.literals.numbers import EXACT_DIGITS, EXACT_INTEGERS, Mark, plain_pattern
from fitline_models.io.output.form import Form
from fitline_models.io.output.workbook import within_a_sheet, write_workbook
from fitline_models.io.tables.table import Cells

_JSON = msgspec.json.Encoder(decimal_format="number")
# Beside the types of `Cells.frame`, those that each format can hold as they are stored.
_NATIVE = {"workbook": (pl.Decimal, pl.Duration, pl.Time), "json": (pl.Decimal, pl.List, pl.Array, pl.Struct)}
_NATIVE["jsonl"] = _NATIVE["json"]
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
# A signed amount, such as -1.5e3, -$1,200 or -4 °C, or a lone dash. None of these can call anything.
_AMOUNT = r"^\s*[+\-]\s*(?:\p{Sc}?\s*[.,]?\d[\d.,'’\s]*(?:[eE][+\-]?\d+)?\s*[\p{L}\p{Sc}%°²³]*\s*)?$"


def echoed_columns(cells: Cells, form: Form) -> list[pl.Series]:
    """Returns a piece's columns, read as text, in the types that give them back unchanged in this form."""
    if form.format in ("parquet", "arrow", "arrow stream"):
        return cells.stored.get_columns()
    pairs, native = zip(cells.frame, cells.stored, strict=True), _NATIVE.get(form.format, ())
    columns = [stored if stored.dtype in native else column for column, stored in pairs]
    if form.format == "workbook":
        return [
            pl.Series(each.name, cells.mixed[each.name], pl.Object) if each.name in cells.mixed else each
            for each in columns
        ]
    if form.format != "text":
        return columns
    # A 7 from JSON or a sheet is a float if its column also holds 7.5.
    return [
        each.alias("").cast(pl.String).str.strip_suffix(".0").alias(each.name) if each.dtype.is_float() else each
        for each in columns
    ]


@dataclass(frozen=True)
class InputColumns:
    """Holds what is known of the columns that came from an input, by their names in the output."""

    unnamed: Collection[str] = ()  # Left out of a header, where the format allows.
    from_text: Collection[str] = ()  # They were delimited text. A typed format gives them as numbers, if all cells are.
    numbers: Collection[str] = ()  # The model reads them as numbers. So does a sheet, cell by cell.


def write_frames(
    frames: Iterable[pl.DataFrame],
    out: BinaryIO,
    form: Form = Form(),  # noqa: B008 - Both are frozen.
    inputs: InputColumns = InputColumns(),
) -> None:
    """Writes frames with the same columns, in bounded memory unless as an Arrow stream."""
    with gzip.GzipFile("", "wb", 6, out, mtime=0) if form.gzip else nullcontext(out) as opened:
        file = cast(BinaryIO, opened)
        if form.format == "text":
            _write_delimited(frames, file, form, inputs.unnamed)
        elif form.format == "arrow stream" and not inputs.from_text:
            _write_stream(pl.concat(frames, how="vertical_relaxed"), file)
        else:
            with TemporaryDirectory(prefix="fitline-") as folder:
                _write_typed(frames, file, form, inputs, Path(folder))


def _write_typed(frames: Iterable[pl.DataFrame], out: BinaryIO, form: Form, inputs: InputColumns, folder: Path) -> None:
    mark, draft = form.decimal or ".", folder / "draft"
    frames = within_a_sheet(frames) if form.format == "workbook" else frames
    by_cell = form.format == "workbook" and not inputs.from_text  # Each cell has its type already.
    pieces = iter(()) if by_cell else spooled(frames, folder, inputs.from_text, mark)
    match form.format:
        case "json" | "jsonl":
            return _write_records((each.collect() for each in pieces), out, as_list=form.format == "json")
        case "arrow stream":
            return _write_stream(pl.concat(pieces, how="vertical_relaxed").collect(), out)
        case "workbook":
            typed = frames if by_cell else (each.collect() for each in pieces)
            write_workbook(typed, draft, form, inputs.unnamed, inputs.numbers)
        case "parquet":
            pl.concat(pieces, how="vertical_relaxed").sink_parquet(draft)
        case _:
            pl.concat(pieces, how="vertical_relaxed").sink_ipc(draft, compat_level=pl.CompatLevel.oldest())
    with draft.open("rb") as file:  # Copied, so that a full disk or a closed pipe raises what Python would.
        return shutil.copyfileobj(file, out)


def _write_stream(frame: pl.DataFrame, out: BinaryIO) -> None:
    frame.write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())


def _write_records(frames: Iterable[pl.DataFrame], out: BinaryIO, as_list: bool) -> None:
    """Writes one record a line. A whole number has no point, whatever else its column holds."""
    before, between, after = (b"[\n", b",\n", b"\n]\n") if as_list else (b"", b"\n", b"\n")
    for frame in frames:
        names = frame.columns
        for row in frame.iter_rows():
            values = (
                int(each) if type(each) is float and each.is_integer() and abs(each) < EXACT_INTEGERS else each
                for each in row
            )
            out.write(before + _JSON.encode(dict(zip(names, values, strict=True))))
            before = between
    out.write(after)


def _write_delimited(frames: Iterable[pl.DataFrame], out: BinaryIO, form: Form, unnamed: Collection[str]) -> None:
    def write(frame: pl.DataFrame) -> None:
        text = frame.write_csv(include_header=False, separator=form.delimiter or ",", decimal_comma=form.decimal == ",")
        out.write(text.encode())  # Not by Polars, so that a full disk or a closed pipe raises what Python would.

    for index, frame in enumerate(frames):
        if index == 0:
            out.write(codecs.BOM_UTF8 if form.bom else b"")
            names = pl.Series([None if name in unnamed else name for name in frame.columns], dtype=pl.String)
            write(_escape_formulas(names.to_frame()).transpose())
        write(_escape_formulas(frame))


def _escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.col(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_AMOUNT)
    return frame.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep())


@dataclass
class _ColumnType:
    """Tracks the type that the pieces so far allow. Text becomes numbers only if nothing of any cell is lost."""

    mark: Mark | None  # Of a column that was delimited text. None once a cell is no plain number.
    whole: bool = True
    exact: bool = True  # In a double.
    kinds: set[pl.DataType] = field(default_factory=set)  # Of the pieces in which it holds anything.

    def see(self, cells: pl.Series) -> None:
        if cells.null_count() == len(cells):
            return
        self.kinds.add(cells.dtype)
        if self.mark is None or cells.dtype != pl.String or not cells.str.contains(plain_pattern(self.mark)).all():
            self.mark = None
            return
        self.whole &= bool(cells.str.contains("^-?[0-9]{1,18}$").all())
        self.exact &= _fit_doubles(cells, self.mark).all()

    def typed(self, cells: pl.Expr) -> pl.Expr:
        if self.mark and self.kinds and self.whole:
            return cells.cast(pl.Int64)
        if self.mark and self.kinds and self.exact:
            return cells.cast(pl.String).str.replace(self.mark, ".", literal=True).cast(pl.Float64)
        return cells.cast(next(iter(self.kinds))) if len(self.kinds) == 1 else cells


def _fit_doubles(numerals: pl.Series, mark: Mark) -> pl.Series:
    """Marks the numerals that a double holds: printed fractions of up to 17 digits, but no long whole ids."""
    digits = numerals.str.replace_all("[eE].*|[^0-9]", "")
    fraction = numerals.str.contains(mark, literal=True) & (digits.str.strip_chars("0").str.len_bytes() <= 17)
    return fraction | (digits.str.len_bytes() <= EXACT_DIGITS)


def spooled(
    frames: Iterable[pl.DataFrame], folder: Path, from_text: Collection[str], mark: Mark
) -> Iterator[pl.LazyFrame]:
    """Keeps frames on disk until the last row has settled each column's type, which a typed file needs first.

    The columns `from_text` were delimited text, and may be numbers.
    """
    names: list[str] = []
    types: list[_ColumnType] = []
    paths: list[Path] = []
    for frame in frames:
        names = frame.columns
        types = types or [_ColumnType(mark if name in from_text else None) for name in names]
        # Polars takes some names for patterns.
        columns = [column.alias(str(at)) for at, column in enumerate(frame.get_columns())]
        for kind, column in zip(types, columns, strict=True):
            kind.see(column)
        paths.append(folder / f"{len(paths)}.arrow")
        pl.DataFrame(columns).write_ipc(paths[-1], compression="lz4")
    selection = [kind.typed(pl.nth(at)).alias(name) for at, (kind, name) in enumerate(zip(types, names, strict=True))]
    return (pl.scan_ipc(path, glob=False).select(selection) for path in paths)
