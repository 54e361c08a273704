"""An approval that covers a statement, up to a number of items."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger import Forbidden, InvalidRequest, InvalidState, NotFound, StalePreview
from support.busy_writer import writing
from support.world import ALL

FILL = "UPDATE items SET label = :label || id WHERE id BETWEEN :low AND :high"
on_one_engine = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def items(live):
    rows = ", ".join(f"({n})" for n in range(1, 61))
    return live(
        "CREATE TABLE items (id int PRIMARY KEY, label text, size int, email text); "
        f"INSERT INTO items (id) VALUES {rows}"
    )


@pytest.fixture
def fill(world, items):
    def fill(low, high, statement=FILL, label="n", **more):
        return world.propose(
            statement, parameters={"label": label, "low": low, "high": high}, **more
        )

    return fill


@pytest.fixture
def approve(world):
    return lambda action, n, by=None: (by or world.reviewer).approve(
        action.id, action.preview.digest, up_to_items=n
    )


def test_it_covers_other_rows_and_parameters_until_it_is_spent(world, items, fill, approve, undone):
    before = items.dump()
    first = fill(1, 10)
    assert [str(it) for it in first.preview.footprints] == ["change label in items"]
    assert approve(first, 25).approvals[0].up_to_items == 25
    second = fill(11, 20, f"-- again\n{FILL.lower()};", label="m")
    assert second.status == "executed"
    assert [(it.by, it.automatic, it.bound_of) for it in second.approvals] == [
        ("reviewer", True, first.id)
    ]
    assert fill(21, 26).status == "pending"
    assert fill(21, 25).status == "executed"
    assert fill(26, 26).status == "pending"
    bound = world.agent.bound(second.id)
    assert (bound.action_id, bound.spent, bound.status) == (first.id, 25, "spent")
    undone()
    assert items.dump() == before


@on_one_engine
def test_anything_else_waits(world, items, fill, approve):
    either = "UPDATE items SET label = coalesce(:label, label), size = :size WHERE id = :id"
    approve(world.propose(either, parameters={"label": "x", "size": None, "id": 1}), 50)
    approve(fill(2, 3), 50)
    other = world.principal("other", grants=[{"resource": "db", "permissions": ALL}])
    params = {"statement": FILL, "parameters": {"label": "n", "low": 4, "high": 5}}
    waiting = {
        "another column": world.propose(either, parameters={"label": "x", "size": 1, "id": 9}),
        "another literal": fill(4, 5, FILL.replace("|| id", "|| id || '!'")),
        "another run": fill(4, 5, run="another"),
        "another agent": other.propose("db", "sql", params),
        "a new risk": fill(2, 3, label=None),
        "low confidence": fill(4, 5, confidence=0.1),
    }
    assert {name: it.status for name, it in waiting.items()} == dict.fromkeys(waiting, "pending")
    assert fill(4, 5).status == "executed"


def test_a_cascade_into_another_table_waits(world, live, approve):
    live(
        "CREATE TABLE a (id int PRIMARY KEY); "
        "CREATE TABLE b (id int PRIMARY KEY, a_id int REFERENCES a ON DELETE CASCADE); "
        "INSERT INTO a VALUES (1), (2), (3); INSERT INTO b VALUES (1, 3)"
    )

    def delete(id):
        return world.agent.propose("db", "delete", {"table": "a", "ids": [id]}, run_id="run")

    approve(delete(1), 10)
    assert (delete(2).status, delete(3).status) == ("executed", "pending")


@on_one_engine
def test_a_risk_that_was_approved_does_not_stop_it_and_a_rule_that_newly_matches_does(
    world, items, approve
):
    world.restart('[[checker.rules]]\nname = "big"\nmin_count = 5\nlevel = "requires_review"')
    items.write("UPDATE items SET label = 'old'")

    def blank(low, high):
        return world.propose(
            "UPDATE items SET label = NULL WHERE id BETWEEN ? AND ?", parameters=[low, high]
        )

    first = blank(1, 2)
    assert first.validation.risks
    approve(first, 50)
    assert (blank(3, 5).status, blank(6, 20).status) == ("executed", "pending")


def test_it_is_offered_when_stale_and_then_goes_through_beside_a_writer(world, items, approve):
    def add():
        items.write_meanwhile("INSERT INTO items (id) SELECT max(id) + 1 FROM items")

    action = world.propose("UPDATE items SET label = 'n' || id WHERE label IS NULL")
    with writing(add, every=0.002) as wait_for_a_write:
        wait_for_a_write()
        with pytest.raises(StalePreview, match="up_to_items") as stale:
            world.approve(action)
        action = world.reviewer.action(stale.value.action.id)
        wait_for_a_write()
        done = approve(action, 10_000)
    assert done.status == "executed"
    filled = items.one("SELECT count(label) FROM items")
    assert filled == done.result.affected_count == world.reviewer.bound(action.id).spent
    assert filled > action.preview.affected_count
    assert approve(action, 10_000).result == done.result


def test_a_stale_one_counts_once_and_waits_if_it_has_outgrown_the_bound(world, items, approve):
    def stale_with(up_to, run):
        action = world.propose(f"UPDATE items SET label = '{run}' WHERE id > 50", run=run)
        items.write("INSERT INTO items (id) SELECT max(id) + 1 FROM items")
        return approve(action, up_to)

    assert stale_with(11, "fits").result.affected_count == 11
    with pytest.raises(StalePreview):
        stale_with(11, "outgrown")
    assert items.one("SELECT count(*) FROM items WHERE label = 'outgrown'") == 0


def test_workers_at_once_cannot_overspend_it(world, items, fill, approve):
    first = approve(fill(1, 5), 22)
    with ThreadPoolExecutor(8) as pool:
        actions = list(pool.map(lambda n: fill(n, n + 4), range(6, 56, 5)))
    assert sorted(it.status for it in actions) == ["executed"] * 3 + ["pending"] * 7
    assert items.one("SELECT count(label) FROM items") == world.reviewer.bound(first.id).spent == 20


@on_one_engine
def test_those_that_wait_already_go_ahead_in_order(world, fill, approve):
    actions = [fill(n, n + 4) for n in (1, 6, 11, 16)]
    approve(actions[0], 15)
    assert [world.agent.action(it.id).status for it in actions] == ["executed"] * 3 + ["pending"]


@on_one_engine
def test_none_overtakes_one_that_fails(world, items, fill, approve):
    actions = [fill(n, n + 4) for n in (1, 6, 11)]
    items.write(
        "CREATE UNIQUE INDEX i ON items (label); UPDATE items SET label = 'n7' WHERE id = 60"
    )
    approve(actions[0], 15)
    first, *later = (world.agent.action(it.id).status for it in actions)
    assert (first, "executed" in later, later[-1]) == ("executed", False, "pending")


@on_one_engine
def test_it_can_be_withdrawn_and_by_a_reviewer_alone(world, fill, approve):
    first = approve(fill(1, 2), 50)
    manual = fill(3, 4, execute="manual")
    assert manual.status == "approved"
    with pytest.raises(Forbidden):
        world.agent.withdraw_bound(first.id)
    assert world.reviewer.withdraw_bound(first.id, "Enough").status == "withdrawn"
    assert (world.agent.execute(manual.id).status, fill(5, 6).status) == ("pending", "pending")
    world.restart()
    assert fill(7, 8).status == "pending"


@on_one_engine
def test_it_ends_with_the_approval_and_with_its_action(world, fill, approve):
    now = datetime.now(UTC)
    world.clock = lambda: now
    world.restart()
    approve(fill(1, 2), 50)
    now += timedelta(hours=24, seconds=1)
    assert fill(3, 4).status == "pending"

    later = approve(fill(5, 6, run="scheduled", not_before=now + timedelta(hours=1)), 50)
    assert fill(7, 8, run="scheduled").status == "pending"
    now += timedelta(hours=2)
    assert fill(9, 10, run="scheduled").status == "executed"
    world.reviewer.cancel(later.id)
    assert fill(11, 12, run="scheduled").status == "pending"


@on_one_engine
def test_with_two_approvers_it_is_the_lesser_and_needs_both(world, fill, approve):
    world.restart('[[checker.rules]]\nname = "two"\napprovers = 2')
    first = fill(1, 2)
    assert approve(first, 6).status == "pending"
    assert fill(3, 4, run="run").status == "pending"
    assert approve(first, 50, world.admin).approvals[-1].up_to_items == 6
    assert (fill(5, 6).status, fill(7, 8).status) == ("executed", "pending")

    other = fill(11, 12, run="other")
    world.reviewer.approve(other.id, other.preview.digest)
    assert approve(other, 50, world.admin).status == "executed"
    with pytest.raises(NotFound):
        world.reviewer.bound(other.id)


@on_one_engine
def test_it_counts_a_persons_run_too(world, items, approve):
    world.restart("checker.bulk_above = 1")

    def blank(low):
        params = {"statement": "DELETE FROM items WHERE id IN (?, ?)", "parameters": [low, low + 1]}
        return world.admin.propose("db", "sql", params, run_id="own")

    approve(blank(1), 4)
    assert (blank(3).status, blank(5).status) == ("executed", "pending")


@on_one_engine
def test_bounds_that_cannot_be_given(world, fill, approve, tmp_path):
    action = fill(1, 10)
    with pytest.raises(InvalidRequest, match="alone changes 10 items"):
        approve(action, 9)
    with pytest.raises(Forbidden):
        approve(action, 50, world.agent)
    approve(action, 20)
    with pytest.raises(InvalidState, match="cannot be changed"):
        approve(action, 50)

    (tmp_path / "files").mkdir()
    world.admin.add_resource("files", (tmp_path / "files").as_uri())
    write = world.agent.propose("files", "write", {"path": "a", "content": "b"})
    assert write.preview.footprints is None
    with pytest.raises(InvalidRequest, match="for statements on a database"):
        approve(write, 50)

    world.restart('[[checker.rules]]\nname = "never"\nlevel = "blocked"')
    blocked = fill(11, 12)
    assert blocked.status == "blocked"
    with pytest.raises(InvalidRequest, match="override is for these items alone"):
        world.admin.approve(
            blocked.id, blocked.preview.digest, message="Yes", override=True, up_to_items=5
        )


@on_one_engine
def test_a_script_is_compared_by_the_statements_that_run(world, items, approve):
    def propose(script):
        return world.agent.propose("db", "transaction", {"script": script}, run_id="run")

    bump = "UPDATE items SET size = coalesce(size, 0) + 1 WHERE id = 1;"
    approve(propose(f"\\echo start\n{bump}"), 10)
    assert propose(bump).status == "executed"
    hidden = "UPDATE items SET size = 999 WHERE id = 2;"
    assert propose(f"\\echo start /*\n{hidden} -- */\n{bump}").status == "pending"
