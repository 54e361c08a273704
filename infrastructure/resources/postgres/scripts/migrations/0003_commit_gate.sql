-- A transaction has rows here from its first captured change until the ledger marks it. While it
-- has, it cannot commit. See refuse_commit() in functions.sql, which replaces this empty one.
CREATE UNLOGGED TABLE safety_ledger_guard.unmarked (
    xact xid8,
    round int DEFAULT 0,
    fired_at timestamptz,
    PRIMARY KEY (xact, round)
);
CREATE FUNCTION safety_ledger_guard.refuse_commit() RETURNS trigger
LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE CONSTRAINT TRIGGER commit_gate AFTER INSERT ON safety_ledger_guard.unmarked
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION safety_ledger_guard.refuse_commit();
