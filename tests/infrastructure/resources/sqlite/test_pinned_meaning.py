"""An approval pins a clock by its distance from now, and a trigger's number by its difference."""

import os
import time
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest
from freezegun import freeze_time

from safety_ledger.application.ports.resource import Approval
from safety_ledger.domain.errors import StalePreview
from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.sql.approval import clock_pins, volatility
from safety_ledger.infrastructure.resources.sqlite.kind import SqliteKind
from support.busy_writer import writing
from support.resource_contract import SALT, config_for
from support.sqlite_oracle import SqliteFile

LEASES = """
CREATE TABLE cfg (days); INSERT INTO cfg VALUES (7);
CREATE TABLE t (id INTEGER PRIMARY KEY, due, expires);
WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 60) INSERT INTO t (id) SELECT i FROM n;
UPDATE t SET due = date('2030-01-01', id || ' days') WHERE id < 4;
UPDATE t SET expires = '2030-01-03 14:00:00' WHERE id = 5;
"""
DAYS = "(SELECT days FROM cfg) || ' days'"
BLOG = """
CREATE TABLE posts (
    id INTEGER PRIMARY KEY, title, n INT, score NUMERIC, version INT DEFAULT 0, at, day
);
CREATE TABLE comments (id INTEGER PRIMARY KEY, post INT, score);
INSERT INTO posts (id, n, score) VALUES (1, 0, 0), (2, 1, 0);
INSERT INTO comments VALUES (1, 1, 0.1);
CREATE TRIGGER came AFTER INSERT ON comments BEGIN
    UPDATE posts SET n = n + 1, score = score + new.score, at = datetime(), day = date()
    WHERE id = new.post;
END;
CREATE TRIGGER went AFTER DELETE ON comments BEGIN
    UPDATE posts SET n = n - 1, score = score - old.score, at = datetime(), day = date()
    WHERE id = old.post;
END;
CREATE TRIGGER edited AFTER UPDATE OF title ON posts BEGIN
    UPDATE posts SET version = version + 1, at = datetime(), day = date() WHERE id = new.id;
END;
"""
COMMENT = "INSERT INTO comments (post, score) VALUES (1, 1000.7)"


@contextmanager
def evening():
    """Late in the evening in UTC, and already the next day in the database's zone."""
    try:
        with patch.dict(os.environ, TZ="IST-5:30"):
            time.tzset()
            with freeze_time("2030-01-01 21:10:20.7") as clock:
                yield clock
    finally:
        time.tzset()


@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE t SET expires = datetime('now', {DAYS})",
        f"UPDATE t SET expires = datetime('now', 'localtime', {DAYS}, id || ' seconds')",
        f"UPDATE t SET expires = unixepoch('now', {DAYS})",
        f"UPDATE t SET expires = julianday('now', {DAYS}, id || ' seconds')",
        f"UPDATE t SET expires = date('now', {DAYS}, id || ' days')",
        f"UPDATE t SET expires = date('now', 'localtime', {DAYS})",
        f"UPDATE t SET expires = strftime('%Y-%m-%d %H:00', 'now', {DAYS})",
        f"UPDATE t SET expires = coalesce(due, datetime('now', {DAYS}))",
        f"UPDATE t SET expires = coalesce(due, date('now', {DAYS}, '-6 days'))",
        f"UPDATE t SET expires = iif(id = 1, NULL, date('now', {DAYS}))",
        f"INSERT INTO t (expires) SELECT coalesce(due, datetime('now', {DAYS})) FROM t",
    ],
)
def test_a_clock_is_pinned_by_its_distance_from_now(world, guard, statement):
    with evening() as clock:
        db = guard(LEASES)
        changed, unchanged = world.propose(statement, run="a"), world.propose(statement, run="b")
        assert unchanged.preview.unpinned == []
        clock.tick(timedelta(hours=5, minutes=7, seconds=44.6))
        db.write("UPDATE cfg SET days = 9")
        with pytest.raises(StalePreview):
            world.approve(changed)
        db.write("UPDATE cfg SET days = 7")
        assert world.approve(unchanged).status == "executed"


def test_a_constant_beside_a_clock_is_pinned_even_beyond_the_sample(world, guard, monkeypatch):
    with evening() as clock:
        monkeypatch.setattr(volatility, "SAMPLE_ROWS", 5)
        db = guard(f"{LEASES} UPDATE t SET due = '2040-01-01 10:00:00' WHERE id = 60")
        statement = "UPDATE t SET expires = coalesce(due, datetime())"
        changed, unchanged = world.propose(statement, run="a"), world.propose(statement, run="b")
        clock.tick(timedelta(hours=1))
        db.write("UPDATE t SET due = '2040-01-01 10:00:01' WHERE id = 60")
        with pytest.raises(StalePreview):
            world.approve(changed)
        db.write("UPDATE t SET due = '2040-01-01 10:00:00' WHERE id = 60")
        assert world.approve(unchanged).status == "executed"


def test_too_many_constants_beside_a_clock_are_shown_as_unpinned(world, guard, monkeypatch):
    with evening() as clock:
        monkeypatch.setattr(clock_pins, "MOST_LISTED", 2)
        guard(LEASES)
        action = world.propose("UPDATE t SET expires = coalesce(due, datetime())")
        clock.tick(timedelta(hours=5))
        assert (action.preview.unpinned, world.approve(action).status) == (
            ["t.expires"],
            "executed",
        )


def test_a_stamp_that_showed_no_change_may_show_one_later(world, guard):
    with evening() as clock:
        db = guard(f"{BLOG} UPDATE posts SET at = '2030-01-01 21:10:20', day = '2030-01-01'")
        action = world.propose("UPDATE posts SET title = 'new' WHERE id = 1")
        clock.tick(timedelta(hours=5))
        assert world.approve(action).status == "executed"
        assert db.one("SELECT day FROM posts WHERE id = 1") == "2030-01-02"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("DELETE FROM comments WHERE id = 1", COMMENT),
        ("INSERT INTO comments (post, score) VALUES (1, 5)", COMMENT),
        ("UPDATE posts SET title = 'new'", "UPDATE posts SET version = 8"),
    ],
)
def test_others_may_move_a_number_that_a_trigger_writes(world, guard, ours, theirs):
    db = guard(BLOG)
    action = world.propose(ours)
    db.write(theirs)
    assert (action.preview.unpinned, world.approve(action).status) == ([], "executed")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("UPDATE posts SET title = 'new', n = n + 1", "UPDATE posts SET n = n + 5"),
        ("UPDATE posts SET title = 'new', version = version + 1", "UPDATE posts SET version = 8"),
        (
            "DELETE FROM comments",
            "CREATE TRIGGER more AFTER DELETE ON comments BEGIN "
            "UPDATE posts SET score = score - 0.01 WHERE id = 1; END",
        ),
        (
            "DELETE FROM comments",
            "UPDATE posts SET id = 3 WHERE id = 1; DROP TRIGGER went; "
            "CREATE TRIGGER went AFTER DELETE ON comments BEGIN UPDATE posts SET n = n - 1, "
            "score = score - old.score, at = datetime(), day = date() WHERE id = 3; END",
        ),
    ],
    ids=["assigned", "assigned and counted", "another difference", "another parent"],
)
def test_any_other_change_to_a_number_is_stale(world, guard, ours, theirs):
    db = guard(BLOG)
    action = world.propose(ours)
    db.write(theirs)
    with pytest.raises(StalePreview):
        world.approve(action)


def test_a_comment_is_deleted_on_one_approval_while_others_arrive(world, guard):
    db = guard(f"{BLOG} UPDATE posts SET n = 1")
    with writing(lambda: db.write_meanwhile(COMMENT)) as wait_for_a_write:
        action = world.propose("DELETE FROM comments WHERE id = 1")
        wait_for_a_write()
        assert world.approve(action).status == "executed"
    assert db.one("SELECT n FROM posts WHERE id = 1") == db.one("SELECT count(*) FROM comments")


@pytest.mark.parametrize(
    ("statement", "mask", "digest"),
    [
        (
            "DELETE FROM comments",
            {"clocks": {"posts": ["at", "day"]}, "generated": {}, "unpinned": {}, "counted": {}},
            "7920fac1c5f01b3ed8768a5aaaf29d96f9b2c1d81ed427ca6965f2f2ed2d3ec9",
        ),
        (
            "INSERT INTO posts (at) VALUES (datetime('now', '7 days'))",
            {
                "clocks": {"posts": ["at"]},
                "generated": {},
                "unpinned": {},
                "counted": {"posts": {"id": "posts"}},
            },
            "bdc12801b5dcdb0628be7a67994b801302493986922771d93129611ab9c35a19",
        ),
    ],
)
def test_what_release_0_1_0_previewed_runs_on_its_digest(tmp_path, statement, mask, digest):
    """The masks and digests are those that it gave, five minutes earlier."""
    db = SqliteFile(tmp_path / "blog.db", BLOG)
    resource, before = SqliteKind().open(config_for(db.url, tmp_path / "home")), db.dump()
    approval = Approval(digest, SALT, {"mask": mask, "dangling": {}})
    with freeze_time("2030-01-01 21:15:20"):
        resource.apply(Operation("sql", {"statement": statement}), approval, "1", lambda _: "kept")
    assert db.dump() != before
