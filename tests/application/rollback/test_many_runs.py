"""Rolling many runs back as one, finding them, and taking a rollback back."""

from datetime import UTC, datetime

import pytest

from safety_ledger import Forbidden, Frozen, InvalidRequest, InvalidState, NotFound
from support.sqlite_oracle import SqliteFile
from support.world import ALL

ROWS = (
    "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT); INSERT INTO t VALUES (40, 0), (41, 0), (42, 0)"
)


@pytest.fixture
def add(world, tmp_path):
    def add(name):
        db = SqliteFile(tmp_path / f"{name}.db", f"{ROWS}; CREATE TABLE u (id INTEGER PRIMARY KEY)")
        world.admin.add_resource(name, db.url)
        return db

    return add


@pytest.fixture
def db(add):
    return add("db")


def put(world, run, id, n, **more):
    return world.do(f"UPDATE t SET n = {n} WHERE id = {id}", run=run, **more)


def values(db):
    return [n for (n,) in db.rows("SELECT n FROM t")]


def statuses(world):
    return {run.run_id: run.status for run in world.admin.runs()}


def test_runs_that_are_in_each_others_way_go_together_and_come_back_together(world, db):
    for step in (("one", 40, 1), ("two", 40, 2), ("two", 41, 3), ("one", 41, 4)):
        put(world, *step)
    assert [world.roll_back(it).runs_in_the_way for it in ("one", "two")] == [["two"], ["one"]]
    report = world.reviewer.rollback_runs(["one", "two"])
    assert (report.status, values(db)) == ("rolled_back", [0, 0, 0])
    assert [it.run_id for it in report.actions] == ["one", "two", "two", "one"]
    assert statuses(world) == {"one": "rolled_back", "two": "rolled_back"}
    assert world.reviewer.redo("one").status == "conflict"
    assert (world.reviewer.redo("one", with_runs=["two"]).status, values(db)) == (
        "redone",
        [2, 4, 0],
    )
    assert (world.roll_back("two", with_runs=["one"]).status, values(db)) == (
        "rolled_back",
        [0, 0, 0],
    )
    assert world.admin.verify().ok


def test_a_dry_run_names_every_run_that_would_have_to_go(world, db):
    for step in (
        ("one", 40, 1),
        ("two", 40, 2),
        ("two", 41, 3),
        ("three", 41, 4),
        ("apart", 42, 5),
    ):
        put(world, *step)
    others = world.roll_back("one", dry_run=True).runs_in_the_way
    assert others == ["three", "two"]
    assert (world.roll_back("one", with_runs=others).status, values(db)) == (
        "rolled_back",
        [0, 0, 5],
    )


def test_a_filter_takes_only_the_actions_that_it_matches(world, db, add):
    second = add("second")
    put(world, "long", 40, 1)
    since = datetime.now(UTC)
    put(world, "long", 41, 2)
    put(world, "long", 40, 3, resource="second")
    put(world, "short", 42, 4)
    waiting = world.propose("DELETE FROM t", run="short")
    other = world.principal("other", grants=[{"resource": "*", "permissions": ALL}])
    world.approve(
        other.propose("db", "sql", {"statement": "INSERT INTO u VALUES (1)"}, run_id="theirs")
    )

    report = world.reviewer.rollback_runs(principal="agent", resource="db", since=since)
    assert (report.status, report.run_ids) == ("rolled_back", ["long", "short"])
    assert (values(db), values(second), db.rows("SELECT * FROM u")) == (
        [1, 0, 0],
        [3, 0, 0],
        [(1,)],
    )
    assert statuses(world) == {"long": "open", "short": "rolled_back", "theirs": "open"}
    assert world.admin.action(waiting.id).status == "cancelled"
    assert world.reviewer.rollback_runs(until=since).restored_count == 1


@pytest.mark.parametrize(
    ("how", "error", "words"),
    [
        ({"principal": "nobody"}, InvalidRequest, "No executed action matches principal nobody"),
        ({"resource": "db", "since": datetime(2999, 1, 1, tzinfo=UTC)}, InvalidRequest, "matches"),
        ({}, InvalidRequest, "give either"),
        ({"run_ids": ["one"], "resource": "db"}, InvalidRequest, "give either"),
        ({"run_ids": []}, InvalidRequest, "run_ids"),
        ({"run_ids": ["one", "onw"]}, NotFound, "onw"),
    ],
)
def test_a_selection_that_is_wrong_changes_nothing(world, db, how, error, words):
    put(world, "one", 40, 1)
    with pytest.raises(error, match=words):
        world.reviewer.rollback_runs(**how)
    assert (values(db), statuses(world)) == ([1, 0, 0], {"one": "open"})


def test_an_agent_reaches_only_its_own_runs(world, db):
    put(world, "one", 40, 1)
    other = world.principal("other", grants=[{"resource": "*", "permissions": ALL}])
    for how, error in (
        ({"principal": "agent"}, Forbidden),
        ({"resource": "db"}, InvalidRequest),
        ({"run_ids": ["one"]}, NotFound),
    ):
        with pytest.raises(error):
            other.rollback_runs(**how)
    assert (list(other.runs(principal="agent")), list(other.runs(resource="db"))) == ([], [])


def test_purging_one_run_leaves_none_of_its_values_with_the_others(world, db):
    put(world, "one", 40, 1)
    put(world, "two", 41, "'private'")
    db.write("UPDATE t SET n = 9")
    body, key = {"run_ids": ["one", "two"]}, {"Idempotency-Key": "k"}
    first, again = (
        world.http("reviewer").post("/v1/rollbacks", json=body, headers=key).json() for _ in "12"
    )
    assert (first, "private" in str(first)) == (again, True)
    world.admin.purge("two")
    bodies = world.ledger.store.db.execute("SELECT body FROM journal")
    assert not any(b"private" in bytes(body) for (body,) in bodies)


def test_runs_are_found_by_what_they_changed(world, db, add):
    add("second")
    put(world, "early", 40, 1)
    since = datetime.now(UTC)
    put(world, "late", 41, 1)
    put(world, "late", 42, 1)
    world.do("INSERT INTO u VALUES (1)", run="elsewhere", resource="second")
    world.roll_back("early")

    def found(**filters):
        return [it.run_id for it in world.reviewer.runs(limit=1, order="newest", **filters)]

    assert found(resource="db") == found(table="t", principal="agent") == ["late", "early"]
    assert found(since=since) == found(status="open") == ["elsewhere", "late"]
    assert (found(until=since), found(resource="db", table="u")) == (["early"], [])
    [change] = world.admin.get_run("late").changes
    assert (change.resource, change.collection, change.updated) == ("db", "t", 2)


class TestRedo:
    def test_it_reopens_the_run_and_can_be_rolled_back_again(self, world, db):
        action = put(world, "run", 40, 1)
        for _ in range(2):
            assert (world.roll_back().status, values(db)) == ("rolled_back", [0, 0, 0])
            assert (world.reviewer.redo("run", dry_run=True).status, values(db)) == (
                "ready",
                [0, 0, 0],
            )
            report = world.reviewer.redo("run")
            assert (report.status, report.actions[0].verified, values(db)) == (
                "redone",
                True,
                [1, 0, 0],
            )
            assert (world.admin.action(action.id).status, statuses(world)) == (
                "executed",
                {"run": "open"},
            )
        assert world.reviewer.redo("run").actions[0].outcome == "already_redone"

    def test_it_keeps_later_work_even_with_the_same_value(self, world, db):
        world.do("UPDATE t SET n = 1")
        world.roll_back()
        db.write("UPDATE t SET n = 5 WHERE id = 40")
        put(world, "later", 41, 7)
        put(world, "later", 41, 0)
        report = world.reviewer.redo("run")
        assert [(it.key, it.other_run_id) for it in report.conflicts] == [
            ("40", None),
            ("41", "later"),
        ]
        assert (report.status, statuses(world)["run"]) == ("conflict", "rolled_back")
        report = world.settle({"40": "difference"}, step=world.reviewer.redo)
        assert (report.status, values(db), statuses(world)["run"]) == (
            "partial",
            [6, 0, 1],
            "partial",
        )

    def test_a_redone_run_is_later_than_the_runs_before_the_redo(self, world, db):
        put(world, "one", 40, 1)
        world.roll_back("one")
        put(world, "two", 40, 2)
        world.settle({"40": "before"}, "one", world.reviewer.redo)
        assert (world.reviewer.rollback_runs(["one", "two"]).status, values(db)) == (
            "rolled_back",
            [0, 0, 0],
        )

    def test_it_needs_a_rollback_and_obeys_a_freeze_but_not_the_agents_pause(self, world, db):
        put(world, "run", 40, 1)
        with pytest.raises(InvalidState, match="nothing to redo"):
            world.reviewer.redo("run")
        world.roll_back()
        world.reviewer.pause_agent("agent", "Looking")
        assert world.reviewer.redo("run", dry_run=True).status == "ready"
        world.reviewer.freeze("Release", resource="db")
        with pytest.raises(Frozen):
            world.reviewer.redo("run")
