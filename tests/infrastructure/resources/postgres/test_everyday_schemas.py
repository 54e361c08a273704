"""Migrations, triggers and idioms as applications really have them."""

import time

import pytest

USERS = (
    "CREATE TABLE u (id serial PRIMARY KEY, name text, wanted bool); "
    "INSERT INTO u (name) VALUES ('a'), ('b');"
)


@pytest.mark.parametrize("then", ["DROP DEFAULT", "SET DEFAULT false"])
def test_a_restored_row_gets_what_its_neighbours_got_in_an_added_column(guarded, then):
    db = guarded(USERS)
    effect = db.do("DELETE FROM u WHERE id = 1")
    db.write(
        f"ALTER TABLE u ADD active bool NOT NULL DEFAULT true; ALTER TABLE u ALTER active {then}"
    )
    db.undo(effect)
    assert db.one("SELECT count(*) FROM u WHERE active") == 2


def test_a_key_that_is_looked_up_beside_a_new_one_is_shown_as_unpinned(guarded):
    db = guarded(f"{USERS} CREATE TABLE g (u int REFERENCES u)")
    new = (
        "WITH n AS (INSERT INTO u (name) VALUES ('c') RETURNING id) INSERT INTO g SELECT id FROM n"
    )
    assert db.preview(new).unpinned == []
    assert db.preview(f"{new} UNION ALL SELECT min(id) FROM u").unpinned == ["g.u"]


def test_a_time_inside_text_does_not_stay_stale(guarded):
    db = guarded(USERS)
    statement = "UPDATE u SET name = name || to_char(now(), ' YYYY-MM-DD HH24:MI:SS')"
    preview = db.preview(statement)
    time.sleep(1)
    assert db.counts(db.apply(statement, preview)) == {"u": (0, 2, 0)}


def test_an_audit_trigger_may_log_the_connection(guarded):
    db = guarded(
        f"{USERS} CREATE TABLE log (port int); CREATE FUNCTION note() RETURNS trigger LANGUAGE "
        "plpgsql AS "
        "$$ BEGIN INSERT INTO log VALUES (inet_client_port()); RETURN NULL; END $$;"
        "CREATE TRIGGER note AFTER DELETE ON u FOR EACH ROW EXECUTE FUNCTION note()"
    )
    preview = db.preview("DELETE FROM u")
    db.resource.close()
    db.resource = type(db.resource)(db.config)
    assert db.counts(db.apply("DELETE FROM u", preview)) == {"u": (0, 0, 2), "log": (2, 0, 0)}


def test_an_insert_is_undone_past_a_childs_statement_trigger(guarded):
    db = guarded(
        f"{USERS} CREATE TABLE c (u int REFERENCES u ON DELETE CASCADE); "
        "CREATE TABLE v AS SELECT 0 n;"
        "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE v SET n = "
        "n + 1; RETURN NULL; END $$;"
        "CREATE TRIGGER bump AFTER DELETE ON c FOR EACH STATEMENT EXECUTE FUNCTION bump()"
    )
    assert db.round_trip("INSERT INTO u (name) VALUES ('c')") == {"u": (1, 0, 0)}


def test_a_columns_name_does_not_collide_with_undos_own(guarded):
    assert guarded(USERS).round_trip("UPDATE u SET wanted = true") == {"u": (0, 2, 0)}
