from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from safety_ledger.application.actions.claims import Claims
from safety_ledger.application.common.lookups import load_action
from safety_ledger.application.ports.resource import InDoubt
from safety_ledger.application.rollback.compensate import Compensation
from safety_ledger.domain import errors
from safety_ledger.infrastructure.resources.sqlite.resource import SqliteResource
from safety_ledger.infrastructure.resources.sqlite.undo.writer import SqliteWriter
from support.faults import at_step
from support.processes import eventually, killed
from support.sqlite_oracle import SqliteFile
from support.world import ALL, counts

UNDO = "infrastructure.resources.sqlite.undo.writer:SqliteWriter.commit"


@pytest.fixture
def run(world, shop):
    """The first state, and three actions of which each builds on the one before."""
    before = shop.dump()
    return before, [
        world.do("INSERT INTO other VALUES (1, 'new')"),
        world.do("UPDATE customers SET name = 'uno' WHERE id IN (1, 2)"),
        world.do("DELETE FROM customers WHERE id = 1"),
    ]


def outcomes(report):
    return [action.outcome for action in report.actions]


def test_it_undoes_the_actions_last_first_and_closes_the_run(world, shop, run):
    before, actions = run
    waiting = world.propose("DELETE FROM other")

    report = world.roll_back()

    assert (report.status, report.restored_count, report.conflicts) == ("rolled_back", 6, [])
    assert [(it.action_id, it.verified) for it in report.actions] == [
        (a.id, True) for a in actions[::-1]
    ]
    assert shop.dump() == before
    assert world.agent.action(waiting.id).status == "cancelled"
    assert world.agent.get_run("run").counts == {"cancelled": 1, "compensated": 3}
    with pytest.raises(errors.InvalidState, match="rolled back"):
        world.propose("DELETE FROM other")
    again = world.roll_back()
    assert (again.status, again.restored_count) == ("rolled_back", 0)


def test_a_dry_run_shows_what_would_be_restored(world, shop, run):
    now, events = shop.dump(), world.event_types()
    report = world.roll_back(dry_run=True)
    assert (report.status, report.restored_count) == ("ready", 6)
    assert counts(report.actions[0]) == {"customers": (1, 0, 0), "orders": (2, 0, 0)}
    assert (shop.dump(), world.event_types()) == (now, events)


def test_one_conflict_changes_nothing_and_names_the_row_column_and_run(world, shop, run):
    world.do("UPDATE other SET note = 'theirs'", run="theirs")
    waiting, now = world.propose("DELETE FROM orders WHERE id = 12"), shop.dump()

    report = world.roll_back()

    [conflict] = report.conflicts
    assert (report.status, report.restored_count, shop.dump()) == ("conflict", 0, now)
    assert (conflict.action_id, conflict.collection, conflict.key) == (run[1][0].id, "other", "1")
    assert (conflict.column, conflict.other_run_id) == ("note", "theirs")
    assert conflict.now == {"id": 1, "note": "theirs"}
    assert "'note'" in conflict.reason
    assert "'theirs'" in conflict.reason
    assert (world.agent.get_run("run").status, world.agent.action(waiting.id).status) == (
        "open",
        "pending",
    )


def test_a_run_that_changed_another_column_is_not_blamed(world, shop):
    world.do("UPDATE customers SET name = 'ours' WHERE id = 1")
    world.do("UPDATE customers SET n = 5 WHERE id = 1", run="innocent")
    shop.write("UPDATE customers SET name = 'by hand' WHERE id = 1")
    assert [it.other_run_id for it in world.roll_back().conflicts] == [None]


def test_skip_restores_the_rest_and_a_repeat_takes_what_is_left(world, shop, run):
    before, actions = run
    shop.write("UPDATE other SET note = 'theirs'")

    report = world.roll_back(on_conflict="skip")

    assert (report.status, report.restored_count) == ("partial", 5)
    assert outcomes(report) == ["compensated", "compensated", "conflict"]
    assert (world.agent.action(actions[0].id).status, shop.one("SELECT note FROM other")) == (
        "executed",
        "theirs",
    )
    shop.write("UPDATE other SET note = 'new'")
    rest = world.roll_back()
    assert (rest.status, rest.restored_count, shop.dump()) == ("rolled_back", 1, before)
    assert world.agent.get_run("run").status == "rolled_back"


def test_a_conflict_that_arises_after_the_check_stops_it_as_partial(world, shop, run, tmp_path):
    second = SqliteFile(tmp_path / "second.db", "CREATE TABLE t (id INTEGER PRIMARY KEY)")
    world.admin.add_resource("second", second.url)
    world.do("INSERT INTO t VALUES (1)", resource="second")
    theirs = partial(shop.write, "UPDATE customers SET name = 'theirs' WHERE id = 2")
    with at_step(1, [(Compensation, "carry_out")], theirs):
        report = world.roll_back()
    assert (report.status, second.rows("SELECT * FROM t")) == ("partial", [])
    assert outcomes(report) == ["compensated", "not_attempted", "conflict", "not_attempted"]
    assert shop.rows("SELECT id, name FROM customers WHERE id < 3") == [(2, "theirs")]


def test_nobody_sees_a_run_on_one_database_half_undone(world, shop, run):
    now, seen = shop.dump(), []
    with at_step(3, [(SqliteWriter, "write")], lambda: seen.append(shop.dump())):
        assert world.roll_back().status == "rolled_back"
    assert (seen, shop.dump()) == ([now], run[0])


def test_the_markers_give_the_order_when_the_record_differs(world, shop, monkeypatch):
    before, finish = shop.dump(), Claims.record_executed

    def overtaken(*arguments):
        monkeypatch.setattr(Claims, "record_executed", finish)
        world.do("UPDATE customers SET n = 2 WHERE id = 1")
        return finish(*arguments)

    monkeypatch.setattr(Claims, "record_executed", overtaken)
    world.do("UPDATE customers SET n = 1 WHERE id = 1")
    assert (world.roll_back().status, shop.dump()) == ("rolled_back", before)


def test_racing_rollbacks_undo_each_action_once(world, shop, run):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(world.roll_back, ["run"] * 4))
    assert sorted((it.status, it.restored_count) for it in reports) == [
        ("rolled_back", n) for n in (0, 0, 0, 6)
    ]
    assert shop.dump() == run[0]


@pytest.mark.parametrize("after", [False, True], ids=["before a commit", "after a commit"])
def test_recovery_resumes_it_after_a_kill(world, shop, run, after):
    killed(world.environment("reviewer"), "client.rollback('run')", UNDO, after=after)
    assert world.agent.get_run("run").status == "rolling_back"
    eventually(
        lambda: (
            world.ledger.recovery.catch_up() or world.agent.get_run("run").status != "rolling_back"
        )
    )
    assert (world.agent.get_run("run").status, shop.dump()) == ("rolled_back", run[0])
    assert world.event_types().count("action.compensated") == 3


def test_it_can_undo_one_action_or_all_that_followed_one(world, shop, run):
    first, second, third = run[1]
    assert world.roll_back(only=second.id).status == "conflict"
    assert [it.action_id for it in world.roll_back(after=first.id).actions] == [third.id, second.id]
    assert shop.dump() == run[0] | {"other": shop.dump()["other"]}
    assert (world.agent.get_run("run").status, shop.one("SELECT count(*) FROM other")) == (
        "open",
        1,
    )
    assert (world.roll_back(only=first.id).status, shop.dump()) == ("rolled_back", run[0])
    for selection in ({"only": "nonsense"}, {"only": ""}, {"after": ""}):
        with pytest.raises(errors.InvalidRequest, match="not an executed action"):
            world.roll_back(**selection)


def test_altered_undo_data_is_never_applied(world, shop, run):
    db, now = world.ledger.store.db, shop.dump()
    effect = load_action(world.ledger.store, run[1][2].id).executed.effect
    part = world.ledger.store.journal.read(effect)["parts"][0][2]
    with db.transaction():
        db.execute("UPDATE journal SET body = ? WHERE ref = ?", (b"altered", part))
    report = world.roll_back()
    assert (report.status, shop.dump()) == ("conflict", now)
    assert "do not match their hash" in report.conflicts[0].reason


def test_a_resource_that_is_down_leaves_the_run_open(world, shop, run):
    shop.path.unlink()
    with pytest.raises(errors.ResourceUnavailable):
        world.roll_back()
    assert world.agent.get_run("run").status == "open"


def test_an_agent_undoes_only_its_own_unattended_work(world, shop, run):
    with pytest.raises(errors.Forbidden, match="A person approved"):
        world.agent.rollback("run")
    free = world.principal(
        "free", grants=[{"resource": "db", "permissions": ALL}], stage="autonomous"
    )
    with pytest.raises(errors.NotFound):
        free.rollback("run")
    free.propose("db", "update", {"table": "customers", "ids": [3], "set": {"n": 9}}, run_id="own")
    with pytest.raises(errors.Forbidden, match="skip"):
        free.rollback("own", on_conflict="skip")
    world.admin.freeze("Hold on")
    with pytest.raises(errors.Frozen):
        free.rollback("own")
    world.admin.unfreeze("Go on")
    assert (
        free.rollback("own").restored_count,
        shop.one("SELECT n FROM customers WHERE id = 3"),
    ) == (1, 0)


@pytest.fixture
def first_state(world, shop):
    """The first state."""
    before = shop.dump()
    world.do("UPDATE customers SET n = 1")
    return before


def test_a_run_on_one_database_is_undone_in_one_pass(world, shop, first_state, monkeypatch):
    waiting = world.propose("DELETE FROM customers")
    assert world.roll_back(dry_run=True).status == "ready"
    monkeypatch.delattr(Compensation, "check")
    report = world.roll_back()
    assert (report.status, report.restored_count, shop.dump()) == ("rolled_back", 3, first_state)
    assert world.agent.action(waiting.id).status == "cancelled"
    assert world.agent.get_run("run").status == "rolled_back"


@pytest.mark.parametrize(
    ("on_conflict", "status", "run_status"),
    [("stop", "conflict", "open"), ("skip", "partial", "partial")],
)
def test_a_conflict_in_one_pass_changes_nothing(
    world, shop, first_state, on_conflict, status, run_status
):
    shop.write("UPDATE customers SET n = 2 WHERE id = 3")
    later = shop.dump()
    report = world.roll_back(on_conflict=on_conflict)
    assert (report.status, report.restored_count, shop.dump()) == (status, 0, later)
    assert [it.key for it in report.conflicts] == ["3"]
    assert world.agent.get_run("run").status == run_status


def down(*_):
    raise errors.ResourceUnavailable("It is down.")


def test_a_rollback_on_a_resource_that_is_down_can_be_tried_again(
    world, shop, first_state, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(SqliteResource, "rewrite", down)
        with pytest.raises(errors.ResourceUnavailable):
            world.roll_back()
    assert world.agent.get_run("run").status == "open"
    assert (world.roll_back().status, shop.dump()) == ("rolled_back", first_state)


def test_an_undo_that_ends_in_doubt_is_finished_by_recovery(world, shop, first_state, monkeypatch):
    def answer_lost(*arguments, commit=SqliteWriter.commit):
        commit(*arguments)
        raise InDoubt("The connection dropped.")

    world.propose("DELETE FROM customers")
    with monkeypatch.context() as patch:
        patch.setattr(SqliteWriter, "commit", answer_lost)
        patch.setattr(SqliteResource, "outcome", down)
        with pytest.raises(errors.ResourceUnavailable):
            world.roll_back()
    world.ledger.recovery.catch_up()
    run = world.agent.get_run("run")
    assert (run.status, run.counts) == ("rolled_back", {"cancelled": 1, "compensated": 1})
    assert shop.dump() == first_state
