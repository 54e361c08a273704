"""What a reviewer is told about a schema change, and what is refused."""

import pytest

from safety_ledger.domain.errors import Forbidden, InvalidOperation, StalePreview
from support.migrations import MAY_MIGRATE, SqliteShop, changes
from support.world import ALL

COPYING = "CREATE TRIGGER c AFTER INSERT ON visits BEGIN UPDATE visits SET page = (%s); END"
HIDING = "ALTER TABLE users RENAME TO t; CREATE TABLE visits2 AS SELECT * FROM t"


@pytest.mark.parametrize(
    ("permissions", "scope", "script", "words"),
    [
        (ALL, None, "PRAGMA foreign_keys = OFF; CREATE TABLE t (id)", "permission 'schema'"),
        (ALL, None, "PRAGMA user_version = 3", "permission 'schema'"),
        (MAY_MIGRATE, ["users"], "CREATE TABLE t (id)", "'schema' on 't'"),
        (MAY_MIGRATE, ["t"], "DROP INDEX by_user", "'schema' on 'orders'"),
        (MAY_MIGRATE, ["t", "visits*"], HIDING, "'users'"),
        (MAY_MIGRATE, ["v"], "CREATE VIEW v AS SELECT * FROM 'Orders'", "'read' on 'orders'"),
        (MAY_MIGRATE, ["t"], "CREATE TABLE t AS SELECT * FROM users", "'read' on 'users'"),
        (MAY_MIGRATE, ["t"], "CREATE TABLE t (n REFERENCES users)", "'read' on 'users'"),
        (MAY_MIGRATE, ["visits"], COPYING % "SELECT name FROM users", "'read' on 'users'"),
        (["read", "schema"], None, "ALTER TABLE users DROP fax", "'delete' on 'users'"),
        (MAY_MIGRATE, None, "DROP TABLE _safety_ledger_markers", "the ledger's"),
        (MAY_MIGRATE, None, COPYING % "SELECT 1 FROM '_SAFETY_LEDGER_markers'", "the ledger's"),
        (MAY_MIGRATE, None, 'CREATE TABLE "(schema)" (n)', "the ledger's"),
        (MAY_MIGRATE, None, "CREATE VIRTUAL TABLE t USING fts5(n)", "virtual table"),
        (MAY_MIGRATE, None, "ANALYZE", "cannot be undone"),
        (MAY_MIGRATE, None, "CREATE TABLE t (n); VACUUM", "cannot be undone"),
        (MAY_MIGRATE, None, "DROP TABLE orders", "view spenders would fail"),
        (MAY_MIGRATE, None, "DROP VIEW spenders; DROP TABLE users", "table orders would fail"),
        (
            MAY_MIGRATE,
            None,
            "PRAGMA foreign_keys = 0; CREATE TABLE t (n); DELETE FROM users WHERE id = 1",
            "Row 10 of orders would refer by 'user_id' to users 1",
        ),
    ],
)
def test_what_is_blocked_for_good(shop, permissions, scope, script, words):
    first = shop.state()
    action = shop.propose(script, agent=shop.add("other", permissions, scope))
    assert (action.status, action.validation.overridable) == ("blocked", False)
    assert (words in action.validation.reasoning, shop.state()) == (True, first)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("CREATE TABLE t (n); DROP TABLE visits", "several statements"),
        ("CREATE TABLE", "incomplete input"),
        ("DROP", "incomplete input"),
        ("ALTER TABLE users RENAME", "incomplete input"),
        ("ALTER TABLE users DROP name", "cannot drop UNIQUE column"),
        ("TRUNCATE visits", "Use DELETE"),
        ("CREATE TEMP VIEW v AS SELECT 1", "only temporary objects"),
        ("CREATE TABLE temp.users (n)", "only temporary objects"),
        ("CREATE TRIGGER temp.t AFTER DELETE ON users BEGIN SELECT 1; END", "only temporary"),
        ("CREATE TABLE pragma_table_list (n)", "hide one of SQLite's own"),
        ("ALTER TABLE visits RENAME TO json_each", "hide one of SQLite's own"),
        ("DROP TABLE sqlite_sequence", "may not be dropped"),
    ],
)
def test_a_bad_statement_gets_an_error_that_names_the_cause(shop, statement, words):
    with pytest.raises(InvalidOperation, match=words):
        shop.agent.propose(shop.name, "sql", {"statement": statement}, run_id="run")


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TEMP TABLE t (page, seconds); ALTER TABLE visits RENAME TO t; DROP TABLE main.t",
        "CREATE TEMP TABLE t (n); CREATE TABLE t (n)",
        "DROP TABLE main.visits; CREATE TEMP TABLE visits (page, seconds)",
    ],
)
def test_a_temporary_table_never_stands_in_for_a_real_one(shop, script):
    with pytest.raises(InvalidOperation, match="would hide another"):
        shop.propose(script)


@pytest.mark.parametrize(
    "how",
    [
        ["total REAL, note, n", "*, 0", "UNION ALL SELECT 14, 1, 1, 1, 0"],
        ["total REAL, note, n", "id, user_id, total, coalesce(note, 'paid'), 0"],
    ],
)
def test_a_rebuild_is_no_way_to_write_in_a_protected_table_unseen(shop, rebuild, how):
    shop.db.write("INSERT INTO orders VALUES (13, 1, 1, NULL)")
    shop.world.restart(f'[resources.{shop.name}]\nprotected = ["orders"]')
    action = shop.propose(rebuild(*how), agent=shop.add("free", stage="autonomous"))
    assert (action.status, "protected" in action.validation.reasoning) == ("pending", True)


def test_a_rebuild_must_keep_the_rowids_that_a_search_index_goes_by(world):
    shop = SqliteShop(
        world,
        "CREATE TABLE t (body); INSERT INTO t (rowid, body) VALUES (5, 'hello');"
        "CREATE VIRTUAL TABLE search USING fts5(body, content='t')",
    )
    script = "CREATE TABLE n (body, m); INSERT INTO n (%s) SELECT %s FROM t; DROP TABLE t; "
    script += "ALTER TABLE n RENAME TO t"
    assert "Copy the rowid too" in shop.propose(script % ("body", "body")).validation.reasoning
    shop.do(script % ("rowid, body", "rowid, body"))


def test_a_check_that_fails_tells_nothing_of_a_table_outside_the_scope(shop):
    with pytest.raises(Forbidden, match="'read' on 'users'"):
        shop.propose("ALTER TABLE users ADD n CHECK (name > 'b')", agent=shop.add("t", scope=["t"]))


def test_an_addition_runs_unattended_and_new_code_needs_a_person(shop, rebuild):
    agent = shop.add("monitored", stage="monitored")
    for script in (
        "CREATE TABLE t (n)",
        "INSERT INTO t VALUES (1)",
        rebuild("total REAL, note, n", "*, 0"),
    ):
        action = shop.propose(script, agent=agent)
        assert (action.status, action.validation.risks) == ("executed", [])
    assert "Every row gets 0 in orders.n." in action.preview.notes
    trigger = shop.propose(COPYING % 1, "code", shop.add("free", stage="autonomous"))
    assert (trigger.status, "own code" in trigger.validation.reasoning) == ("pending", True)


def test_a_loss_is_shown_and_its_approval_is_for_that_very_loss(shop):
    action = shop.propose("ALTER TABLE users DROP fax", agent=shop.add("free", stage="autonomous"))
    assert (action.status, "2 values of users.fax" in action.validation.reasoning) == (
        "pending",
        True,
    )
    shown = [it for it in shop.world.reviewer.changes(action.id) if it.collection == "users"]
    assert [(it.key, it.before["fax"], it.after["fax"]) for it in shown] == [
        ("1", '1 "2"', None),
        ("3", "", None),
    ]

    shop.db.write("UPDATE users SET fax = 'new' WHERE id = 2")
    with pytest.raises(StalePreview):
        shop.world.approve(action)
    renamed = shop.world.reviewer.edit(action.id, alternative="rename")
    assert changes(renamed) == ["altered column users.fax_to_drop"]


def test_new_values_are_pinned_unless_they_are_drawn_afresh(shop, rebuild):
    copied = shop.propose(rebuild("total REAL, note, n", "*, total * 2"))
    drawn = shop.propose(rebuild("total REAL, note, n", "*, random()"))
    assert (copied.preview.unpinned, drawn.preview.unpinned) == ([], ["the new values of orders"])
    shop.db.write("UPDATE orders SET total = 9 WHERE id = 10")
    with pytest.raises(StalePreview):
        shop.world.approve(copied)
    assert shop.world.approve(drawn).status == "executed"


@pytest.mark.parametrize("selected", ["coalesce(note, %s), NULL", "note, %s"])
def test_values_that_vary_are_written_only_where_the_preview_said(shop, rebuild, selected):
    shop.db.write("UPDATE orders SET note = NULL")
    drawn = selected % "(SELECT random() FROM visits WHERE page = 'later')"
    action = shop.propose(rebuild("total REAL, note, n", f"id, user_id, total, {drawn}"))
    assert action.preview.unpinned == []
    shop.db.write("INSERT INTO visits VALUES ('later', 0)")
    with pytest.raises(StalePreview):
        shop.world.approve(action)


def test_a_reset_is_blocked_with_what_it_would_destroy(world):
    shop = SqliteShop(world, "CREATE TABLE a AS SELECT 1; CREATE TABLE b AS SELECT 2")
    action = shop.propose("DROP TABLE a; DROP TABLE b; CREATE TABLE a (n)")
    assert (action.status, "resets the database" in action.validation.reasoning) == (
        "blocked",
        True,
    )
    assert "1 row of a and 1 row of b" in action.validation.reasoning
    renamed = shop.propose("ALTER TABLE a RENAME TO c; DROP TABLE c; DROP TABLE b")
    assert "resets the database" in renamed.validation.reasoning


def test_what_would_not_come_back_is_labelled_irreversible(shop):
    shop.db.write(
        "CREATE TABLE t (n CHECK (n > 0)); PRAGMA ignore_check_constraints = 1;"
        "INSERT INTO t VALUES (0)"
    )
    preview = shop.propose("DROP TABLE t").preview
    assert (preview.reversibility, "CHECK constraint" in preview.notes[-1]) == (
        "irreversible",
        True,
    )


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM orders WHERE id = 13; ALTER TABLE orders DROP note",
        "ALTER TABLE orders RENAME user_id TO buyer; ALTER TABLE orders DROP note",
        "ALTER TABLE orders DROP note; ALTER TABLE users RENAME TO people",
    ],
)
def test_an_old_orphan_can_be_deleted_or_renamed_on_the_way(shop, script):
    shop.db.write("INSERT INTO orders VALUES (13, 99, 1, NULL)", foreign_keys=False)
    first = shop.state()
    shop.do(script)
    shop.undone()
    assert shop.state() == first


def test_orphans_that_were_there_already_stop_nothing(shop, rebuild):
    shop.db.write("INSERT INTO orders VALUES (13, 99, 1, NULL)", foreign_keys=False)
    first = shop.state()
    shop.do(rebuild("total REAL, note", "*", "WHERE id < 13"))
    shop.undone()
    assert shop.state() == first


def test_a_trigger_that_rolls_back_never_leaves_half_a_migration(shop):
    shop.db.write(
        "CREATE TRIGGER kept BEFORE DELETE ON visits BEGIN SELECT RAISE(ROLLBACK, 'no'); END"
    )
    action = shop.propose("CREATE TABLE t (n); INSERT INTO visits VALUES ('x', 1)")
    assert (action.status, "by themselves" in action.validation.reasoning) == ("blocked", True)


def test_a_table_with_the_name_that_previews_give_the_schema_is_not_written(world):
    shop = SqliteShop(world, 'CREATE TABLE "(schema)" AS SELECT 1')
    assert "Rename the table" in shop.propose('DELETE FROM "(schema)"').validation.reasoning


@pytest.mark.parametrize("limit", ["large_table_rows = 2", "schema_lock_seconds = 0.000001"])
def test_a_slow_dry_run_waits_for_a_persons_leave(shop, limit):
    shop.world.restart(f"[limits]\n{limit}\n")
    shop.agent, first = shop.add("again"), shop.state()
    action = shop.propose("DROP TABLE visits")
    assert "not been tried" in action.validation.reasoning
    assert changes(action) == ["dropped table visits"]

    with pytest.raises(StalePreview):
        shop.world.approve(action)
    tried = shop.world.reviewer.action(action.id)
    assert ("3 rows of visits" in tried.validation.reasoning, shop.state()) == (True, first)
    assert shop.world.approve(tried).status == "executed"


def test_a_large_table_gains_a_column_and_a_name_with_no_leave(shop):
    shop.world.restart("[limits]\nlarge_table_rows = 2\n")
    script = "ALTER TABLE visits ADD n DEFAULT 1; ALTER TABLE visits RENAME TO stays"
    assert shop.propose(script, agent=shop.add("again")).preview.reversibility == "exact"
