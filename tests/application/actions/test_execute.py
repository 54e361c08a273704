"""An action happens once: across threads, processes, restarts and kills."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from safety_ledger.application.actions.execute import Execution
from safety_ledger.application.ports.resource import InDoubt
from safety_ledger.domain import errors
from safety_ledger.domain.grants import EVERYTHING
from safety_ledger.infrastructure.journal.entries import SqlJournal
from safety_ledger.infrastructure.resources.sqlite import resource as sqlite_resource
from safety_ledger.infrastructure.resources.sqlite.resource import SqliteResource
from support.processes import cli, eventually, killed

BUMP = "UPDATE customers SET n = n + 1 WHERE id = 1"
N = "SELECT n FROM customers WHERE id = 1"
APPLY = "infrastructure.resources.sqlite.resource:SqliteResource.apply"


@pytest.fixture
def approved(world, shop):
    return world.approve(world.propose(BUMP, execute="manual"))


def test_racing_threads_and_a_restart_give_one_execution_and_one_answer(world, shop, approved):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(world.agent.execute, [approved.id] * 8))
    world.restart()
    answers.append(world.agent.execute(approved.id))
    assert answers == [answers[0]] * 9
    assert (answers[0].status, shop.one(N)) == ("executed", 1)


def test_propose_approve_and_execute_in_separate_racing_processes(world, shop):
    def run(who, *arguments):
        done = cli(*arguments, "--json", env=world.environment(who))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    action = run("agent", "propose", "db", "sql", BUMP, "--manual")
    run("reviewer", "approve", action["id"], "--digest", action["preview"]["digest"])
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: run("agent", "execute", action["id"]), range(2)))
    assert answers[0] == answers[1]
    assert (answers[0]["status"], shop.one(N)) == ("executed", 1)


@pytest.mark.parametrize(
    ("target", "after", "committed"),
    [
        (APPLY, False, False),
        ("infrastructure.journal.entries:SqlJournal.keep", True, False),
        (APPLY, True, True),
    ],
    ids=["after the claim", "before the commit", "after the commit"],
)
def test_a_kill_leaves_it_done_with_its_undo_data_or_not_done(
    world, shop, approved, target, after, committed
):
    killed(world.environment("agent"), f"client.execute({approved.id!r})", target, after=after)
    assert (world.agent.action(approved.id).status, shop.one(N)) == ("executing", int(committed))

    eventually(
        lambda: (
            world.ledger.recovery.settle() or world.agent.action(approved.id).status != "executing"
        )
    )

    assert world.agent.action(approved.id).status == ("executed" if committed else "approved")
    assert (world.agent.execute(approved.id).status, shop.one(N)) == ("executed", 1)
    assert (world.roll_back().status, shop.one(N)) == ("rolled_back", 0)


def test_recovery_executes_what_was_approved_just_before_a_kill(world, shop):
    action = world.propose(BUMP)
    approve = f"client.approve({action.id!r}, {action.preview.digest!r})"
    killed(world.environment("reviewer"), approve, "application.actions.execute:Execution.execute")
    world.ledger.recovery.catch_up()
    assert (world.agent.action(action.id).status, shop.one(N)) == ("executed", 1)


def test_nothing_commits_when_the_undo_data_cannot_be_written(world, shop, approved, monkeypatch):
    def disk_full(*_, **__):
        raise errors.StoreUnavailable("The disk is full.")

    with monkeypatch.context() as patched:
        patched.setattr(SqlJournal, "keep", disk_full)
        with pytest.raises(errors.StoreUnavailable):
            world.agent.execute(approved.id)
    assert (world.agent.action(approved.id).status, shop.one(N)) == ("approved", 0)
    assert (world.agent.execute(approved.id).status, shop.one(N)) == ("executed", 1)


def test_a_commit_in_doubt_is_settled_by_the_marker(world, shop, approved, monkeypatch):
    commit = sqlite_resource.commit

    def lose_the_answer(db):
        monkeypatch.setattr(sqlite_resource, "commit", commit)
        commit(db)
        raise InDoubt("The answer was lost.")

    monkeypatch.setattr(sqlite_resource, "commit", lose_the_answer)
    assert (world.agent.execute(approved.id).status, shop.one(N)) == ("executed", 1)


def test_a_missing_file_leaves_the_approval_standing(world, shop, approved):
    moved = shop.path.rename(shop.path.with_suffix(".moved"))
    with pytest.raises(errors.ResourceUnavailable, match="missing"):
        world.agent.execute(approved.id)
    assert not shop.path.exists()
    moved.rename(shop.path)
    assert world.agent.execute(approved.id).status == "executed"


def test_a_constraint_that_fails_at_execution_fails_the_action(world, shop):
    action = world.propose("INSERT INTO other VALUES (1, 'ours')")
    shop.write("INSERT INTO other VALUES (1, 'theirs')")
    failed = world.approve(action)
    assert (failed.status, failed.error.code) == ("failed", "INVALID_OPERATION")
    assert "UNIQUE constraint failed: other.id" in failed.error.detail


@pytest.fixture
def previewed_first(monkeypatch):
    """As a resource is that cannot be judged within its own transaction."""
    monkeypatch.setattr(SqliteResource, "begin", lambda *_: nullcontext())


@pytest.mark.parametrize(("changes", "status"), [(3, "executed"), (4, "pending")])
def test_a_stale_action_that_needed_nobody_is_retried_three_times(
    world, shop, monkeypatch, previewed_first, changes, status
):
    apply, left = sqlite_resource.SqliteResource.apply, list(range(changes))

    def on_a_busy_row(*arguments):
        if left:
            shop.write(f"UPDATE customers SET n = {10 + left.pop()} WHERE id = 1")
        return apply(*arguments)

    monkeypatch.setattr(sqlite_resource.SqliteResource, "apply", on_a_busy_row)
    action = world.reviewer.propose("db", "sql", {"statement": BUMP})
    assert (action.status, shop.one(N)) == (status, 11 if status == "executed" else 10)
    assert action.held_by == (None if status == "executed" else "stale")


def test_a_proposer_gets_the_action_that_the_timer_ran_after_it_went_stale(
    world, shop, monkeypatch, previewed_first
):
    world.principal("bot", grants=[EVERYTHING], stage="autonomous")
    apply, reassess = SqliteResource.apply, Execution._reassess

    def someone_writes_first(*arguments):
        monkeypatch.setattr(SqliteResource, "apply", apply)
        shop.write("UPDATE customers SET n = 10 WHERE id = 1")
        return apply(*arguments)

    def then_the_timer(*arguments):
        action = reassess(*arguments)
        with ThreadPoolExecutor() as pool:
            pool.submit(world.ledger.recovery.catch_up).result()
        return action

    monkeypatch.setattr(SqliteResource, "apply", someone_writes_first)
    monkeypatch.setattr(Execution, "_reassess", then_the_timer)
    params = {"statement": "UPDATE customers SET n = n + 1 WHERE id = 1"}
    proposal = {"resource": "db", "operation": "sql", "params": params}
    answer = world.http("bot").post("/v1/actions", json=proposal)  # With no idempotency key.
    assert (answer.status_code, answer.json()["status"]) == (201, "executed")
    assert shop.one("SELECT n FROM customers WHERE id = 1") == 11


def test_a_proposer_gets_the_action_whose_outcome_is_not_known_yet(world, shop, monkeypatch):
    def in_doubt(*_):
        raise InDoubt("The connection dropped.")

    bot = world.principal("bot", grants=[EVERYTHING], stage="autonomous")
    monkeypatch.setattr(sqlite_resource, "commit", in_doubt)
    monkeypatch.setattr(SqliteResource, "outcome", in_doubt)
    action = bot.propose("db", "sql", {"statement": "UPDATE customers SET n = 1 WHERE id = 1"})
    assert action.status == "executing"
