"""Opens a maker's run, leases it to one worker at a time, and writes to it until it is purged."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

from ...domain.aggregate import Aggregate, Ref, Stamp
from ...domain.errors import InvalidState, LedgerError
from ...domain.makers.coordination import Coordination
from ...domain.makers.plan import Plan
from ...domain.makers.turn import Turn
from ...domain.principal import Caller, Principal
from ...domain.run import Run
from ..common.lookups import load_caller, load_existing, load_run
from ..common.retries import retry_on_conflict
from ..ports.clock import Clock
from ..ports.store import Store


class RunIsOver(Exception):
    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class RunCommit:
    """The events and contents of one commit to a run."""

    def __init__(self, store: Store, clock: Clock, run_id: str, actor: str) -> None:
        self._store, self._run_id = store, run_id
        self._contents = store.journal.contents(run_id)
        self.stamp: Stamp = clock.stamp(actor)

    def note(self, value: object) -> Ref:
        return self._contents.note(value)

    def save(self, *aggregates: Aggregate) -> None:
        def not_removed() -> None:  # Nothing would ever erase what was written after a purge.
            if (run := self._store.load(Run, self._run_id)) and run.removed:
                raise RunIsOver(run.status.upper())

        self._store.save(*aggregates, contents=self._contents, guard=not_removed)


@dataclass
class RunLease:
    transient_error: LedgerError | None = None
    """Set by the worker, so that the run is retried after a pause."""


def unused_run(store: Store, clock: Clock, caller: Caller, run_id: str | None, prefix: str) -> Run:
    """A new run or an open one of the caller's, on which no maker has worked. It is not saved."""
    run_id = run_id or f"{prefix}-{uuid4().hex[:12]}"
    if (run := store.load(Run, run_id)) is None:
        run = Run(run_id)
        run.open(clock.stamp(caller.name), caller.name)
    run.require_open_for(caller.name)
    if store.load(Plan, run_id) or store.load(Coordination, run_id):
        raise InvalidState(f"The run '{run_id}' already has a plan. Resume it, or use another ID.")
    return run


def owner_of_open_run(store: Store, clock: Clock, run_id: str) -> Caller:
    """The run's owner, with the grants that they have now. Raises `RunIsOver`."""
    run = load_run(store, run_id)
    if run.closed or run.removed:
        raise RunIsOver("ROLLED_BACK" if run.closed else run.status.upper())
    run.require_open()
    owner = run.opened.owner
    if Caller.built_in(owner) is None:
        now, expiries = clock.now(), load_existing(store, Principal, owner).tokens.values()
        if not any(expiry is None or now < expiry for expiry in expiries):
            raise RunIsOver("NO_VALID_TOKEN")
    return load_caller(store, owner)


@contextmanager
def lease_run(
    store: Store, clock: Clock, run_id: str, commit: RunCommit, *alongside: Aggregate
) -> Iterator[RunLease | None]:
    """Yields None if another worker holds the lease. Losing a race raises `VersionConflict`."""
    turn = store.load(Turn, run_id) or Turn(run_id)
    if turn.attempt and store.leases.is_live(turn.attempt):
        yield None
        return
    with store.leases.attempt() as attempt:
        turn.take(commit.stamp, attempt)
        if alongside:
            commit.save(*alongside, turn)
        else:
            store.save(turn)
        held, code = RunLease(), LedgerError.code

        def end() -> None:
            if (now := store.load(Turn, run_id)) and now.attempt == attempt:
                now.end(clock.stamp(), code or None)
                store.save(now)

        try:
            yield held
            code = held.transient_error.code if held.transient_error else ""
        finally:
            retry_on_conflict(end)
