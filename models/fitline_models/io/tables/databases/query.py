"""A database's address and the query to run there. The address may hold a password, so only `name` is ever shown."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from fitline_models.core.errors import InputError
from fitline_models.core.text import without_secrets

if TYPE_CHECKING:
    import polars as pl

Batches = Generator[tuple[Sequence[str], Sequence["pl.Series"]], None, None]  # Names and columns. At least one batch.

_SCHEME = re.compile(r"(sqlite|postgres)(?:ql|3)?(?:\+\w+)?://", re.IGNORECASE)  # As SQLAlchemy writes them, too.


@dataclass(frozen=True)
class Query:
    url: str = field(repr=False)
    sql: str

    @property
    def name(self) -> str:
        return without_secrets(self.url)

    @property
    def engine(self) -> Literal["sqlite", "postgresql"]:
        return "sqlite" if self.url.lower().startswith("sqlite") else "postgresql"

    @property
    def place(self) -> str:
        """The address after its scheme."""
        return self.url.partition("://")[2]

    def failed(self, reason: object) -> InputError:
        return InputError(f"{self.name}: {' '.join(str(reason).split()).rstrip('.?')}. Check the address and --query.")


def is_database(source: object) -> bool:
    return isinstance(source, str) and _SCHEME.match(source) is not None
