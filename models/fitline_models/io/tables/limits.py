"""Sets the limits of size on what is read. docs/tables.md states the same figures."""

from fitline_models.core.errors import TooLargeError

MB = 2**20

PIECE_BYTES = 16 * MB  # Also the longest row, because a piece holds whole rows.
PIECE_CELLS = 1_000_000  # The same amount of a typed table.
PEEK_ROWS = 16  # The first rows of a column, which suggest how to read the rest quickly.
SIGNATURE_BYTES = 4096  # The start of a file, which tells its format.

MAX_FILE_BYTES = 2**40
MAX_COLUMNS = 10_000
MAX_CELL_BYTES = MB
MAX_HELD_BYTES = 256 * MB  # For what cannot stream: a JSON list, or a request body once unpacked.
MAX_HELD_CELLS = 25_000_000  # Likewise, and for a sheet.
MAX_WORKBOOK_BYTES = 1024 * MB  # Once unpacked.
MAX_EXPANSION = 200  # Past MAX_HELD_BYTES, a file may unpack to this many times its size.


def size_text(size: int) -> str:
    return f"{size // MB:,} MB"


def piece_rows(columns: int) -> int:
    """Returns how many rows of a typed table make one piece."""
    return max(1, PIECE_CELLS // max(1, columns))


def check_columns(file: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise TooLargeError(f"{file} has more than the limit of {MAX_COLUMNS:,} columns. Remove those you do not need.")


def check_held_cells(file: str, count: int) -> None:
    if count > MAX_HELD_CELLS:
        raise TooLargeError(
            f"{file} spans {count:,} cells, and the limit for this format is {MAX_HELD_CELLS:,}. "
            "Split it, or save it as a CSV file."
        )


def check_held_bytes(file: str, size: int) -> None:
    if size > MAX_HELD_BYTES:
        raise TooLargeError(
            f"{file} holds {size_text(size)}, and the limit for this format is {size_text(MAX_HELD_BYTES)}. "
            "Split it, or save it as a CSV, JSON Lines or Parquet file."
        )
