"""Defines what a request to predict or score asks for, whether in its body or its query string."""

from functools import lru_cache
from typing import Annotated

import msgspec

from fitline_models.inference.answers import OrAverage, OrSkip, PredictOptions

MAX_COLUMNS = 20_000
LAST_VERSION = 999_999_999

_shared_options = lru_cache(maxsize=64)(PredictOptions)


class Options(msgspec.Struct, frozen=True, gc=False, forbid_unknown_fields=True, kw_only=True):
    model: str | None = None
    version: Annotated[int, msgspec.Meta(ge=1, le=LAST_VERSION)] | None = None
    unknown: OrAverage = "error"
    missing: OrAverage = "error"
    on_error: OrSkip = "error"
    interval: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    explain: bool = False
    columns: Annotated[list[str], msgspec.Meta(max_length=MAX_COLUMNS)] | None = None

    @property
    def asked(self) -> PredictOptions:
        return _shared_options(self.interval, self.explain, self.unknown, self.on_error, self.missing)
