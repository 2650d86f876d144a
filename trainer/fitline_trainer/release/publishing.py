"""Stores a fit as the next version, and makes it live if the gate agrees."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from fitline_models.core.errors import ConflictError, InputError
from fitline_models.core.text import quote
from fitline_models.model.version import Fit, Version
from fitline_models.monitoring.training_rows import remember_training_rows
from fitline_models.registry.job import Changes, Job, Promotion
from fitline_models.registry.store import ModelState, Store
from fitline_models.registry.store.codec import DamagedError, UnusableError
from fitline_models.registry.store.snapshot import Snapshot
from fitline_trainer.release import gate
from fitline_trainer.release.clients import other_target
from fitline_trainer.release.evidence import GateEvidence, PairedScores


@dataclass(frozen=True)
class Outcome:
    version: Version
    live: bool
    held: str | None  # The gate's reason. None if the version went live, or was never meant to.
    previous: Version | None  # The version that was live before, if it can be loaded.
    comparison: PairedScores | None
    new_columns: tuple[str, ...] = ()  # Of a retraining: in this table, but not in the live version's.

    @property
    def changes(self) -> Changes | None:
        if not self.previous:
            return None
        if paired := self.comparison:
            return Changes(self.previous.number, paired.rows, paired.live, paired.new, self.new_columns)
        return Changes(self.previous.number, 0, None, None, self.new_columns)


@dataclass(frozen=True)
class JobTerms:
    """Holds what a job adds to a training."""

    origin: Job
    before_publishing: Callable[[], None]  # Raises if the job was cancelled or taken over.


@dataclass(frozen=True)
class Challenger:
    """Holds a fit that asks to go live."""

    fit: Fit
    columns: Sequence[str]  # Of its table.
    evidence_against: Callable[[Fit], GateEvidence] = lambda _: GateEvidence()  # Given the live version's fit.
    parent: Version | None = None  # The version that it was retrained from.
    training_rows: Iterable[bytes] = ()  # See `training_hashes`.


@dataclass(frozen=True)
class _GateResult:
    held: str | None
    previous: Version | None = None
    comparison: PairedScores | None = None
    reason: str = "Passed the gate."  # For the log, if the version goes live.


def check_promotion(promote: str) -> None:
    if promote not in get_args(Promotion):
        raise InputError(f"promote cannot be {quote(str(promote))}. Use auto, always or never.")


def copied(snapshot: Snapshot) -> Challenger:
    """Returns another store's version as a challenger. With no table at hand, the gate goes by the two records."""
    hashes = () if snapshot.training_rows is None else [snapshot.training_rows.tobytes()]
    return Challenger(snapshot.version.fit, snapshot.columns or (), training_rows=hashes)


def publish(
    store: Store,
    name: str,
    challenger: Challenger,
    promote: Promotion,
    job: JobTerms | None = None,
    on_storing: Callable[[], None] = lambda: None,
) -> Outcome:
    """Stores the version, then promotes or holds it. If another goes live meanwhile, it is judged against that."""
    judged = store.look_up(name)
    decision = _judge(store, judged, challenger)
    on_storing()
    if challenger.parent and not store.has(name, challenger.parent.identity):
        raise ConflictError(f"{quote(name)} was deleted during the retraining, so nothing was stored.")
    if job:
        job.before_publishing()
    version = store.publish(
        name, challenger.fit, live=False, columns=challenger.columns, origin=job.origin if job else None
    )
    live, held = False, None
    while promote != "never" and not (live or held):
        state = store.state(name)
        if _was_live(store, state, version.number, job):
            live = True
            break
        if state.log_length != judged.log_length:  # Someone got in first, and what is live now is the one to beat.
            judged, decision = state, _judge(store, state, challenger)
        if promote == "auto" and decision.held:
            store.hold(name, version.number, held := decision.held)
        else:
            reason = decision.reason if promote == "auto" else "Trained with --promote always."
            live = store.promote_from(state, version.number, reason)
    remember_training_rows(store, version, challenger.training_rows)
    return Outcome(version, live, held, decision.previous, decision.comparison)


def _was_live(store: Store, state: ModelState, number: int, job: JobTerms | None) -> bool:
    """Tells whether the version has been promoted already: a job that is picked up again must not undo a rollback."""
    return state.live == number or (job is not None and any(e.live == number for e in store.log(state)))


def _judge(store: Store, state: ModelState, challenger: Challenger) -> _GateResult:
    decision = _against_live(store, state, challenger)
    if challenger.parent and (rollback := store.last_rollback(state)):
        paused = (
            f"{quote(state.name)} was rolled back to version {rollback.version} on {rollback.at[:10]}, "
            "so retrained versions are held until someone promotes one."
        )
        return replace(decision, held=" ".join(filter(None, [paused, decision.held])))
    return decision


def _against_live(store: Store, state: ModelState, challenger: Challenger) -> _GateResult:
    fit = challenger.fit
    if state.live is None and not state.error:
        return _GateResult(None, reason="No version was live.")
    try:
        previous = store.load(state.name, state.live)
    except DamagedError:
        target = other_target(state.manifest.target, fit) if state.manifest else None
        return _GateResult(gate.not_converged(fit) or target, reason="The live version was damaged.")
    except UnusableError as error:
        return _GateResult(f"It cannot be compared with the live version. {error}")
    same_target = not other_target(previous.fit.record.target.name, fit)
    evidence = challenger.evidence_against(previous.fit) if same_target else GateEvidence()
    return _GateResult(gate.judge(previous.fit, fit, evidence), previous, evidence.scores)
