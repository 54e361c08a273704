-- Each commit leaves its proof here. A marker with no receipt only keeps its attempt from running.
CREATE TABLE safety_ledger_guard.markers (
    attempt text PRIMARY KEY,
    sequence bigint GENERATED ALWAYS AS IDENTITY,
    receipt text
);

-- Rows that the transaction in progress has changed. Nothing in it is ever committed.
CREATE UNLOGGED TABLE safety_ledger_guard.captured (
    xact xid8 NOT NULL,
    relation oid NOT NULL,
    old_place tid,
    new_place tid,
    old_row text,
    new_row text
);
CREATE INDEX captured_by_xact ON safety_ledger_guard.captured (xact);
