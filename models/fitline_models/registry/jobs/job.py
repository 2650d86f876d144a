"""A job, and the objects that the store keeps of it."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from fitline_models.core.documents import Document
from fitline_models.core.errors import Remedy
from fitline_models.core.tags import stored_as
from fitline_models.model.recipe import Recipe

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Promotion = Literal["auto", "always", "never"]

STATES: tuple[State, ...] = get_args(State)
WITHHELD = "The training failed. Its message may quote the table, so it is shown only with the admin token."


class JobStatus(Document):
    """A job's progress, from 0 to 1, and its outcome. `field` is the option or column that `error` is about."""

    id: str
    state: State
    progress: float
    stage: str | None
    model: str
    version: int | None
    live: bool | None
    held: str | None
    error: str | None
    field: str | None
    remedies: tuple[Remedy, ...]
    file: str
    attempts: int
    created_at: str
    ended_at: str | None


class JobList(Document):
    """The jobs, newest first."""

    jobs: list[JobStatus]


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

    def document(self, for_admin: bool = False) -> JobStatus:
        """Returns what `/jobs/ID` answers. An error may quote any cell of the table, so only the admin reads it."""
        shown = {name: getattr(self, name) for name in JobStatus.__struct_fields__ if name != "field"}
        withheld = {"error": self.error and WITHHELD, "remedies": (), "field": None}
        return JobStatus(**shown | ({"field": self.option} if for_admin else withheld))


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
