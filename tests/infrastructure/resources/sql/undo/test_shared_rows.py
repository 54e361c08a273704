"""What triggers wrote for an action, when later work would have left it looking the same."""

import pytest

from support.live_database import Trigger, kept_by

TABLES = """
CREATE TABLE items (id int PRIMARY KEY, kind int, n int);
CREATE TABLE kinds (kind int PRIMARY KEY {}, value int);
"""
ADD = "INSERT INTO kinds VALUES (NEW.kind, 0)"
OURS, THEIRS = "INSERT INTO items VALUES (1, 1, 9)", "INSERT INTO items VALUES (2, 1, 9)"
SPELLINGS = [
    f"{ADD} ON CONFLICT DO NOTHING",
    f"{ADD} ON CONFLICT (kind) DO UPDATE SET value = NEW.n - 9",
    "INSERT INTO kinds SELECT NEW.kind, 0 WHERE NEW.kind NOT IN (SELECT kind FROM kinds)",
]
OWN_SPELLINGS = {
    "sqlite": [(ADD.replace("INTO", "OR REPLACE INTO"), ""), (ADD, "ON CONFLICT IGNORE")],
    "postgresql": [
        (f"PERFORM FROM kinds WHERE kind = NEW.kind; IF NOT FOUND THEN {ADD}; END IF", ""),
        (f"BEGIN {ADD}; EXCEPTION WHEN unique_violation THEN NULL; END", ""),
    ],
}


def doubt(world):
    report = world.roll_back()
    [action] = report.actions
    assert (report.status, action.verified) == ("rolled_back", False)
    return action.verification


@pytest.mark.parametrize("number", range(5))
def test_removing_a_row_that_later_work_may_share_is_not_verified(world, db, live, number):
    body, clause = [*((it, "") for it in SPELLINGS), *OWN_SPELLINGS[db.engine]][number]
    live(TABLES.format(clause), Trigger("AFTER INSERT", "items", body))
    world.do(OURS)
    db.write(THEIRS)
    assert "later work may have needed" in doubt(world)


@pytest.mark.parametrize("payload", ["0", "NEW.n"])
def test_removing_a_queued_entry_that_a_later_edit_shares_is_not_verified(world, live, payload):
    queue = (
        f"INSERT INTO kinds VALUES (NEW.id, {payload}) "
        "ON CONFLICT (kind) DO UPDATE SET value = excluded.value"
    )
    db = live(
        f"{TABLES.format('')} INSERT INTO items VALUES (1, 1, 0)",
        Trigger("AFTER UPDATE", "items", queue),
    )
    world.do("UPDATE items SET n = 1")
    db.write("UPDATE items SET kind = 5")
    assert "later work may have needed" in doubt(world)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("int", "1"),
        ("text", "CURRENT_DATE"),
        ("timestamp", "coalesce(mark, {now})"),
        ("int REFERENCES items", "coalesce(mark, NEW.id)"),
        ("int REFERENCES items ON DELETE SET NULL", "coalesce(mark, NEW.id)"),
    ],
    ids=["a flag", "the latest day", "the first time", "the first row", "one that is cleared"],
)
def test_clearing_what_later_work_may_have_set_is_not_verified(world, db, live, kind, value):
    mark = f"UPDATE kinds SET mark = {value.format(now=db.now())} WHERE kind = NEW.kind"
    script = f"ALTER TABLE kinds ADD mark {kind}; INSERT INTO kinds (kind) VALUES (1)"
    live(TABLES.format("") + script, Trigger("AFTER INSERT", "items", mark))
    world.do(OURS)
    db.write(THEIRS)
    assert "set 'mark' of kinds, and later work" in doubt(world)


def test_a_time_of_modification_that_the_reversal_does_not_touch_is_no_flag(
    world, db, live, undone
):
    touch = f"UPDATE kinds SET updated_at = {db.now()} WHERE kind = NEW.kind AND value = 0"
    script = "ALTER TABLE kinds ADD updated_at text; INSERT INTO kinds VALUES (1, 0, NULL)"
    live(TABLES.format("") + script, Trigger("AFTER INSERT", "items", touch))
    world.do(OURS)
    db.write("UPDATE kinds SET value = 1")
    undone()
    assert db.rows("SELECT * FROM kinds") == [(1, 1, None)]


COUNT = (
    "INSERT INTO kinds VALUES ({row}.kind, 0) ON CONFLICT DO NOTHING; "
    "UPDATE kinds SET value = value {sign} 1 WHERE kind = {row}.kind"
)


@pytest.mark.parametrize(
    ("script", "triggers"),
    [
        ("", kept_by("items", COUNT)),
        ("", kept_by("items", COUNT)[:1]),
        (
            "CREATE TABLE log (id {serial}, item int)",
            ["INSERT INTO log (item) VALUES (NEW.id) ON CONFLICT DO NOTHING"],
        ),
        (
            "CREATE TABLE profiles (item int PRIMARY KEY REFERENCES items ON DELETE CASCADE)",
            ["INSERT INTO profiles VALUES (NEW.id) ON CONFLICT DO NOTHING"],
        ),
        (
            "ALTER TABLE kinds ADD last int REFERENCES items; INSERT INTO items VALUES (7, 1, 0);"
            "INSERT INTO kinds (kind, last) VALUES (1, 7)",
            ["UPDATE kinds SET last = NEW.id WHERE kind = NEW.kind"],
        ),
        ("", [ADD, Trigger("AFTER UPDATE", "items", "UPDATE kinds SET value = NEW.n")]),
    ],
    ids=[
        "a count",
        "a count that only rises",
        "a log",
        "the new row's own",
        "the newest row",
        "a copy",
    ],
)
def test_what_later_work_could_not_have_left_as_it_is_stays_verified(
    world, db, live, undone, script, triggers
):
    on_insert = (Trigger("AFTER INSERT", "items", it) if type(it) is str else it for it in triggers)
    live(TABLES.format("") + script.format(serial=db.serial), *on_insert)
    first = db.dump()
    world.do(OURS)
    undone()
    world.reviewer.redo("run")
    undone()
    assert db.dump() == first
