"""EXPLAIN and SHOW give rows, write nothing, and keep to the scope."""

import pytest

from safety_ledger.domain.errors import Forbidden, InvalidOperation

AS_SUPERUSER = "ALTER DATABASE {owner} SET app.jwt_secret = 'hush'"
SCRIPT = """
CREATE TABLE open (id serial PRIMARY KEY, note text); INSERT INTO open (note) VALUES ('a'), ('b');
CREATE TABLE pay (secret text); INSERT INTO pay VALUES ('hush');
CREATE VIEW peek AS TABLE pay;
CREATE FUNCTION folded() RETURNS text LANGUAGE plpgsql IMMUTABLE AS
    $$ BEGIN RETURN (SELECT secret FROM pay); END $$;
CREATE FUNCTION late() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN (TABLE pay); END $$;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM open RETURNING 1';
"""
SCOPE = {"open", "peek"}


def test_a_plan_comes_as_rows(shared):
    plan = shared.query("/**/ explain SELECT * FROM open WHERE note = :n;", {"n": "a"}, SCOPE)
    assert plan["columns"] == ["QUERY PLAN"]
    assert plan["rows"][0][0].startswith("Seq Scan on open")
    assert "actual" in shared.query("EXPLAIN ANALYZE VERBOSE (TABLE open)")["rows"][0][0]
    assert "Seq Scan" in shared.query("EXPLAIN (SELECT 1 FROM open)")["rows"][0][0]
    ran = "EXPLAIN (ANALYZE true, COSTS 0, FORMAT 'json') SELECT * FROM open WHERE id IN ?"
    [[[tree]]] = shared.query(ran, [[1, 2]], SCOPE)["rows"]
    assert tree["Plan"]["Actual Rows"] == 2
    assert shared.query("EXPLAIN VERBOSE TABLE open", max_rows=1)["truncated"]


@pytest.mark.parametrize(
    "statement",
    [
        "EXPLAIN TABLE pay",
        "EXPLAIN VERBOSE TABLE peek",
        "EXPLAIN VERBOSE SELECT folded()",
        "EXPLAIN ANALYZE SELECT FROM open WHERE late() = 'hush'",
        "EXPLAIN ANALYZE SELECT late()::int",
    ],
)
def test_a_plan_keeps_to_the_scope(shared, statement):
    with pytest.raises(Forbidden) as refusal:
        shared.query(statement, scope=SCOPE)
    assert "hush" not in refusal.value.detail


def test_a_plan_writes_nothing(shared):
    before = shared.dump()
    for statement in (
        "EXPLAIN (ANALYZE) DELETE FROM open",
        "EXPLAIN ANALYZE WITH d AS (DELETE FROM open RETURNING 1) TABLE d",
        "EXPLAIN ANALYZE WITH n AS (SELECT 1) DELETE FROM open",
        "EXPLAIN ANALYZE CREATE TABLE copy AS TABLE open",
        "EXPLAIN ANALYZE SELECT * INTO copy FROM open",
        "EXPLAIN ANALYZE EXECUTE it",
        "EXPLAIN ANALYZE SELECT wipe()",
        "EXPLAIN ANALYZE SELECT setval('open_id_seq', 9)",
        "EXPLAIN TABLE safety_ledger_guard.installation",
        "EXPLAIN SELECT 1; DELETE FROM open",
        "EXPLAIN (ANALYZE SELECT 1",
        "EXPLAIN (NONSENSE) SELECT 1",
        "EXPLAIN",
    ):
        with pytest.raises(InvalidOperation):
            shared.query(statement)
    assert shared.dump() == before


def test_show_gives_the_setting_that_statements_run_under(shared):
    zone = shared.query("SELECT current_setting('TimeZone')")["rows"]
    for statement in ("SHOW timezone", "show TIME ZONE;", 'SHOW "TimeZone"'):
        answer = shared.query(statement, scope=SCOPE)
        assert answer == {"columns": ["TimeZone"], "rows": zone, "truncated": False}
    for name in ("server_version", "max_connections", "shared_buffers", "is_superuser"):
        assert shared.query(f"SHOW {name}")["rows"] == [[shared.one(f"SHOW {name}")]]
    assert shared.query("SHOW TRANSACTION ISOLATION LEVEL")["rows"] == [["read committed"]]


def test_show_gives_no_setting_that_can_hold_a_secret(shared):
    listed = {name for name, _, _ in shared.query("SHOW ALL")["rows"]}
    assert {"search_path", "work_mem"} <= listed
    for name in ("app.jwt_secret", "archive_command", "primary_conninfo", "nonsense"):
        assert name not in listed
        with pytest.raises(InvalidOperation, match="no setting"):
            shared.query(f"SHOW {name}")
