"""A fault is never called a conflict, in a report or on the record."""

import pytest

from safety_ledger.domain import errors
from safety_ledger.infrastructure.resources.sqlite.undo.writer import SqliteWriter
from support.processes import cli

ROWS = "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)"


@pytest.fixture
def both(world, guard):
    files = [guard(ROWS, name) for name in ("up", "down")]
    for name in ("down", "up"):
        world.do("DELETE FROM t WHERE id = 1", resource=name)
    return files


@pytest.fixture
def come_back(world, both):
    """Until it is called, the second database's file is away."""
    world.restart()
    away = both[1].path.rename(both[1].path.with_suffix(".away"))
    return lambda: away.rename(both[1].path)


def failing_commits(patch, name):
    def commit(writer, *arguments, commit=SqliteWriter.commit):
        if writer.config.name == name:
            raise errors.ResourceUnavailable("The disk is full.")
        return commit(writer, *arguments)

    patch.setattr(SqliteWriter, "commit", commit)


def assert_only_up_is_undone(report):
    outcomes = {it.resource: it.outcome for it in report.actions}
    assert outcomes == {"up": "compensated", "down": "not_attempted"}
    assert (report.status, report.conflicts, report.conflict_count) == ("partial", [], 0)
    assert ([it.resource for it in report.unavailable], report.left_count) == (["down"], 1)


@pytest.mark.parametrize("on_conflict", ["skip", "skip_items"])
def test_a_resource_that_is_down_is_skipped_as_unavailable(world, both, come_back, on_conflict):
    assert_only_up_is_undone(world.roll_back(on_conflict=on_conflict))
    come_back()
    assert (world.roll_back().status, both[1].dump()) == ("rolled_back", both[0].dump())


def test_a_report_that_left_it_out_does_not_confirm_its_undo(world, come_back):
    shown = world.roll_back(on_conflict="skip", dry_run=True)
    assert (shown.conflicts, shown.restored_count, shown.left_count) == ([], 1, 1)
    come_back()
    with pytest.raises(errors.StalePreview):
        world.roll_back(on_conflict="skip", digest=shown.digest)


@pytest.mark.parametrize("flag", ["--dry-run", "--yes"])
def test_the_command_says_so_and_fails(world, come_back, flag):
    done = cli("rollback", "run", "--skip-items", flag, env=world.environment("reviewer"))
    assert (done.returncode, "Conflict" in done.stdout) == (1, False)
    assert "down is unavailable, so 1 action must wait" in done.stdout


def test_so_it_is_if_it_fails_at_the_commit(world, both, monkeypatch):
    failing_commits(monkeypatch, "down")
    assert_only_up_is_undone(world.roll_back(on_conflict="skip"))
    assert "action.compensation_refused" not in world.event_types()


def test_a_failed_commit_is_recorded_as_an_interruption(world, guard, monkeypatch):
    db = guard(ROWS)
    world.do("DELETE FROM t WHERE id = 1")
    for step, status in (
        (world.reviewer.rollback, "executed"),
        (world.reviewer.redo, "compensated"),
    ):
        before = db.dump()
        with monkeypatch.context() as patch:
            failing_commits(patch, "db")
            with pytest.raises(errors.ResourceUnavailable, match="disk is full"):
                step("run")
        assert (world.agent.get_run("run").counts, db.dump()) == ({status: 1}, before)
        world.ledger.recovery.catch_up()
        assert db.dump() != before
    types = world.event_types()
    assert types.count("action.rewrite_interrupted") == 2
    assert not [it for it in types if it.endswith("refused")]
