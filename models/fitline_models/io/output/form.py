"""Decides which kind of file is written, by its name or else by the table that it is made from."""

from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal, cast

from fitline_models.core.errors import InputError
from fitline_models.core.literals.numbers import Mark
from fitline_models.io.tables.table import Table

Format = Literal["text", "json", "jsonl", "parquet", "arrow", "arrow stream", "workbook"]

_FORMATS: dict[str, Format] = {
    ".csv": "text", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet", ".pq": "parquet",
    ".arrow": "arrow", ".feather": "arrow", ".ipc": "arrow", ".arrows": "arrow stream", ".xlsx": "workbook",
}  # fmt: skip
_DELIMITERS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_NOT_WRITTEN = frozenset((
    ".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".zip", ".7z", ".rar", ".tar", ".tgz", ".gzip", ".bz2", ".xz",
    ".zst", ".lz4", ".snappy", ".br", ".orc", ".avro", ".h5", ".hdf5", ".nc", ".npy", ".npz", ".pkl", ".pickle",
    ".joblib", ".onnx", ".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb", ".dbf", ".sav", ".dta", ".sas7bdat",
    ".rds", ".rdata", ".mat", ".pdf", ".doc", ".docx", ".pptx", ".png", ".jpg", ".jpeg", ".html", ".htm", ".xml",
))  # fmt: skip
_MEDIA_TYPES: dict[Format, str] = {
    "text": "text/csv",
    "json": "application/json",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.file",
    "arrow stream": "application/vnd.apache.arrow.stream",
    "workbook": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True)
class Form:
    """Describes an output file. A field that is None follows the input. Text is always UTF-8."""

    format: Format = "text"
    delimiter: str | None = None
    decimal: Mark | None = None
    bom: bool | None = False  # Excel takes a file without one for the system's own encoding.
    gzip: bool = False
    plain: bool = False  # Commas between cells and points in numbers, whatever the input has.
    is_csv: bool = False  # Its name says so, and no reader of such a file expects tabs or spaces.
    sheet: str | None = None  # The name of a workbook's sheet.

    @staticmethod
    def named(name: str, plain: bool = False) -> "Form":
        """Returns the form that a file's name asks for. One that says nothing, such as out.txt, gets text."""
        stem = PurePath(name).name.lower()
        suffix = PurePath(stem.removesuffix(".gz")).suffix
        if suffix in _NOT_WRITTEN:
            raise InputError(
                f"{name}: Fitline does not write {suffix} files. "
                "End the name in .csv, .tsv, .xlsx, .parquet, .arrow, .json or .jsonl, and add .gz to compress it."
            )
        form = Form(_FORMATS.get(suffix, "text"), _DELIMITERS.get(suffix), None, None, stem.endswith(".gz"), plain)
        return replace(form, is_csv=suffix == ".csv")

    @staticmethod
    def like(table: Table) -> "Form":
        """Returns the table's own form, such that a spreadsheet opens it."""
        own = cast(Format, table.format if table.format in _MEDIA_TYPES else "text")
        return Form(own, table.delimiter, bom=True)

    def following(self, table: Table, decimal: Mark) -> "Form":
        """Fills the open fields from the input, whose numbers have the mark `decimal`."""
        if self.plain:
            return replace(self, delimiter=self.delimiter or ",", decimal=".", bom=False, sheet=table.sheet)
        own = "," if table.delimiter is None or (self.is_csv and table.delimiter.isspace()) else table.delimiter
        bom = table.encoding != "utf-8" if self.bom is None else self.bom
        return replace(
            self, delimiter=self.delimiter or own, decimal=self.decimal or decimal, bom=bom, sheet=table.sheet
        )

    @property
    def suffix(self) -> str:
        if self.format == "text" and self.delimiter == "\t":
            return ".tsv"
        return next(suffix for suffix, each in _FORMATS.items() if each == self.format)

    @property
    def media_type(self) -> str:
        return "text/tab-separated-values" if self.suffix == ".tsv" else _MEDIA_TYPES[self.format]
