"""What a caller asks of a version, checked alike for the command line and for Python."""

from numbers import Real
from typing import get_args

from fitline_models.core.errors import InputError
from fitline_models.inference.answers import OrAverage, OrSkip, PredictOptions


def asked_for(
    interval: float | None = None,
    explain: bool = False,
    unknown: OrAverage = "error",
    on_error: OrSkip = "error",
    missing: OrAverage = "error",
) -> PredictOptions:
    if interval is not None and not (isinstance(interval, Real) and 0 < interval < 1):
        raise InputError(f"The interval cannot be {interval!r}. Give a number between 0 and 1, such as 0.95.")
    for name, value, kind in (
        ("unknown", unknown, OrAverage),
        ("on_error", on_error, OrSkip),
        ("missing", missing, OrAverage),
    ):
        if value not in (choices := get_args(kind)):
            raise InputError(f'{name} cannot be {value!r}. Use "{choices[0]}" or "{choices[1]}".')
    return PredictOptions(None if interval is None else float(interval), explain, unknown, on_error, missing)
