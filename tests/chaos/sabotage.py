"""Ways to break the protocol in a server's process, each named for the check or part it is for."""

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
    _leave_the_action_out_of_its_marker()


def _leave_the_action_out_of_its_marker():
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


def _skip_a_statement():
    def statements_of(original, *args):
        return [it for it in original(*args) if it.tokens[0].keyword != "rollback"]

    wrap("infrastructure.resources.sql.transactions.commands.statements_of", statements_of)


def _acknowledge_a_commit_without_making_it():
    def commit(original, commits, origin, transaction, client):
        transaction.let_go()
        transaction.wait_seconds = 0
        action = original(commits, origin, transaction, client)
        transaction.outcome = "committed"
        return action

    wrap("application.gateway.commits.Commits.commit", commit)
    wrap("application.gateway.commits.Commits._wait", lambda _, __, origin, action, *rest: action)


def _leave_the_schema_as_it_is():
    writer = "infrastructure.resources.sqlite.migration.writer.MigratingWriter"
    wrap(f"{writer}._take_back", lambda *_: (None, None))


def _write_nothing_if_some_is_left():
    def write(original, writer, rewrite):
        writer._db.execute("SAVEPOINT sabotage")
        written = original(writer, rewrite)
        if written.left:
            writer._db.execute("ROLLBACK TO sabotage")
        return written

    wrap(f"{SQLITE_WRITER}._write", write)


def _overlook_what_is_to_be_redone():
    def plan(original, *args):
        planned = original(*args)
        if planned.job.is_redo:
            planned.actions.clear()
        return planned

    wrap("application.rollback.plan.Planner.plan", plan)


def _strike_a_change_off_without_recording_it():
    wrap("application.actions.record.Recordings._record", lambda *_: None)
    wrap("api.hooks.warnings.warning_about", lambda *_: "")


def _leave_a_table_out_of_the_copy():
    def copy(original, source, target, table, on_progress):
        return 0 if table == "requests" else original(source, target, table, on_progress)

    wrap("infrastructure.store.copy._copy", copy)


def _commit_a_migration_before_its_version():
    def define(original, db, script):
        original(db, script)
        db.execute("COMMIT; BEGIN IMMEDIATE")

    wrap("infrastructure.database.sqlite.SqliteDatabase.define", define)


def _undo_without_asking_for_the_marker():
    wrap(f"{SQLITE_WRITER}.mark_undone", lambda *_: "in step")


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
    "transactions": _skip_a_statement,
    "gateway": _acknowledge_a_commit_without_making_it,
    "schema changes": _leave_the_schema_as_it_is,
    "partial undo": _write_nothing_if_some_is_left,
    "redo": _overlook_what_is_to_be_redone,
    "recorded changes": _strike_a_change_off_without_recording_it,
    "store copy": _leave_a_table_out_of_the_copy,
    "migration": _commit_a_migration_before_its_version,
    "database restore": _undo_without_asking_for_the_marker,
    "ledger restore": _leave_the_action_out_of_its_marker,
}
