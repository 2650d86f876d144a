"""A job, and the objects that the store keeps of it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from fitline_models.core.errors import Remedy
from fitline_models.core.tags import stored_as
from fitline_models.model.recipe import Recipe

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Promotion = Literal["auto", "always", "never"]

STATES: tuple[State, ...] = get_args(State)
WITHHELD = "The training failed. Its message may quote the table, so it is shown only with the admin token."


@stored_as("Job")
@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    model: str
    file: str  # The upload's name, for messages and for its format. It is never a path.
    media_type: str | None
    recipe: Recipe | None  # None retrains with the live version's.
    reading: dict[str, str] = field(default_factory=dict)  # A retraining's own `FILE_OPTIONS`.
    promote: Promotion
    after: int  # The model's last version number when the job was submitted.
    created_at: str

    state: State = "queued"
    progress: float = 0.0
    stage: str | None = None
    attempts: int = 0
    version: int | None = None
    live: bool | None = None  # Whether the version went live.
    held: str | None = None
    error: str | None = None
    remedies: tuple[Remedy, ...] = ()  # The error's.
    option: str | None = None  # The one that the error is about.
    ended_at: str | None = None

    def document(self, for_admin: bool = False) -> dict[str, Any]:
        """What `/jobs/ID` answers. An error may quote any cell of the table, so only the admin reads it."""
        shown = {key: getattr(self, key) for key in _SHOWN}
        if for_admin:
            return shown | {"remedies": [asdict(each) for each in self.remedies], "field": self.option}
        return shown | {"error": self.error and WITHHELD, "remedies": [], "field": None}


_SHOWN = (
    *("id", "state", "progress", "stage", "model", "version", "live", "held", "error"),
    *("file", "attempts", "created_at", "ended_at"),
)


@stored_as("Lease")
@dataclass(frozen=True, kw_only=True)
class Lease:
    """A worker's right to a job. Creating the next attempt's lease takes the job; its holder renews it."""

    attempt: int
    holder: str
    expires: float  # Seconds since 1970.
    failures: int  # Among the attempts so far. This one counts, unless it is handed back.
    progress: float = 0.0
    stage: str | None = None
    problem: str | None = None  # What stopped this attempt, if its worker lived to tell.


@stored_as("Fate")
@dataclass(frozen=True)
class Fate:
    """Created once, by whichever comes first: a cancellation, or a worker that is about to publish."""

    cancelled: bool
