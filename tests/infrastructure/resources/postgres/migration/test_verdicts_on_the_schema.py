"""What a reviewer is told about a schema change, and what is refused."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from safety_ledger.domain.errors import InvalidOperation, ResourceUnavailable, StalePreview
from safety_ledger.infrastructure.resources.postgres.migration.recording import Recording
from support.live_database import Trigger
from support.migrations import MAY_MIGRATE, changes
from support.world import ALL


def test_ddl_needs_the_permission_and_keeps_to_its_scope(shop):
    first = shop.state()
    for n, (permissions, scope, script, words) in enumerate(
        [
            (ALL, None, "CREATE TABLE t (id int)", "permission 'schema'"),
            (MAY_MIGRATE, ["users"], "CREATE TABLE t (id int)", "'schema' on 't'"),
            (MAY_MIGRATE, ["users"], "DROP TABLE users CASCADE", "'schema' on"),
            (MAY_MIGRATE, ["v"], "CREATE VIEW v AS SELECT * FROM orders", "'read' on 'orders'"),
            (MAY_MIGRATE, ["t"], "CREATE TABLE t (n int REFERENCES public.users)", "'read' on"),
            (MAY_MIGRATE, ["t"], "CREATE TABLE t (LIKE users)", "'read' on 'users'"),
            (["read", "schema"], None, "ALTER TABLE users DROP fax", "'delete' on 'users'"),
        ]
    ):
        action = shop.propose(script, f"run{n}", shop.add(f"agent{n}", permissions, scope))
        assert (action.status, action.validation.overridable) == ("blocked", False)
        assert words in action.validation.reasoning
    assert shop.state() == first


def test_an_addition_runs_unattended_and_its_table_is_guarded_at_once(shop):
    agent = shop.add("monitored", stage="monitored")
    made = shop.propose("CREATE TABLE t (id serial PRIMARY KEY, n int)", agent=agent)
    filled = shop.propose("INSERT INTO t (n) VALUES (1)", agent=agent)
    assert (made.status, made.validation.risks, filled.status) == ("executed", [], "executed")
    assert shop.propose("ALTER TABLE users RENAME fax TO f", agent=agent).status == "pending"


def test_a_loss_is_shown_and_judged_like_a_delete(shop):
    agent = shop.add("free", stage="autonomous")
    script = "DROP VIEW spenders; ALTER TABLE orders ALTER total TYPE numeric(10, 0), DROP note"
    action = shop.propose(script, agent=agent)

    assert action.status == "pending"
    assert action.validation.reasoning.startswith("It changes the schema. It loses 2 values of")
    assert "2 values of orders.total, which the type numeric(10,0)" in action.validation.reasoning
    notes = " ".join(action.preview.notes)
    assert "orders, spenders against reads and writes" in notes
    assert "orders.note comes last" in notes
    shown = [(it.key, it.before, it.after) for it in shop.world.reviewer.changes(action.id)]
    assert ("10", {"id": "10", "total": "1.25"}, {"id": "10", "total": "1"}) in shown

    shop.db.write("UPDATE orders SET total = 7.5 WHERE id = 15")
    with pytest.raises(StalePreview):
        shop.world.approve(action)


def test_a_reset_is_blocked_with_what_it_would_destroy(shop):
    shop.db.as_superuser(f"ALTER SCHEMA public OWNER TO {shop.db.name}")
    action = shop.propose("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    assert action.status == "blocked"
    assert "3 rows of users, 3 rows of orders and 5 rows of visits" in action.validation.reasoning


def test_renaming_is_offered_in_the_place_of_a_drop(shop):
    for script, expected in {
        "ALTER TABLE users DROP COLUMN fax": "altered column users.fax_to_drop",
        "DROP TABLE public.visits;": "altered table visits_to_drop",
    }.items():
        action = shop.propose(script)
        assert action.validation.suggested_alternative.action == "rename"
        assert changes(shop.world.reviewer.edit(action.id, alternative="rename")) == [expected]


def test_new_code_needs_a_person_and_what_has_no_inverse_says_so(shop):
    agent = shop.add("free", stage="autonomous")
    has_atomic = int(shop.db.one("SHOW server_version_num")) >= 14_00_00
    body = "BEGIN ATOMIC SELECT 1; END" if has_atomic else "AS 'SELECT 1'"
    code = shop.propose(f"CREATE FUNCTION one() RETURNS int LANGUAGE sql {body}", agent=agent)
    value = shop.propose("ALTER TYPE mood ADD VALUE 'calm'", agent=agent)

    assert (code.status, changes(code)) == ("pending", ["created function one()"])
    assert (value.status, value.preview.reversibility) == ("pending", "irreversible")
    shop.world.approve(value)
    assert "irreversible" in shop.refused()


NEW = "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'; "
REFUSED = [
    "CREATE ROLE boss",
    "GRANT ALL ON users TO PUBLIC",
    "CREATE EXTENSION hstore",
    "CREATE EVENT TRIGGER e ON ddl_command_end EXECUTE FUNCTION note_visit()",
    "ALTER TABLE users DISABLE TRIGGER ALL",
    "ALTER TABLE users ADD n int, OWNER TO pg_monitor",
    "ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
    "ALTER TABLE orders DROP user_id CASCADE",
    "ALTER FUNCTION note_visit() SET search_path = public",
    "DROP TRIGGER {watcher} ON users",
    "ALTER TRIGGER {watcher} ON users RENAME TO other",
    "CREATE SCHEMA s GRANT ALL ON users TO PUBLIC",
    "CREATE TABLE copy AS SELECT * FROM users",
    "CREATE MATERIALIZED VIEW m AS SELECT 1",
    "CREATE VIEW v AS SELECT * FROM pg_roles",
    "CREATE FUNCTION f() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1'",
    "CREATE FUNCTION f() RETURNS text LANGUAGE sql AS 'TABLE safety_ledger_guard.installation'",
    "ALTER TABLE users ADD n text DEFAULT set_config('search_path', 'x', false)",
    "ALTER TABLE users ADD n xml DEFAULT query_to_xml('SELECT 1', true, true, '')",
    "CREATE TABLE t (k text) PARTITION BY LIST (k); "
    "CREATE TABLE p PARTITION OF t FOR VALUES IN (set_config('search_path', 'public', true))",
    "CREATE TABLE t (n int CHECK (lo_unlink(n) > 0))",
    f"{NEW} ALTER TABLE users ADD n int DEFAULT f()",
    f"{NEW} UPDATE orders SET total = f()",
    "CREATE OR REPLACE FUNCTION note_visit() RETURNS trigger LANGUAGE plpgsql "
    "AS 'BEGIN RETURN NULL; END'; INSERT INTO orders DEFAULT VALUES",
]


def test_ddl_gives_no_other_power_of_the_owner(shop):
    first = shop.state()
    watcher = shop.db.one("SELECT 'safety_ledger_' || 'users'::regclass::oid")
    for n, script in enumerate(REFUSED):  # An agent with a few blocked actions would be paused.
        action = shop.propose(script.format(watcher=watcher), f"run{n}", shop.add(f"agent{n}"))
        assert (action.status, action.preview) == ("blocked", None), script
    with pytest.raises(InvalidOperation, match="internal"):
        shop.propose("DROP SCHEMA safety_ledger_guard CASCADE")
    params = {"statement": "CREATE TABLE t (id int); GRANT ALL ON users TO PUBLIC"}
    with pytest.raises(InvalidOperation, match="multiple commands"):
        shop.agent.propose(shop.name, "sql", params, run_id="two")
    assert shop.state() == first


def test_a_large_table_is_not_tried_until_a_person_allows_it(shop):
    shop.world.restart("[limits]\nlarge_table_rows = 4\n")
    shop.agent, first = shop.add("again"), shop.state()
    assert shop.propose("ALTER TABLE visits ADD n int DEFAULT 1").preview.reversibility == "exact"
    assert "not been tried" in shop.propose("DROP TABLE visits").validation.reasoning
    action = shop.propose("ALTER TABLE visits ALTER seconds TYPE bigint")
    assert "rewrite or drop all of visits (over 4 rows)" in action.validation.reasoning

    with pytest.raises(StalePreview):
        shop.world.approve(action)
    tried = shop.world.reviewer.action(action.id)
    assert (changes(tried), shop.state()) == (["altered column visits.seconds"], first)
    assert shop.world.approve(tried).status == "executed"


def test_a_dry_run_does_not_queue_for_a_table_or_keep_it(shop):
    shop.world.restart("[limits]\nlock_wait_seconds = 2\nschema_lock_seconds = 2\n")
    shop.agent = shop.add("again")
    with shop.db.connect() as reader, ThreadPoolExecutor() as pool, reader.transaction():
        reader.execute("SELECT FROM users")
        proposal = pool.submit(shop.propose, "ALTER TABLE users ADD n int")
        while not proposal.done():  # Behind a request that queued, this would time out.
            shop.db.write("SET lock_timeout = '1s'; UPDATE users SET fax = 'x'")
            time.sleep(0.02)
        with pytest.raises(ResourceUnavailable, match="locked"):
            proposal.result()

    slow = "ALTER TABLE users ADD n int; UPDATE users SET n = 1 WHERE pg_sleep(20)::text = ''"
    assert "locked for more than 2 seconds" in shop.propose(slow).validation.reasoning


def test_a_setting_guards_the_tables_that_the_team_makes(shop):
    shop.world.restart(f"[resources.{shop.name}]\nguard_new_tables = true\n")
    shop.agent = shop.add("again")
    shop.do("DELETE FROM orders WHERE id = 10")
    shop.db.write("CREATE SCHEMA more; CREATE TABLE more.t (id serial PRIMARY KEY)")
    shop.do("INSERT INTO more.t DEFAULT VALUES")
    shop.undone()
    assert shop.db.rows("TABLE more.t") == []


def test_words_that_only_look_like_a_power_of_the_owner_are_allowed(shop):
    first = shop.state()
    shop.do(
        "CREATE TABLE pg_search (owner text DEFAULT current_setting('app.user', true)); "
        'CREATE INDEX ON pg_search (owner); ALTER TABLE pg_search RENAME COLUMN "owner" TO who; '
        "ALTER TABLE visits DISABLE ROW LEVEL SECURITY"
    )
    shop.undone()
    assert shop.state() == first

    shop.db.write("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    action = shop.propose("ALTER TABLE orders DISABLE ROW LEVEL SECURITY", "other")
    assert (action.status, "who may see rows" in action.validation.reasoning) == ("blocked", True)


def test_a_field_within_other_values_is_not_dropped(shop):
    shop.db.write(
        "CREATE TYPE day AS (n int, felt mood); ALTER TABLE orders ADD day day, ADD seen visits[]"
    )
    for script in ("ALTER TABLE visits DROP seconds", "DROP TYPE mood CASCADE"):
        action = shop.propose(script)
        assert (action.status, "field" in action.validation.reasoning) == ("blocked", True)
    assert shop.propose("ALTER TABLE visits ADD n int").preview.reversibility == "irreversible"


def test_an_index_that_fails_to_build_concurrently_is_not_left_behind(shop):
    first = shop.state()
    action = shop.propose("CREATE UNIQUE INDEX CONCURRENTLY once ON visits (page)")
    assert (action.status, action.preview.reversibility) == ("pending", "compensable")
    assert shop.world.approve(action).status == "failed"
    assert (shop.db.one("SELECT to_regclass('once')"), shop.state()) == (None, first)


def test_a_protected_name_guards_its_schema_however_it_is_spelt(shop):
    for n, (hint, script, is_protected) in enumerate(
        [
            ("public.users", "ALTER TABLE users RENAME TO people", True),
            ("public.users.fax", "ALTER TABLE users RENAME fax TO f", True),
            ("user*.fax", "ALTER TABLE users RENAME TO people", True),
            ("*.fax", "ALTER TABLE orders RENAME TO sales", False),
        ]
    ):
        shop.world.restart(f'[resources.{shop.name}]\nprotected = ["{hint}"]')
        action = shop.propose(script, f"run{n}", shop.add(f"free{n}", stage="autonomous"))
        assert ("protected" in action.validation.reasoning) == is_protected, hint


@pytest.mark.parametrize("moment", ["_apply", "_rehearse"])
def test_ddl_that_others_commit_during_a_dry_run_is_no_part_of_it(shop, monkeypatch, moment):
    theirs, real = ["CREATE TABLE theirs (id int)"], getattr(Recording, moment)

    def after_theirs(*arguments):
        if theirs:
            shop.db.write(theirs.pop())
        return real(*arguments)

    monkeypatch.setattr(Recording, moment, after_theirs)
    preview = shop.propose("CREATE TABLE ours (id int)").preview
    assert (preview.reversibility, [it.name for it in preview.schema_changes]) == (
        "exact",
        ["ours"],
    )


def test_a_trigger_that_is_added_after_the_preview_makes_it_stale(shop):
    action = shop.propose("ALTER TABLE users DROP fax; UPDATE orders SET note = '1' WHERE id = 10")
    shop.db.add_triggers(
        Trigger("AFTER UPDATE OF note", "orders", "UPDATE orders SET total = 0 WHERE id = NEW.id")
    )
    before = shop.state()
    with pytest.raises(StalePreview):
        shop.world.approve(action)
    assert shop.state() == before


def test_ddl_is_refused_a_snapshot_that_would_hide_rows_from_its_undo(shop):
    for level in ("REPEATABLE READ", "SERIALIZABLE"):
        with pytest.raises(InvalidOperation, match=f"cannot run at {level}"):
            shop.propose(f"BEGIN ISOLATION LEVEL {level}; DROP TABLE visits; COMMIT")
