"""One row is erased from every run, the log verifies, and the other rows can still be undone."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.application.audit.requests import Verify
from safety_ledger.domain import errors
from safety_ledger.infrastructure.audit.export_verifier import verify_export
from safety_ledger.infrastructure.erasure.redaction import JournalRedaction
from support.byte_oracle import holders
from support.databases import Database
from support.processes import cli, killed
from support.tampering import RawStore
from support.world import ALL, World

EMAIL, OTHERS = "ann.lee@example.com", "bob.ray@example.com"
PEOPLE = f"""
CREATE TABLE people (id INTEGER PRIMARY KEY, email TEXT, n INT);
CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
INSERT INTO people VALUES (41, 'cy@example.com', 0), (42, '{EMAIL}', 0), (43, '{OTHERS}', 0);
"""
each_engine = pytest.mark.parametrize("db", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def db(request, world):
    db = Database.fresh(getattr(request, "param", "sqlite"), request, PEOPLE)
    world.admin.add_resource("db", db.url)
    return db


def forget(world, key="42", collection="people", **more):
    return world.admin.forget_item("db", collection, key, **more)


def assert_verifies(world):
    assert world.admin.verify().findings == []
    export = world.home.parent / "log.jsonl"
    export.write_bytes(world.http("admin").get("/v1/audit/export?contents=true").content)
    assert verify_export(export, Verify()).findings == []
    return export


def age(world, **span):
    world.clock = lambda: datetime.now(UTC) + timedelta(**span)
    world.restart()
    world.ledger.retention.age()


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_it_goes_from_every_run_preview_and_tier(self, world, db):
        world.do("UPDATE people SET n = 1", run="archived")
        age(world, days=31)
        world.do("UPDATE people SET n = 2 RETURNING email", run="copied")
        age(world, days=32)
        world.agent.cancel(world.propose("DELETE FROM people WHERE id > 41", run="dropped").id)
        first = world.propose("UPDATE people SET n = 7", run="edited")
        world.reviewer.edit(first.id, params={"statement": "UPDATE people SET n = 8 WHERE id = 41"})
        stale = world.propose("UPDATE people SET n = 9 WHERE n = 2", run="stale")
        gone = world.do("DELETE FROM people WHERE id >= 42 RETURNING id, email")
        with pytest.raises(errors.StalePreview):
            world.approve(stale)
        assert {it.partition("/")[0] for it in holders(world, EMAIL)} >= {"journal", "archive"}

        answer = forget(world)

        assert holders(world, EMAIL) == set()
        assert "journal" in holders(world, OTHERS)
        assert answer.run_ids == ["archived", "copied", "dropped", "edited", "run", "stale"]
        assert world.admin.action(gone.id).result.output["rows"] == [[43, OTHERS]]
        assert_verifies(world)
        for _ in ("as it is", "rebuilt"):
            assert not list(world.admin.blame("db", "people", "42", attempts=True))
            assert len(list(world.admin.blame("db", "people", "43"))) == 3
            assert RawStore(world).run("SELECT 1 FROM item_history WHERE item = ?", b"42") == []
            world.admin.rebuild()
        age(world, days=64)
        assert world.admin.get_run("archived").tier == "archive"
        runs = ["run", "copied", "archived"]
        report = world.reviewer.rollback_runs(run_ids=runs, on_conflict="skip_items")
        assert (report.status, report.left_count) == ("partial", 3)
        assert (db.ids("people"), db.column("SELECT n FROM people")) == ([41, 43], [0, 0])
        assert holders(world, EMAIL) == set()
        assert_verifies(world)

    @pytest.mark.parametrize(
        ("target", "is_erased"),
        [
            ("infrastructure.erasure.redaction:JournalRedaction.write", False),
            ("infrastructure.journal.tiers:JournalTiers.erase_entries", False),
            ("infrastructure.journal.tiers:JournalTiers.tidy", True),
        ],
    )
    def test_a_kill_leaves_it_whole_or_erased_and_a_repeat_finishes(
        self, world, db, target, is_erased
    ):
        action = world.do("DELETE FROM people WHERE id >= 42")
        age(world, days=31)
        code = "client.forget_item('db', 'people', '42')"
        killed(world.environment("admin"), code, target, after=not is_erased)
        assert len(list(world.admin.changes(action.id))) == (1 if is_erased else 2)
        assert world.admin.verify().ok
        assert bool(forget(world).erasure_id) != is_erased
        assert holders(world, EMAIL) == set()

    def test_another_server_stops_showing_it_at_once(self, world, db):
        action = world.do("DELETE FROM people")
        age(world, days=31)
        with closing(World(world.home, world.store_url, tokens=world.tokens)) as other:
            for key, left in (("42", ["41", "43"]), ("41", ["43"])):
                assert key in [it.key for it in other.admin.changes(action.id)]
                forget(world, key)
                assert [it.key for it in other.admin.changes(action.id)] == left
            assert other.roll_back(on_conflict="skip_items").left_count == 2
        assert db.ids("people") == [43]
        assert_verifies(world)


@each_engine
def test_a_rollback_says_what_cannot_come_back_every_time(world, db):
    world.do("DELETE FROM people")
    shown = world.roll_back(dry_run=True)
    forget(world)
    with pytest.raises(errors.StalePreview):
        world.roll_back(on_conflict="skip_items", digest=shown.digest)
    stopped = world.roll_back()
    assert (stopped.status, stopped.restorable_count, db.ids("people")) == ("conflict", 2, [])
    for restored in (2, 0):
        report = world.roll_back(on_conflict="skip_items")
        [conflict] = report.conflicts
        assert (report.status, report.restored_count, report.left_count) == ("partial", restored, 1)
        assert (conflict.key, conflict.choices) == (None, [])
        assert "cannot come back" in conflict.reason
        assert db.ids("people") == [41, 43]
    assert (world.reviewer.redo("run").status, db.ids("people")) == ("redone", [])
    again = world.roll_back(on_conflict="skip_items")
    assert (again.status, again.left_count, db.ids("people")) == ("partial", 1, [41, 43])


def test_an_action_of_that_row_alone_is_never_called_undone(world, db):
    world.do("DELETE FROM people WHERE id = 42")
    forget(world)
    report = world.roll_back(on_conflict="skip_items")
    assert (report.status, report.left_count, report.restored_count) == ("partial", 1, 0)
    assert world.agent.get_run("run").counts == {"executed": 1}


@each_engine
def test_it_goes_from_conflicts_choices_and_what_undos_and_redos_wrote(world, db):
    later = "ann.married@example.com"
    world.do("UPDATE people SET email = 'x' || id, n = 1")
    db.write(f"UPDATE people SET email = '{later}' WHERE id = 42")
    db.write("UPDATE people SET n = 5 WHERE id = 43")
    cursor = world.roll_back().conflicts_cursor
    world.roll_back(on_conflict="skip_items")
    world.settle({"42": "before"})
    world.reviewer.redo("run")
    assert holders(world, later)

    forget(world)

    assert holders(world, EMAIL, later) == set()
    assert {it.key for it in world.reviewer.conflicts(cursor)} == {None, "43"}
    assert world.settle({"43": "before"}).status == "partial"
    assert db.column("SELECT email FROM people ORDER BY id") == ["cy@example.com", later, OTHERS]
    assert_verifies(world)


def test_a_redo_says_so_too(world, db):
    world.do("DELETE FROM people")
    world.roll_back()
    forget(world)
    report = world.reviewer.redo("run", on_conflict="skip_items")
    assert (report.status, report.left_count, db.ids("people")) == ("partial", 1, [42])


@each_engine
@pytest.mark.parametrize("named", ["42", "50", "60"])
def test_it_is_followed_through_changes_of_its_key(world, db, named):
    world.do("UPDATE people SET n = 1 WHERE id = 42")
    world.do("UPDATE people SET id = 50 WHERE id = 42")
    world.agent.cancel(world.propose("UPDATE people SET n = 3 WHERE id = 50").id)
    world.do("UPDATE people SET id = 60 WHERE id = 50")
    world.do("DELETE FROM people WHERE id = 60")
    forget(world, named)
    assert holders(world, EMAIL) == set()


def test_whoever_had_its_other_key_before_or_since_is_left_alone(world, db):
    before = world.do("DELETE FROM people WHERE id = 43")
    world.do("UPDATE people SET id = 43 WHERE id = 42")
    world.do("DELETE FROM people WHERE id = 43")
    since = world.do("UPDATE people SET id = 43 WHERE id = 41")
    forget(world)
    assert holders(world, EMAIL) == set()
    assert [len(list(world.admin.changes(it.id))) for it in (before, since)] == [1, 1]


@each_engine
@pytest.mark.parametrize(
    ("statements", "emails"),
    [
        (["DROP TABLE people"], ["cy@example.com", OTHERS]),
        (["ALTER TABLE people DROP COLUMN email"], ["cy@example.com", None, OTHERS]),
        (["ALTER TABLE people RENAME TO folk", "DELETE FROM folk"], ["cy@example.com", OTHERS]),
    ],
)
def test_it_goes_from_what_a_schema_change_lost(world, db, statements, emails):
    world.admin.set_grants("agent", [{"resource": "*", "permissions": [*ALL, "schema"]}])
    world.do("UPDATE people SET n = 1 WHERE id = 41", run="earlier")
    for statement in statements:
        world.do(statement)
    assert holders(world, EMAIL)
    forget(world)
    assert holders(world, EMAIL) == set()
    for _ in ("undone", "undone after a redo"):
        report = world.roll_back(on_conflict="skip_items")
        assert (report.status, report.conflict_count) == ("partial", 1)
        assert db.column("SELECT email FROM people ORDER BY id") == emails
        assert world.reviewer.redo("run").status == "redone"
    assert_verifies(world)


def test_a_count_that_a_trigger_keeps_is_right_without_it(world, db):
    db.write(
        """CREATE TABLE sizes (id INTEGER PRIMARY KEY, n INT); INSERT INTO sizes VALUES (1, 3);
        CREATE TRIGGER less AFTER DELETE ON people BEGIN UPDATE sizes SET n = n - 1; END;
        CREATE TRIGGER more AFTER INSERT ON people BEGIN UPDATE sizes SET n = n + 1; END"""
    )
    world.do("DELETE FROM people")
    forget(world)
    for _ in range(2):
        assert world.roll_back(on_conflict="skip_items").status == "partial"
        assert (db.ids("people"), db.column("SELECT n FROM sizes")) == ([41, 43], [2])


@pytest.mark.parametrize("is_reused", [False, True])
def test_its_children_never_come_back_under_another_row(world, shop, is_reused):
    world.do("DELETE FROM customers")
    forget(world, "1", "customers")
    if is_reused:
        shop.write("INSERT INTO customers (name) VALUES ('new')")
    for _ in range(2):
        report = world.roll_back(on_conflict="skip_items")
        assert {it.key for it in report.conflicts} == {None, "10", "11"}
        assert Database(shop.url).ids("orders") == [12]
    assert world.settle({"10": "now", "11": "now"}).left_count == 1


def test_nor_do_children_that_an_earlier_action_deleted(world, shop):
    world.do("DELETE FROM orders", run="children")
    world.do("DELETE FROM customers WHERE id = 1", run="parent")
    forget(world, "1", "customers")
    shop.write("INSERT INTO customers (id, name) VALUES (1, 'new')")
    for _ in range(2):
        report = world.roll_back("children", on_conflict="skip_items")
        assert ({it.key for it in report.conflicts}, report.left_count) == ({"10", "11"}, 2)
        assert Database(shop.url).ids("orders") == [12]
    assert_verifies(world)


def test_children_come_back_to_a_row_that_is_still_there(world, shop):
    world.do("DELETE FROM orders", run="children")
    world.do("DELETE FROM customers WHERE id = 1", run="parent")
    world.roll_back("parent")
    forget(world, "1", "customers")
    assert world.roll_back("children").restored_count == 3


def test_a_waiting_action_that_had_it_is_cancelled_and_no_other(world, db):
    pending = world.propose("UPDATE people SET n = 1")
    approved = world.approve(world.propose("UPDATE people SET n = 2", execute="manual"))
    other = world.propose("UPDATE people SET n = 3 WHERE id = 41")
    assert {*forget(world, dry_run=True).cancelled} == {pending.id, approved.id}
    assert (world.admin.action(approved.id).status, bool(holders(world, EMAIL))) == (
        "approved",
        True,
    )
    forget(world)
    with pytest.raises(errors.InvalidState, match="cancelled"):
        world.approve(pending)
    with pytest.raises(errors.InvalidState, match="cancelled"):
        world.agent.execute(approved.id)
    assert world.approve(other).status == "executed"
    assert db.column("SELECT n FROM people ORDER BY id") == [3, 0, 0]


def test_what_is_proposed_during_the_search_goes_too(world, db, monkeypatch):
    def search_and_be_overtaken(*arguments, search=JournalRedaction.__init__):
        search(*arguments)
        monkeypatch.undo()
        world.propose("DELETE FROM people WHERE id = 42", run="late")

    world.do("UPDATE people SET n = 1")
    monkeypatch.setattr(JournalRedaction, "__init__", search_and_be_overtaken)
    assert forget(world).run_ids == ["late", "run"]
    assert holders(world, EMAIL) == set()


def test_what_may_still_name_it_is_listed_and_can_then_be_removed(world, db):
    world.do("UPDATE people SET n = 1 WHERE id > 41", run="wide")
    world.do("UPDATE people SET n = 2 WHERE id = 41", run="said", reason="A twin of 42")
    world.do("UPDATE people SET n = 420 WHERE id = 43", run="unrelated", reason="Tidy")
    world.do("INSERT INTO notes SELECT 1, 'Call ' || email FROM people WHERE id = 42", run="copy")
    world.reviewer.complain("agent", f"It wrote to {EMAIL.upper()}")
    answer = forget(world)
    assert {(it.run_id, it.kind) for it in answer.mentions} == {
        ("wide", "statement"),
        ("said", "reason"),
        ("copy", "statement"),
        ("copy", "item"),
        (None, "message"),
    }
    assert [it.text for it in answer.mentions if it.kind == "item"] == ["notes 1"]
    forget(world, "1", "notes")
    assert holders(world, EMAIL) == set()


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_an_error_that_quotes_it_goes_and_its_replacement_is_purged_in_turn(world, db):
    world.do("UPDATE people SET n = 1")
    with pytest.raises(errors.InvalidOperation, match=EMAIL):
        world.propose("UPDATE people SET n = email::int WHERE id = 42")
    assert "refused_call" in {it.kind for it in forget(world).mentions}
    assert holders(world, EMAIL) == set()
    assert_verifies(world)
    world.admin.purge("run")
    assert holders(world, OTHERS, "email::int") == set()
    assert_verifies(world)


def test_the_record_has_the_erasure_and_not_the_key(world, db):
    db.write(
        "CREATE TABLE tags (name TEXT PRIMARY KEY); INSERT INTO tags VALUES ('ann-lee'), ('b')"
    )
    world.do("DELETE FROM tags")
    with pytest.raises(errors.Forbidden):
        world.reviewer.forget_item("db", "tags", "ann-lee")
    with pytest.raises(errors.NotFound, match="Did you mean 'tags'"):
        forget(world, "ann-lee", "tag")
    with pytest.raises(errors.NotFound, match="never been"):
        world.admin.forget_item("nowhere", "tags", "ann-lee")
    answer = forget(world, " 'ann-lee' ", "main.TAGS")
    assert forget(world, "ann-lee", "tags").erasure_id is None
    [event] = world.admin.events(type="item_erasure.recorded")
    assert (event.actor, event.data["erasure_id"]) == ("admin", answer.erasure_id)
    assert "Erased an item of tags" in [*world.admin.timeline("run")][-1].summary
    assert holders(world, "ann-lee") == set()


def test_a_replacement_is_sealed_like_any_other_entry(world, db):
    action = world.do("DELETE FROM people")
    forget(world)
    export = assert_verifies(world)
    lines = [json.loads(it) for it in export.read_text().splitlines()]
    [erasure] = (it for it in lines if it.get("type") == "item_erasure.recorded")
    verdict = next(it["event"]["verdict"] for it in lines if it.get("type") == "action.validated")
    stand_in = next(it for it in lines if "entry" in it)
    forged = [
        new
        for it in lines
        for new in (
            [{"replaced": verdict, "by": [stand_in["entry"]]}, stand_in]
            if it.get("entry") == verdict or it.get("replaced") == verdict
            else [it]
        )
    ]
    export.write_text("\n".join(map(json.dumps, forged)))
    assert any("with no erasure" in it.detail for it in verify_export(export, Verify()).findings)
    for ref in erasure["event"]["replaced"].values():
        RawStore(world).run("UPDATE journal SET body = ? WHERE ref = ?", b"{}", ref)
    assert {it.kind for it in world.admin.verify().findings} == {"contents_altered"}
    assert world.roll_back(on_conflict="skip_items", only=action.id).restored_count == 0
    assert forget(world, "41").unreadable_count


def test_an_archive_that_cannot_be_read_is_not_taken_for_an_erasure(world, db):
    world.do("DELETE FROM people")
    age(world, days=31)
    away = (world.home / "archive").rename(world.home.parent / "away")
    done = cli(
        "audit", "forget-item", "db", "people", "42", "--yes", env=world.environment("admin")
    )
    assert (done.returncode, "could not be searched" in done.stdout) == (1, True)
    away.rename(world.home / "archive")
    forget(world)
    assert holders(world, EMAIL) == set()


def test_the_command_shows_the_reach_and_asks_first(world, db):
    world.do("DELETE FROM people WHERE id = 42")
    command, env = ("audit", "forget-item", "db", "people", "42"), world.environment("admin")
    declined = cli(*command, env=env, typed="no\n")
    assert "would be erased from 1 action" in declined.stderr
    assert holders(world, EMAIL)
    done = cli(*command, env=env, typed="yes\n")
    assert (done.returncode, holders(world, EMAIL)) == (0, set())
    assert "DELETE FROM people WHERE id = 42" in done.stdout
