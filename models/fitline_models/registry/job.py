"""Defines a job, and the objects that the store keeps of it."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Literal, get_args

from fitline_models.core.documents import Document
from fitline_models.core.errors import Fault, Remedy
from fitline_models.core.metrics import Metrics
from fitline_models.core.tags import stored_as
from fitline_models.model.recipe import Recipe

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Promotion = Literal["auto", "always", "never"]

STATES: tuple[State, ...] = get_args(State)
WITHHELD = "The training failed. Its message may quote the table, so it is shown only with the admin token."


@stored_as("Changes")
@dataclass(frozen=True)
class Changes:
    """Compares a new version with `previous`, the one that was live, on the `rows` of its table that neither saw."""

    previous: int
    rows: int
    old: Metrics | None
    new: Metrics | None
    new_columns: tuple[str, ...]  # Of a retraining: in this table, but not in the previous version's.


class JobStatus(Document):
    """Gives a job's progress, from 0 to 1, and its outcome. `field` is the option that `error` is about."""

    id: str
    state: State
    progress: float
    stage: str | None
    model: str
    version: int | None
    live: bool | None
    held: str | None
    changes: Changes | None
    error: str | None
    error_type: str | None
    errors: tuple[Fault, ...]
    field: str | None
    remedies: tuple[Remedy, ...]
    file: str
    attempts: int
    created_at: str
    ended_at: str | None


class JobId(Document):
    """Names a job that is yet to be submitted."""

    id: str


class JobList(Document):
    """Lists the jobs, newest first."""

    jobs: list[JobStatus]


@stored_as("JobFile")
@dataclass(frozen=True)
class JobFile:
    """Describes one of the files that lie end to end in a job's upload."""

    name: str  # As the client gave it. It is never opened as a path.
    media_type: str | None
    size: int | None  # None takes the rest.


@stored_as("Job")
@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    model: str
    files: tuple[JobFile, ...]  # One table between them, or else a `Snapshot` to add to the model.
    recipe: Recipe | None  # None retrains with the live version's.
    retrain: bool = False  # It is a retraining, though it brings its own recipe.
    reading: dict[str, str] = field(default_factory=dict)  # A retraining's own `FILE_OPTIONS`.
    promote: Promotion
    after: int  # The model's last version number when the job was submitted,
    identity: str | None = None  # and its `ModelState.identity` then.
    created_at: str

    state: State = "queued"
    progress: float = 0.0
    stage: str | None = None
    attempts: int = 0
    version: int | None = None
    live: bool | None = None  # Whether the version went live.
    held: str | None = None
    changes: Changes | None = None
    error: str | None = None
    error_type: str | None = None  # The name of the error's class, if it is a `FitlineError`.
    errors: tuple[Fault, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # The error's.
    option: str | None = None  # The one that the error is about.
    ended_at: str | None = None

    @property
    def file(self) -> str:
        return PureWindowsPath(self.files[0].name).name  # It knows both slashes.

    def document(self, for_admin: bool = False) -> JobStatus:
        """Returns what `/jobs/ID` answers. An error may quote any cell of the table, so only the admin reads it."""
        shown = {name: getattr(self, name) for name in JobStatus.__struct_fields__ if name != "field"}
        withheld = {"error": self.error and WITHHELD, "errors": (), "remedies": (), "field": None, "changes": None}
        return JobStatus(**shown | ({"field": self.option} if for_admin else withheld))


@stored_as("Lease")
@dataclass(frozen=True, kw_only=True)
class Lease:
    """Gives a worker the right to a job. Creating the next attempt's lease takes the job; its holder renews it."""

    attempt: int
    holder: str
    expires: float  # Seconds since 1970.
    failures: int  # Among the attempts so far. This one counts, unless it is handed back.
    progress: float = 0.0
    stage: str | None = None
    problem: str | None = None  # What stopped this attempt, if its worker lived to tell.


@stored_as("Fate")
@dataclass(frozen=True)
class Decision:
    """Says whether a job may publish. Whichever comes first creates it: a cancellation, or the job's worker."""

    cancelled: bool
