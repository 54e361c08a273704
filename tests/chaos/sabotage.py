"""Ways to break the protocol in a server's process, each named for the check that must notice."""

import threading
from hashlib import sha256

from .hooks import RESOURCE_CLASSES, SAVE, SQLITE_WRITER, wrap

_SQLITE = RESOURCE_CLASSES["sqlite"]


def _crash_in_a_rollback():
    def plan(*_):
        raise RuntimeError("Sabotage")

    wrap("application.rollback.plan.Planner.plan", plan)


def _never_take_up_a_rollback():
    """Nor does a repeat of the call, which is turned away."""
    from safety_ledger.domain.errors import InvalidState

    def start(original, run, *args, **options):
        if run.rollback:
            raise InvalidState("Sabotage")
        original(run, *args, **options)

    wrap("domain.run.Run.start_rollback", start)


def _answer_before_recording_a_refusal():
    def save(original, store, *aggregates, **options):
        if not any(it.TOPIC == "refusal" for it in aggregates):
            return original(store, *aggregates, **options)
        return threading.Timer(3_600, original, (store, *aggregates), options).start()

    wrap(SAVE, save)


def _recover_without_asking_for_the_marker():
    """Nor do markers name their actions, which would stop the second execution."""
    wrap(f"{_SQLITE}.outcome", lambda *_: None)
    wrap("infrastructure.resources.sqlite.markers.write", lambda write, *it: write(*it[:3]))


def _delete_without_keeping_the_contents():
    def put(_, vault, chunks):
        return sha256(b"".join(chunks)).hexdigest()

    wrap("infrastructure.journal.vault.FileVault.has", lambda *_: True)
    wrap("infrastructure.journal.vault.FileVault.put", put)


def _leave_a_view_behind():
    """The queue takes in a new action, and none of its later events."""

    def project(original, writes, aggregate, logged):
        if logged[0][1].originator_version == 1:
            original(writes, aggregate, logged)

    wrap("infrastructure.projections.views.queue.project", project)


def _overlook_a_runs_first_action():
    def plan(original, *args):
        planned = original(*args)
        del planned.actions[-1:]
        return planned

    wrap("application.rollback.plan.Planner.plan", plan)


def _record_an_undo_without_doing_it():
    from safety_ledger.application.ports.rewrite import Rewritten

    wrap(f"{SQLITE_WRITER}.write", lambda *_: Rewritten())


def _leave_the_state_out_of_the_hash():
    """The ledger's own check hashes in the same way, so only the model can tell."""
    wrap("domain.audit.record.leaf_hash", lambda hash, leaf: hash(leaf.partition(b"\n")[0]))


SABOTAGES = {
    "answers": _crash_in_a_rollback,
    "recovery": _never_take_up_a_rollback,
    "acknowledged": _answer_before_recording_a_refusal,
    "once": _recover_without_asking_for_the_marker,
    "undo data": _delete_without_keeping_the_contents,
    "views": _leave_a_view_behind,
    "reports": _overlook_a_runs_first_action,
    "first state": _record_an_undo_without_doing_it,
    "log": _leave_the_state_out_of_the_hash,
}
