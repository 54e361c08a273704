"""Tables, columns and rows are known by identity, and not by their names or values alone."""

import pytest

EVENTS = """
CREATE TABLE gone (n int);
CREATE TABLE ev (id int PRIMARY KEY, state text, note text);
CREATE INDEX ev_by_state ON ev (state);
CREATE TABLE days (id int PRIMARY KEY);
INSERT INTO ev VALUES (1, 'open', 'one'), (2, 'open', 'two');
"""
ACTIONS = ["DELETE FROM ev WHERE id = 1", "UPDATE ev SET state = 'closed' WHERE id = 1"]
NEW_TABLE = "CREATE TABLE ev (id int PRIMARY KEY, state text, note text)"
REPLACEMENTS = {
    "a table set aside": f"ALTER TABLE ev RENAME TO o; {NEW_TABLE}; INSERT INTO ev SELECT * FROM o",
    "a table dropped": f"DROP TABLE ev; {NEW_TABLE}; INSERT INTO ev VALUES (2, 'closed', 'one')",
    "a column set aside": (
        "ALTER TABLE ev RENAME state TO o; ALTER TABLE ev ADD state text; UPDATE ev SET state = o"
    ),
}


@pytest.mark.parametrize("theirs", REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_undo_does_not_write_into_a_replacement(world, live, refused, theirs):
    db = live(EVENTS)
    for n, statement in enumerate(ACTIONS):
        world.do(statement.replace("id = 1", f"id = {n + 1}"), run=str(n))
    db.write(theirs)
    words = "dropped or renamed" if "RENAME state" in theirs else "Another has its name"
    assert [words in refused(run).reason for run in "01"] == [True, True]
    if db.engine == "postgresql" or "DROP" not in theirs:  # SQLite's dump can hide that one.
        db.restore(db.backup())
        assert [words in refused(run).reason for run in "01"] == [True, True]


def test_a_dump_and_restore_still_rolls_back(world, live, undone):
    db = live(EVENTS + "ALTER TABLE ev ADD a int; ALTER TABLE ev ADD b int; ALTER TABLE ev DROP a")
    db.write("DROP TABLE gone")
    before = db.dump()
    world.do(ACTIONS[1])
    db.restore(db.backup())
    world.do(ACTIONS[0])
    db.write("VACUUM")
    db.restore(db.backup())
    undone()
    assert db.dump() == before


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_rename_is_followed(world, live, undone):
    db = live(EVENTS)
    for statement in reversed(ACTIONS):
        world.do(statement)
    db.write("ALTER TABLE ev RENAME TO events; ALTER TABLE events RENAME state TO status")
    undone()
    assert db.rows("SELECT id, status FROM events ORDER BY 1") == [(1, "open"), (2, "open")]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("theirs", "status", "phone"),
    [
        (
            "DELETE FROM p WHERE id = 2; INSERT INTO p (name, mail) VALUES ('n', 'n@x')",
            "conflict",
            None,
        ),
        ("UPDATE p SET mail = 'moved@x' WHERE id = 2", "rolled_back", "222"),
    ],
)
def test_a_new_row_with_a_reused_rowid_is_another_row(world, live, theirs, status, phone):
    db = live("""
        CREATE TABLE p (id INTEGER PRIMARY KEY, name, mail, phone);
        INSERT INTO p VALUES (1, 'a', 'a@x', '111'), (2, 'b', 'b@x', '222')
    """)
    world.do("UPDATE p SET phone = NULL WHERE id = 2")
    db.write(theirs)
    assert (world.roll_back().status, db.one("SELECT phone FROM p WHERE id = 2")) == (status, phone)


def test_a_row_that_was_created_at_another_time_is_another_row(world, live, refused):
    db = live("""
        CREATE TABLE p (code text PRIMARY KEY, phone text, created_at timestamp);
        INSERT INTO p VALUES ('b', '222', '2020-01-01 10:00:00')
    """)
    world.do("UPDATE p SET phone = NULL")
    db.write("DELETE FROM p; INSERT INTO p VALUES ('b', NULL, '2024-01-01 10:00:00')")
    assert "probably another row" in refused().reason


def test_a_later_run_that_set_the_same_value_is_named(world, live, refused, undone):
    db = live(EVENTS)
    for run, state in zip("abc", ("closed", "review", "closed"), strict=True):
        world.do(f"UPDATE ev SET state = '{state}' WHERE id = 1", run=run)
    world.do("UPDATE ev SET note = 'innocent' WHERE id = 1", run="d")
    conflict = refused("a")
    assert (conflict.other_run_id, conflict.column, "'c'" in conflict.reason) == (
        "c",
        "state",
        True,
    )
    for run in "cba":
        undone(run)
    assert db.rows("SELECT state, note FROM ev WHERE id = 1") == [("open", "innocent")]


def test_a_later_run_that_made_the_row_anew_is_named(world, live, refused):
    live(EVENTS)
    world.do(ACTIONS[1])
    world.do(ACTIONS[0], run="later")
    world.do("INSERT INTO ev VALUES (1, 'closed', 'one')", run="later")
    assert refused().other_run_id == "later"


def test_a_skipped_action_of_the_same_run_is_later_work_too(world, live):
    db = live(EVENTS)
    world.do(ACTIONS[1])
    db.write("UPDATE ev SET state = 'review' WHERE id = 1")
    world.do("UPDATE ev SET state = 'closed'")
    db.write("UPDATE ev SET state = 'theirs' WHERE id = 2")
    report = world.roll_back(on_conflict="skip")
    assert [it.outcome for it in report.actions] == ["conflict", "conflict"]
    assert db.one("SELECT state FROM ev WHERE id = 1") == "closed"


@pytest.mark.parametrize(
    ("clock", "theirs", "status"),
    [
        ("paid_at", "state = 'paid'", "conflict"),
        ("paid_at", "state = 'paid', receipt = 'r1'", "conflict"),
        ("updated_at", "state = 'paid'", "conflict"),
        ("updated_at", "receipt = 'r1'", "rolled_back"),
    ],
)
def test_a_later_time_shows_that_someone_did_the_same(world, live, clock, theirs, status):
    db = live(f"""
        CREATE TABLE bills (id int PRIMARY KEY, state text, receipt text, {clock} timestamp);
        INSERT INTO bills VALUES (1, 'open', NULL, NULL)
    """)
    world.do(f"UPDATE bills SET state = 'paid', {clock} = {db.now()}")
    db.write(f"UPDATE bills SET {theirs}, {clock} = '2999-01-01 00:00:00'")
    assert world.roll_back().status == status
    assert db.one("SELECT state FROM bills") == ("paid" if status == "conflict" else "open")
