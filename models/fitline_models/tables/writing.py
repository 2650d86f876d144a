"""Writing rows out, as CSV that is safe to open in a spreadsheet or as an Arrow stream."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, BinaryIO, Literal

if TYPE_CHECKING:
    import polars as pl

Form = Literal["csv", "arrow"]

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
# A signed amount, such as -1.5e3, -$1,200 or -4 °C, or a lone dash. None of these can call anything.
_AMOUNT = r"^\s*[+\-]\s*(?:\p{Sc}?\s*[.,]?\d[\d.,'’\s]*(?:[eE][+\-]?\d+)?\s*[\p{L}\p{Sc}%°²³]*\s*)?$"


def write_frames(
    frames: Iterable["pl.DataFrame"], out: BinaryIO, form: Form = "csv", unnamed: Collection[str] = ()
) -> None:
    """Writes frames with the same columns. CSV streams, and leaves `unnamed` out of its header."""
    import polars as pl

    if form == "arrow":
        whole = pl.concat(frames, how="vertical_relaxed")
        whole.write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())
        return
    for index, frame in enumerate(frames):
        if index == 0:
            names = _inert(pl.Series([None if name in unnamed else name for name in frame.columns], dtype=pl.String))
            out.write(names.to_frame().transpose().write_csv(include_header=False).encode())
        safe = pl.DataFrame([_inert(column) for column in frame.get_columns()])
        # Written here and not by Polars, so that a full disk or a closed pipe raises what Python would.
        out.write(safe.write_csv(include_header=False).encode())


def _inert(column: "pl.Series") -> "pl.Series":
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    import polars as pl

    if column.dtype != pl.String:
        return column
    cell = pl.first()
    risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_AMOUNT)
    return (
        column.to_frame("cell").select(pl.when(risky).then("'" + cell).otherwise(cell)).to_series().alias(column.name)
    )
