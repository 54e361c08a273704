"""Scripts as people write them."""

import pytest

from safety_ledger import InvalidOperation, TooLarge
from support.world import counts

MERGE = "UPDATE orders SET user_id = 1 WHERE user_id = 2;\nDELETE FROM users WHERE id = 2;\n"
MERGED = {"orders": (0, 2, 0), "users": (0, 0, 1)}


def test_every_spelling_of_a_script_has_the_same_effect(shop, propose):
    for script in [
        MERGE,
        MERGE.rstrip(";\n"),
        f"BEGIN;\n{MERGE}COMMIT;",
        f"begin transaction;;\n{MERGE}end transaction\n-- done",
        f"START TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ WRITE;\n{MERGE}COMMIT WORK;",
        f"\ufeffBEGIN;\n{MERGE}COMMIT;\n".replace("\n", "\r\n"),
        f"-- Don't COMMIT; yet\nBEGIN; /* it's; fine */\n{MERGE}COMMIT; /* END; */",
        f"\\set ON_ERROR_STOP on\n\\echo it's starting\n.bail on\nBEGIN;\n{MERGE}COMMIT;",
        f"PRAGMA foreign_keys = ON;\nSET lock_timeout = '2s';\nBEGIN;\n{MERGE}COMMIT;",
        f"SAVEPOINT dry_run;\n{MERGE}RELEASE dry_run;",
        f"SELECT count(*) FROM orders;\n{MERGE}SELECT ';COMMIT;' AS text;",
    ]:
        assert counts(propose(script).preview) == MERGED, script


def test_what_a_savepoint_takes_back_is_not_in_the_effect(world, shop, propose, undone):
    before = shop.dump()
    action = propose(
        """
        UPDATE users SET name = 'kept' WHERE id = 1;
        SAVEPOINT "Outer one";
        DELETE FROM orders;
        SAVEPOINT s;
        UPDATE users SET name = 'lost' WHERE id = 1;
        RELEASE SAVEPOINT s;
        ROLLBACK TO SAVEPOINT "Outer one";
        DELETE FROM orders WHERE id = 4;
        SAVEPOINT s; INSERT INTO users (name) VALUES ('lost'); ROLLBACK TO s;
        """
    )
    assert counts(world.approve(action).result) == {"users": (0, 1, 0), "orders": (0, 0, 1)}
    assert shop.one("SELECT name FROM users WHERE id = 1") == "kept"
    undone()
    assert shop.dump() == before


def test_temporary_tables_are_no_part_of_the_effect_and_do_not_last(world, shop, propose, undone):
    before = shop.dump()
    script = """
        DROP TABLE IF EXISTS doomed;
        CREATE TEMP TABLE doomed AS SELECT id FROM users WHERE name = 'b';
        CREATE INDEX doomed_ids ON doomed (id);
        CREATE TEMPORARY TABLE heirs (id int PRIMARY KEY);
        INSERT INTO heirs VALUES (1);
        ANALYZE doomed;
        UPDATE orders SET user_id = (SELECT id FROM heirs) WHERE user_id IN (SELECT id FROM doomed);
        DELETE FROM users WHERE id IN (SELECT id FROM doomed WHERE id > 1);
        DROP TABLE heirs;
    """
    for run in ("first", "second"):
        assert counts(world.approve(propose(script, run=run)).result) == MERGED
        undone(run)
        assert shop.dump() == before


def test_a_script_that_cannot_be_one_transaction_is_refused_with_its_place(shop, propose):
    before = shop.dump()
    for script, words in [
        (f"BEGIN;\n{MERGE}COMMIT;\nDELETE FROM orders", r"Statement 4 \(line 4: COMMIT\).*middle"),
        (f"{MERGE}END; DELETE FROM orders", "COMMIT in the middle"),
        (f"{MERGE}COMMIT AND CHAIN", "plain BEGIN or COMMIT"),
        (f"{MERGE}BEGIN; DELETE FROM orders; COMMIT", "BEGIN in the middle"),
        (f"BEGIN;\n{MERGE}", "BEGIN and no COMMIT"),
        (f"BEGIN;\n{MERGE}ROLLBACK;", "ROLLBACK would throw the work away"),
        (f"{MERGE}ROLLBACK TO dry_run", "no savepoint 'dry_run'"),
        (f"SAVEPOINT a; RELEASE a;\n{MERGE}RELEASE a", "no savepoint 'a'"),
        (
            f"{MERGE}\n\nUPDATE orders SET nothing_here = 1",
            r"Statement 3 \(line 5: UPDATE.*nothing_h",
        ),
        (f"{MERGE}UPDATE users SET name = 'a'", r"Statement 3 \(line 3.*(?i:unique)"),
        (f"PRAGMA foreign_keys = OFF;\n{MERGE}", "setting cannot be changed"),
        (f"SET search_path = other;\n{MERGE}", "setting cannot be changed"),
        (f"SET safety_ledger.capture = off;\n{MERGE}", "setting cannot be changed"),
        (f"{MERGE}\\i more.sql", r"Line 3 \(\\i more.sql\) is a command for psql"),
        (f"CREATE TEMP TABLE users (id int);\n{MERGE}", "would hide another"),
        ("-- nothing\nBEGIN; COMMIT;", "no statement that works on rows"),
        ("SELECT 1; SELECT 2", "Send a read to the query route"),
    ]:
        with pytest.raises(InvalidOperation, match=words):
            propose(script)
    assert shop.dump() == before


def test_a_schema_change_blocks_the_whole_transaction(shop, propose):
    for statement in [
        "DROP TABLE orders",
        "CREATE TEMP TABLE t (id int); DROP TABLE t, orders",
        "CREATE TABLE lasting (id int)",
        "CREATE TEMP TABLE t (id int); CREATE INDEX i ON orders (note)",
        "CREATE TEMP VIEW v AS SELECT 1",
        "CREATE TEMP TRIGGER t AFTER DELETE ON users BEGIN DELETE FROM orders; END",
        "TRUNCATE orders",
    ]:
        action = propose(f"{statement}; {MERGE}")
        assert (action.status, action.preview) == ("blocked", None), statement
        assert "cannot be undone" in action.validation.reasoning


def test_an_error_in_a_list_names_its_place(shop, propose):
    for statements, words in [
        (["DELETE FROM orders", "DELETE FROM nowhere"], r"Statement 2 \(statements\[1\]: DELETE"),
        (["DELETE FROM orders; COMMIT"], r"statements\[0\] is several statements"),
        (["DELETE FROM orders", " -- "], r"statements\[1\] is empty"),
        (["DELETE FROM orders", "COMMIT", "DELETE FROM users"], "COMMIT in the middle"),
    ]:
        with pytest.raises(InvalidOperation, match=words):
            propose(statements)


def test_it_takes_one_form(world, shop):
    for params in ({}, {"script": MERGE, "statements": [{"statement": MERGE}]}):
        with pytest.raises(InvalidOperation, match="exactly one of 'statements' and 'script'"):
            world.agent.propose("db", "transaction", params)


def test_several_statements_in_sql_point_to_transaction(world, shop):
    with pytest.raises(InvalidOperation, match="the operation 'transaction'"):
        world.propose(MERGE)


def test_the_limit_on_statements(world, shop, propose):
    assert world.ledger.limits.statements_per_action > 10_000
    world.restart("[limits]\nstatements_per_action = 2")
    assert propose(f"BEGIN; {MERGE} COMMIT").preview
    with pytest.raises(TooLarge, match="at most 2 statements"):
        propose(f"{MERGE} SELECT 1")


def test_a_deferred_key_is_checked_at_the_end(world, db, live, propose):
    live(
        "CREATE TABLE a (id int PRIMARY KEY); "
        "CREATE TABLE b (id int PRIMARY KEY, a_id int REFERENCES a DEFERRABLE)"
    )
    defer = "SET CONSTRAINTS ALL DEFERRED"
    defer = "PRAGMA defer_foreign_keys = ON" if db.engine == "sqlite" else defer
    with pytest.raises(InvalidOperation, match=r"After the last statement.*(?i:foreign key)"):
        propose([defer, "INSERT INTO b VALUES (1, 1)"])
    action = propose([defer, "INSERT INTO b VALUES (1, 1)", "INSERT INTO a VALUES (1)"])
    assert counts(world.approve(action).result) == {"a": (1, 0, 0), "b": (1, 0, 0)}


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
class TestOnPostgres:
    def test_dollar_quotes_and_blocks(self, world, shop, propose, undone):
        before = shop.dump()
        action = propose(
            """
            SET LOCAL app.who = 'me';
            UPDATE orders SET note = $note$it's; COMMIT; $$ $note$ || current_setting('app.who')
                WHERE id = 1;
            DO $$ DECLARE moved int; BEGIN
                UPDATE orders SET user_id = 1 WHERE user_id = 2;
                GET DIAGNOSTICS moved = ROW_COUNT;
                IF moved <> 2 THEN RAISE EXCEPTION 'moved %', moved; END IF;
            END $$;
            DELETE FROM users WHERE id = 2;
            """
        )
        assert counts(world.approve(action).result) == {"orders": (0, 3, 0), "users": (0, 0, 1)}
        assert shop.one("SELECT note FROM orders WHERE id = 1") == "it's; COMMIT; $$ me"
        undone()
        assert shop.dump() == before

    def test_a_block_cannot_hide_what_it_does(self, shop, propose):
        for body, words in [("EXECUTE 'SELECT 1'", "EXECUTE"), ("LOCK users", "LOCK")]:
            with pytest.raises(InvalidOperation, match=f"DO block cannot use {words}"):
                propose(f"{MERGE} DO $$ BEGIN {body}; END $$")
        for body in ("PERFORM setval('users_id_seq', 1)", "TRUNCATE orders"):
            assert propose(f"{MERGE} DO $$ BEGIN {body}; END $$").status == "blocked"

    def test_one_statement_cannot_change_the_settings_of_the_next(self, world, shop, propose):
        action = propose(
            "SELECT set_config('statement_timeout', '0', true), "
            "set_config('search_path', '', true);"
            "UPDATE orders SET note = current_setting('statement_timeout') WHERE id = 1"
        )
        world.approve(action)
        assert shop.one("SELECT note FROM orders WHERE id = 1") == "30s"

    def test_the_isolation_level_is_the_scripts(self, world, shop, propose):
        note = "UPDATE orders SET note = current_setting('transaction_isolation') WHERE id = 1"
        assert propose(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {note}; COMMIT", by=world.admin).result
        assert shop.one("SELECT note FROM orders WHERE id = 1") == "serializable"

    def test_a_temporary_table_does_not_hide_ddl_in_a_function(self, world, db, live, propose):
        live(
            "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); "
            "CREATE FUNCTION alters() RETURNS int LANGUAGE plpgsql SECURITY DEFINER AS "
            "$$ BEGIN ALTER TABLE t ADD extra int; RETURN 1; END $$"
        )
        action = propose("DELETE FROM t; CREATE TEMP TABLE x AS SELECT alters()")
        assert (action.status, action.preview) == ("blocked", None)

    def test_temporary_tables_as_people_write_them(self, shop, propose):
        for start in [
            "CREATE TEMP TABLE columns (id int); DROP TABLE columns CASCADE",
            "CREATE TEMP TABLE x (id serial) ON COMMIT DROP; TRUNCATE x RESTART IDENTITY",
            "CREATE TEMP TABLE x AS SELECT id FROM users; ALTER TABLE x ADD PRIMARY KEY (id)",
            "SELECT id, row_number() OVER (PARTITION BY name) INTO TEMP x FROM users; TABLE x",
        ]:
            assert counts(propose(f"{start}; {MERGE}").preview) == MERGED, start


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("real", "written"), [("Ärzte", "Ärzte"), ("staging", "'Staging'")])
def test_no_spelling_passes_a_real_table_off_as_temporary(live, propose, real, written):
    db = live(
        f"CREATE TABLE t (id int); CREATE TABLE {real} (id int); INSERT INTO {real} VALUES (1)"
    )
    made = f"CREATE TEMP TABLE {written} (id int); DELETE FROM t"
    assert propose(f"DROP TABLE IF EXISTS {written}; {made}").status == "blocked"
    with pytest.raises(InvalidOperation, match="would hide another"):
        propose(made)
    assert db.one(f"SELECT count(*) FROM {real}") == 1
