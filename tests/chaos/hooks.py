"""Hooks around the product's code, which announce each step as a server comes to it."""

import functools
import pkgutil
import threading
from contextlib import contextmanager
from dataclasses import replace

from . import steps

RESOURCE_CLASSES = {
    "postgres": "infrastructure.resources.postgres.resource.PostgresResource",
    "sqlite": "infrastructure.resources.sqlite.resource.SqliteResource",
    "folder": "infrastructure.resources.folder.resource.FolderResource",
    "tool": "infrastructure.resources.tools.http_tools.HttpTools",
}
SQLITE_WRITER = "infrastructure.resources.sqlite.undo.writer.SqliteWriter"
_UNDOS = {
    "postgres": "infrastructure.resources.postgres.undo.writer.PostgresWriter.commit",
    "sqlite": f"{SQLITE_WRITER}.commit",
}
"""What follows the claim of an undo. A database's rows are written before that."""
SAVE = "infrastructure.store.store.SqlStore.save"
_GATEWAY = "infrastructure.resources.postgres.gateway"
RELAYED = f"{_GATEWAY}.transaction.RelayedTransaction"
_RECORDING = "infrastructure.resources.folder.recording"
_BEFORE_SAVING = steps.BEFORE_SAVING | steps.BEFORE_SAVING_A_PART
_AFTER_SAVING = steps.AFTER_SAVING | steps.AFTER_SAVING_A_PART
_COMMITTER = "infrastructure.eventstore.group_commit.GroupCommit"

_WITHIN_AN_ATTEMPT = (
    ("postgres.markers.commit", "changed, not committed", None),
    ("sqlite.markers.write", None, "changed, not committed"),
    ("folder.steps.Step.take", None, "changed, not committed"),
    ("common.attempts.Attempts.commit", None, "marked, not tidied"),
    ("tools.sending.Sender.change", "logged, not sent", "changed, not committed"),
)
"""A function of the resources, the moment before it, and the moment after it."""


def wrap(target, wrapper):
    """From now on, `wrapper` gets each call of the product's function, with that function first."""
    path, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(f"safety_ledger.{path}")
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args, **kwargs):
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


class Hooks:
    """Calls `reach` with the name of each step that a thread of this process comes to."""

    def __init__(self, reach):
        self._reach, self._thread = reach, threading.local()

    def install(self):
        for kind, resource in RESOURCE_CLASSES.items():
            wrap(f"{resource}.apply", functools.partial(self._apply, None, kind))
            wrap(_UNDOS.get(kind, f"{resource}.undo"), functools.partial(self._undo, kind))
            wrap(f"{resource}.outcome", functools.partial(self._outcome, kind))
        for kind in _UNDOS:
            wrap(f"{RESOURCE_CLASSES[kind]}.begin", functools.partial(self._begin, None, kind))
            migrator = f"{kind}.migration.migrator.{kind.title()}Migrator"
            changing = functools.partial(self._apply, "schema change", kind)
            wrap(f"infrastructure.resources.{migrator}.apply", changing)
        wrap("application.rollback.compensate.Compensation._commit", self._name_the_undo)
        self._install_in_the_gateway()
        self._install_in_recording()
        for target, before, after in _WITHIN_AN_ATTEMPT:
            self._around(f"infrastructure.resources.{target}", self._in_attempt, before, after)
        self._around(
            "infrastructure.journal.vault.FileVault.put",
            self._in_attempt,
            None,
            "contents in the vault",
        )
        for target, step in (
            ("resources.folder.steps.Step.take_back", "recovery: partly taken back (folder)"),
            ("journal.archive.Archive.add_entries", steps.ZIPPED),
            ("audit.checkpoint_folder.CheckpointFolder.add", steps.CHECKPOINT),
        ):
            self._around(f"infrastructure.{target}", self._reach, None, step)
        wrap(SAVE, self._save)
        wrap(f"{_COMMITTER}._append_all", self._add_all)
        wrap(f"{_COMMITTER}._write", self._write)

    def _install_in_the_gateway(self):
        for target, hook, phase in (
            (f"{RELAYED}.begin", self._begin, "gateway commit"),
            (f"{RELAYED}.apply", self._apply, "held gateway commit"),
            (f"{_GATEWAY}.migrating.MigratedTransaction.apply", self._apply, "gateway migration"),
        ):
            wrap(target, functools.partial(hook, phase, "postgres"))
        answering = f"{steps.NOT_ANSWERED} (postgres)"
        self._around("application.gateway.commits.Commits.commit", self._reach, None, answering)

    def _install_in_recording(self):
        def take_in(original, *args):
            made = original(*args)
            self._reach(steps.COMPARED if made else None)
            return made

        wrap(f"{_RECORDING}.observation.Observation.take_in", take_in)
        for target, before, after in (
            (f"{_RECORDING}.snapshot.Snapshot.begin", None, steps.BEGUN),
            (f"{_RECORDING}.recorder.FolderRecorder._mark", None, steps.MARKED),
            ("application.actions.record.Recordings._record", steps.OBSERVED, steps.SAVED),
        ):
            self._around(target, self._reach, before, after)

    def _around(self, target, reach, before, after):
        def announced(original, *args, **kwargs):
            reach(before)
            result = original(*args, **kwargs)
            reach(after)
            return result

        wrap(target, announced)

    def _in_attempt(self, moment):
        if attempt := getattr(self._thread, "attempt", None):
            self._reach(f"{attempt[0]}: {moment} ({attempt[1]})")

    def _attempt(self, phase, kind, original, *args, **kwargs):
        self._thread.attempt = phase, kind
        try:
            self._in_attempt("claimed")
            marker = original(*args, **kwargs)
            self._in_attempt("committed, not recorded")
            return marker
        finally:
            self._thread.attempt = None

    def _name_the_undo(self, original, compensation, plan, writer, done, *args):
        changes = (change for action, _ in done for change in action.executed.changes)
        if plan.job.is_redo:
            self._thread.undo = "redo"
        elif any(written.left for _, written in done):
            self._thread.undo = "partial undo"
        elif any(change.collection == "(schema)" for change in changes):
            self._thread.undo = "schema undo"
        else:
            self._thread.undo = "compensation"
        return original(compensation, plan, writer, done, *args)

    def _undo(self, kind, original, *args, **kwargs):
        if getattr(self._thread, "attempt", None):  # The gateway stores rows with the same writer.
            return original(*args, **kwargs)
        return self._attempt(self._thread.undo, kind, original, *args, **kwargs)

    def _apply(self, phase, kind, original, resource, operation, approval, attempt, keep):
        def keeping(effect):
            receipt = keep(effect)
            self._in_attempt("undo data kept")
            return receipt

        arguments = resource, operation, approval, attempt, keeping
        return self._attempt(phase or _phase_of(operation), kind, original, *arguments)

    @contextmanager
    def _begin(self, phase, kind, original, resource, operation, *args):
        """An action that needs nobody keeps its undo data with its claim."""

        def commit(*args):
            self._in_attempt("undo data kept")
            return run.commit(*args)

        with original(resource, operation, *args) as run:
            announced = functools.partial(
                self._attempt, phase or _phase_of(operation), kind, commit
            )
            yield replace(run, commit=announced) if run and run.commit else run

    def _outcome(self, kind, original, *args):
        marker = original(*args)
        self._reach(f"recovery: marker read, not recorded ({kind})")
        return marker

    def _save(self, original, store, *aggregates, **options):
        events = [event for aggregate in aggregates for event in aggregate.pending]
        for event in events:
            self._reach(_BEFORE_SAVING.get(event.TOPIC))
        original(store, *aggregates, **options)
        for last in events[-1:]:
            resumes = getattr(last, "resumes", False)
            self._reach(steps.RESUMED if resumes else _AFTER_SAVING.get(last.TOPIC))

    def _add_all(self, original, committer, *args, **kwargs):
        known = original(committer, *args, **kwargs)
        self._reach(steps.IN_THE_STORE)
        return known

    def _write(self, original, committer, take, **options):
        group = []
        original(committer, lambda: group.extend(saves := take()) or saves, **options)
        self._reach(steps.GROUP if len(group) > 1 else None)


def _phase_of(operation):
    return "transaction" if operation.name == "transaction" else "execution"
