"""A function that reaches outside the database blocks a write, unless the settings accept it."""

import pytest

from support.live_database import LivePostgres, Trigger

ACCEPTED = '[resources.db]\naccepted_functions = ["http_post"]'
CHANGE = "UPDATE t SET name = 'b' WHERE id = 1"


@pytest.fixture
def db(world, postgres):
    db = LivePostgres(postgres)
    db.write(
        "CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a'); "
        "CREATE SEQUENCE calls; CREATE FUNCTION http_post(url text) RETURNS bigint "
        "LANGUAGE sql AS $$ SELECT nextval('calls') $$"
    )
    db.add_triggers(
        Trigger("AFTER UPDATE", "t", "IF NEW.name = 'a' THEN PERFORM http_post('x'); END IF")
    )
    world.admin.add_resource("db", db.url)
    yield db
    db.close()
    db.drop()


def test_the_verdict_says_how_to_accept_it(world, db):
    action = world.propose(CHANGE)
    assert action.status == "blocked"
    assert "calls http_post()" in action.validation.reasoning
    assert "accepted_functions" in action.validation.reasoning


def test_once_accepted_the_preview_warns_and_undo_makes_no_call(world, db):
    world.restart(ACCEPTED)
    action = world.propose(CHANGE)
    [note] = action.preview.notes
    assert "http_post()" in note
    assert "A dry run may call it too, and undo does not take its calls back" in note
    world.approve(action)
    report = world.roll_back()
    assert (report.status, report.actions[0].verified) == ("rolled_back", True)
    assert (db.one("SELECT name FROM t"), db.one("SELECT is_called FROM calls")) == ("a", False)


def test_the_agent_itself_still_may_not_call_it(world, db):
    world.restart(ACCEPTED)
    assert world.propose("UPDATE t SET name = http_post('x') WHERE id = 1").status == "blocked"


def test_a_write_that_may_call_it_is_not_one_that_changes_nothing(world, db):
    world.restart(ACCEPTED)
    assert world.propose("UPDATE t SET name = 'a' WHERE id = 1").status == "pending"
