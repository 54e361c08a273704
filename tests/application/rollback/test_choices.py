"""Confirming a dry run, choosing for conflicts, and listing them."""

import pytest

from safety_ledger import Forbidden, InvalidRequest, StalePreview
from support.sqlite_oracle import SqliteFile
from support.world import choice

PEOPLE = """
CREATE TABLE people (id INTEGER PRIMARY KEY, email TEXT, seen INT);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1300)
INSERT INTO people SELECT i, 'p' || i, 0 FROM n
"""


@pytest.fixture
def people(world, tmp_path):
    db = SqliteFile(tmp_path / "people.db", PEOPLE)
    world.admin.add_resource("db", db.url)
    return db


@pytest.fixture
def shown(world, people):
    """The dry run of an action on three rows, of which two have been corrected since."""
    world.do("UPDATE people SET email = 'bad' WHERE id <= 3")
    people.write("UPDATE people SET email = 'new' WHERE id <= 2")
    return world.roll_back(dry_run=True)


def emails(db):
    return [email for (email,) in db.rows("SELECT email FROM people WHERE id <= 3")]


def test_a_confirmed_rollback_does_not_take_what_the_agent_did_meanwhile(world, people):
    world.do("UPDATE people SET email = 'bad' WHERE id = 1")
    shown = world.roll_back(dry_run=True)
    world.do("UPDATE people SET email = 'bad' WHERE id BETWEEN 2 AND 51")
    now = people.dump()
    with pytest.raises(StalePreview):
        world.roll_back(digest=shown.digest)
    assert (people.dump(), world.admin.get_run("run").status) == (now, "open")
    afresh = world.roll_back(dry_run=True)
    assert world.roll_back(digest=afresh.digest).restored_count == 51


@pytest.mark.parametrize("sends_digest", [True, False])
@pytest.mark.parametrize(
    "since", ["'newer' WHERE id = 1", "'new' WHERE id = 3", "'bad' WHERE id = 2"]
)
def test_a_choice_holds_only_for_what_was_shown(world, people, shown, since, sends_digest):
    people.write(f"UPDATE people SET email = {since}")
    now, digest = people.dump(), shown.digest if sends_digest else None
    with pytest.raises(StalePreview):
        world.roll_back(
            on_conflict="skip_items",
            digest=digest,
            resolutions=[choice(shown.conflicts[0], "before")],
        )
    assert people.dump() == now


def test_all_alike_needs_a_look_at_the_conflicts_first(world, people, shown):
    with pytest.raises(InvalidRequest, match="dry run"):
        world.admin.rollback("run", resolve_all="before")
    assert emails(people) == ["new", "new", "bad"]


def test_a_write_to_another_column_does_not_make_it_stale(world, people, shown):
    people.write("UPDATE people SET seen = 1")
    assert world.roll_back(digest=shown.digest, resolve_all="before").status == "rolled_back"
    assert people.rows("SELECT email, seen FROM people WHERE id = 1") == [("p1", 1)]


def test_choices_go_on_the_record_with_the_values_that_were_shown(world, people, shown):
    keep = [choice(shown.conflicts[0], "now") | {"key": 1}]
    tried = world.roll_back(dry_run=True, resolutions=keep, resolve_all="before")
    assert (tried.status, tried.digest, emails(people)) == (
        "ready",
        shown.digest,
        ["new", "new", "bad"],
    )
    world.roll_back(digest=shown.digest, resolutions=keep, resolve_all="before")
    assert emails(people) == ["new", "p2", "p3"]
    [event] = world.admin.events(type="run.conflicts_settled")
    assert (event.actor, event.data["counts"]) == ("reviewer", {"now": 1, "before": 1})
    recorded = world.ledger.store.journal.read(event.data["choices"][0])
    assert [(it["key"], it["take"], it["now"]["email"]) for it in recorded] == [
        ("1", "now", "new"),
        ("2", "before", "new"),
    ]


def test_with_a_conflict_left_over_stop_carries_out_no_choice(world, people, shown):
    report = world.roll_back(resolutions=[choice(shown.conflicts[0], "before")])
    assert (report.status, [it.key for it in report.conflicts]) == ("conflict", ["2"])
    assert emails(people) == ["new", "new", "bad"]
    assert "run.conflicts_settled" not in world.event_types()


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"key": "3"}, "has no conflict in '3' of people"),
        ({"collection": "peeple"}, "has no conflict in '1' of peeple"),
        ({"action_id": "nothing"}, "Action nothing has no conflict"),
        ({"take": "now"}, "two choices for '1'"),
        ({"take": "theirs"}, "take"),
    ],
)
def test_a_choice_that_does_not_fit_changes_nothing(world, people, shown, changed, words):
    good = choice(shown.conflicts[0], "before")
    with pytest.raises(InvalidRequest, match=words):
        world.roll_back(on_conflict="skip_items", resolutions=[good, good | changed])
    assert (emails(people), world.admin.get_run("run").status) == (["new", "new", "bad"], "open")


def test_an_agent_can_neither_skip_nor_choose_nor_redo(world, people, shown):
    chosen = [choice(shown.conflicts[0], "now")]
    for how in ({"on_conflict": "skip_items"}, {"resolutions": chosen}, {"resolve_all": "now"}):
        with pytest.raises(Forbidden, match="cannot skip or settle"):
            world.agent.rollback("run", **how)
    world.roll_back(on_conflict="skip_items")
    with pytest.raises(Forbidden, match="redo"):
        world.agent.redo("run")
    assert emails(people) == ["new", "new", "p3"]


@pytest.mark.parametrize(("count", "listed"), [(150, 150), (1_250, 1_000)])
def test_every_conflict_is_counted_and_can_be_listed_as_it_was(world, people, count, listed):
    world.do("UPDATE people SET email = 'bad'")
    people.write(f"UPDATE people SET email = 'new' || id WHERE id <= {count}")
    report = world.roll_back(dry_run=True)
    assert (report.conflict_count, len(report.conflicts)) == (count, listed)
    people.write("DELETE FROM people")
    every = [
        (it.key, it.before["email"], it.now["email"]) for it in world.reviewer.conflicts(report)
    ]
    assert every == [(str(n), f"p{n}", f"new{n}") for n in range(1, count + 1)]
    with pytest.raises(Forbidden):
        next(world.agent.conflicts(report))


def test_a_cursor_names_only_a_list_of_conflicts_and_goes_with_its_run(world, shown):
    proposal = next(world.admin.events(type="action.proposed")).data["proposal"]
    for cursor in ("nonsense", f"{proposal}-0"):
        with pytest.raises(InvalidRequest, match="cursor"):
            next(world.reviewer.conflicts(cursor))
    world.admin.purge("run")
    reply = world.http("reviewer").get(
        "/v1/rollbacks/conflicts", params={"cursor": shown.conflicts_cursor}
    )
    assert reply.json()["code"] == "CONTENTS_UNAVAILABLE"
