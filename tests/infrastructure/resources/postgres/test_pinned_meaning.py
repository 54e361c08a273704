"""An approval pins a clock by its distance from now, and a trigger's number by its difference."""

import time

import pytest

from safety_ledger.domain.errors import StalePreview
from safety_ledger.infrastructure.resources.postgres.capture import masking
from support.busy_writer import writing

SCRIPT = """
CREATE TABLE cfg (days int); INSERT INTO cfg VALUES (7);
CREATE TABLE t (
    id serial PRIMARY KEY, due date, at timestamptz, naive timestamp, day date, epoch bigint
);
INSERT INTO t (due) SELECT CASE WHEN n < 4 THEN current_date + 7 + n END
    FROM generate_series(1, 60) n;

CREATE TABLE posts (
    id int PRIMARY KEY, title text, n int, bytes bigint DEFAULT 1500000000, paid numeric DEFAULT 0,
    cash money DEFAULT 0, score float DEFAULT 0, rough real DEFAULT 100, version int DEFAULT 0,
    at timestamp(0), day date, created timestamp(0)
);
CREATE TABLE comments (id serial PRIMARY KEY, post int, amount numeric);
CREATE TABLE rates (rate numeric, shift int); INSERT INTO rates VALUES (1, 0);
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE step int = CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
        amount numeric = step * coalesce(NEW.amount, OLD.amount);
BEGIN
    UPDATE posts SET n = n + step, bytes = bytes + step, paid = paid + amount * rate,
        cash = cash + amount::money, score = score + amount, rough = rough + amount
    FROM rates WHERE id = coalesce(NEW.post, OLD.post) + shift;
    RETURN NULL;
END $$;
CREATE TRIGGER tally AFTER INSERT OR DELETE ON comments FOR EACH ROW EXECUTE FUNCTION tally();
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    NEW.at = now(); NEW.day = current_date; NEW.version = NEW.version + 1; RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE FUNCTION bump() RETURNS void LANGUAGE sql AS 'UPDATE posts SET n = n + 1';
INSERT INTO posts (id, n) VALUES (1, 0), (2, 0);
INSERT INTO comments (post, amount) VALUES (1, 0.1);
"""
DAYS = "(SELECT days FROM cfg)"
LATER = f"now() + {DAYS} * interval '1 day'"
COMMENT = "INSERT INTO comments (post, amount) VALUES (1, 0.7)"
CLOCKS = [
    f"UPDATE t SET at = {LATER}",
    f"UPDATE t SET at = clock_timestamp() + {DAYS} * interval '1 day'",
    f"UPDATE t SET naive = {LATER} + id * interval '1 second'",
    f"UPDATE t SET epoch = extract(epoch FROM {LATER}) + id",
    f"UPDATE t SET at = coalesce(due::timestamp AT TIME ZONE 'UTC', {LATER})",
    f"UPDATE t SET day = current_date + {DAYS} + id",
    f"UPDATE t SET day = coalesce(due, current_date + {DAYS})",
    f"UPDATE t SET at = date_trunc('hour', {LATER})",
    f"UPDATE t SET naive = date_trunc('day', {LATER}) + interval '9 hours'",
    f"UPDATE t SET day = date '2040-01-01' + {DAYS}, at = now()",
    f"INSERT INTO t (day) SELECT current_date + {DAYS} + n FROM generate_series(1, 5) n",
    f"INSERT INTO t (day, at) SELECT date '2040-01-01' + {DAYS} + id, now() FROM t",
]


class Unsaved(Exception):
    pass


def is_fresh(db, statement, preview):
    """It stops short of the commit, so that one database serves many approvals."""

    def stop():
        raise Unsaved

    with pytest.raises((Unsaved, StalePreview)) as stopped:
        db.apply(statement, preview, keeping=stop)
    return stopped.type is Unsaved


def move_to(db, zone):
    """The server's clock cannot be set, but the date is another in a zone 24 hours ahead."""
    db.write(f"ALTER ROLE {db.name} SET TimeZone = '{zone}'")
    db.resource.close()
    db.guard(db.config.home)


def test_a_clock_is_pinned_by_its_distance_from_now_even_on_the_next_day(guarded):
    db = guarded(SCRIPT)
    move_to(db, "Etc/GMT+11")
    db.write("UPDATE posts SET title = 'old'")
    stamping = "UPDATE posts SET title = 'new'"
    previews = {statement: db.preview(statement) for statement in [*CLOCKS, stamping]}
    assert [it for it in previews if previews[it].unpinned] == []
    db.write("UPDATE cfg SET days = 8")
    assert [it for it in CLOCKS if is_fresh(db, it, previews[it])] == []
    move_to(db, "Etc/GMT-13")
    db.write("UPDATE cfg SET days = 36500")
    assert [it for it in CLOCKS if is_fresh(db, it, previews[it])] == []
    db.write("UPDATE cfg SET days = 7")
    assert [it for it in previews if not is_fresh(db, it, previews[it])] == []


def test_a_stamp_that_showed_no_change_may_show_one_later(shared):
    statement, previews = "UPDATE posts SET title = 'new' WHERE id = 2", []
    for fraction in (0.55, 0.05):  # timestamp(0) rounds the first up, and the second down.
        time.sleep((fraction - time.time()) % 1)
        shared.write("UPDATE posts SET created = now() WHERE id = 2")
        previews.append(shared.preview(statement))
    time.sleep(1.1)
    assert [is_fresh(shared, statement, it) for it in previews] == [True, True]


def test_a_unix_time_is_a_clock_though_another_row_is_emptied(guarded):
    db = guarded(SCRIPT + "UPDATE t SET epoch = 1600000000")
    statement = "UPDATE t SET epoch = CASE id WHEN 1 THEN extract(epoch FROM now()) END"
    preview = db.preview(statement)
    time.sleep(1.1)
    assert is_fresh(db, statement, preview)


@pytest.mark.parametrize(
    ("ours", "theirs", "fresh"),
    [
        ("DELETE FROM comments WHERE id = 1", COMMENT, True),
        ("UPDATE posts SET title = 'new' WHERE version > 0", COMMENT, True),
        ("UPDATE posts SET n = n + 1", COMMENT, False),
        ("UPDATE posts SET version = version + 1", COMMENT, False),
        ("SELECT bump()", COMMENT, False),
        ("DELETE FROM comments WHERE id = 1", "UPDATE rates SET rate = 1 + 1e-30", False),
        ("DELETE FROM comments WHERE id = 1", "UPDATE rates SET shift = 1", False),
    ],
)
def test_only_a_number_that_a_trigger_writes_is_pinned_by_its_difference(
    shared, ours, theirs, fresh
):
    shared.write("UPDATE rates SET rate = 1, shift = 0")
    preview = shared.preview(ours)
    shared.write(theirs)
    assert (preview.unpinned, is_fresh(shared, ours, preview)) == ([], fresh)


def test_a_counter_that_moves_between_the_two_dry_runs_is_still_pinned(shared, monkeypatch):
    shared.write("UPDATE rates SET rate = 1, shift = 0")
    monkeypatch.setattr(masking, "needs_a_tick", lambda *_: shared.write(COMMENT))
    statement = "DELETE FROM comments WHERE id = 1"
    preview = shared.preview(statement)
    assert (preview.unpinned, preview.pins["mask"]["clocks"]) == ([], {"posts": ["at", "day"]})
    assert is_fresh(shared, statement, preview)


def test_a_comment_is_deleted_on_one_approval_while_others_arrive(world, database):
    db = database(SCRIPT)
    world.admin.add_resource("db", db.url)
    with db.connect() as other, writing(lambda: other.execute(COMMENT)) as wait_for_a_write:
        action = world.propose("DELETE FROM comments WHERE id = 1")
        wait_for_a_write()
        assert (action.preview.unpinned, world.approve(action).status) == ([], "executed")
    assert db.one("SELECT n FROM posts WHERE id = 1") == db.one("SELECT count(*) FROM comments")
