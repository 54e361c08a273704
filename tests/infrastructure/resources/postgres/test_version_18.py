"""The constraints that PostgreSQL 18 added: NOT NULL ... NOT VALID, and NOT ENFORCED."""

import pytest

from safety_ledger.application.ports.resource import NotPreviewable
from support.postgres_server import PostgresServer

SCRIPT = """
CREATE TYPE pair AS (a int, b int);
CREATE TABLE legacy (id int PRIMARY KEY, "the note" json, p pair, n int);
INSERT INTO legacy VALUES (1, NULL, (1, 1), 0), (2, '{}', (1, NULL), 0);
ALTER TABLE legacy ADD CONSTRAINT noted NOT NULL "the note" NOT VALID, ADD NOT NULL p NOT VALID;

CREATE TABLE derived (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
INSERT INTO derived VALUES (1, NULL), (2, 2);
ALTER TABLE derived ADD CONSTRAINT noted NOT NULL twice NOT VALID;

CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parted DEFAULT;
INSERT INTO parted VALUES (1, NULL), (11, NULL);
ALTER TABLE low ADD CONSTRAINT noted NOT NULL n NOT VALID;

CREATE TABLE codes (code text UNIQUE, n int);
INSERT INTO codes VALUES (NULL, 1), (NULL, 2), ('a', 3);
ALTER TABLE codes ADD CONSTRAINT noted NOT NULL code NOT VALID;

CREATE TABLE parents (id int PRIMARY KEY);
CREATE TABLE children (
    id int PRIMARY KEY,
    parent int REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE NOT ENFORCED,
    n int CHECK (n > 0) NOT ENFORCED
);
INSERT INTO parents VALUES (1);
INSERT INTO children VALUES (1, 1, 1), (2, 99, 1), (3, 1, -1);
"""


@pytest.fixture(scope="module")
def server():
    server = PostgresServer(version=18)
    yield server
    server.remove()


@pytest.fixture
def db(database, server, tmp_path):
    db = database(SCRIPT, server)
    db.guard(tmp_path / "home")
    return db


def key_of(db, table):
    collections = db.resource.describe(lambda name: name == table)["collections"]
    return collections[0]["key"]


def test_a_row_that_holds_a_forbidden_null_cannot_be_changed(db):
    for statement in (
        "DELETE FROM legacy",
        """UPDATE legacy SET "the note" = '1' WHERE id = 1""",
        "DELETE FROM codes WHERE n = 1",
        "DELETE FROM derived WHERE id = 1",
        "DELETE FROM parted WHERE id = 1",
    ):
        refusal = db.refusal(statement, NotPreviewable)
        assert refusal.cause == "uncapturable"
        assert "NOT VALID constraint 'noted'" in str(refusal)


def test_other_rows_are_changed_and_restored(db):
    db.round_trip("UPDATE legacy SET n = 1 WHERE id = 2")
    db.round_trip("DELETE FROM legacy WHERE id = 2")
    db.round_trip("DELETE FROM codes WHERE n = 3")
    db.round_trip("DELETE FROM derived WHERE id = 2")
    db.round_trip("DELETE FROM parted WHERE id = 11")


def test_the_column_is_no_key_until_it_is_validated(db):
    assert not key_of(db, "codes")
    db.write("DELETE FROM codes WHERE code IS NULL; ALTER TABLE codes VALIDATE CONSTRAINT noted")
    assert list(key_of(db, "codes")) == ["code"]


def test_a_constraint_that_is_not_enforced_blocks_nothing_and_does_not_cascade(db):
    assert db.round_trip("DELETE FROM children") == {"children": (0, 0, 3)}
    assert db.round_trip("UPDATE children SET parent = 1, n = 2") == {"children": (0, 3, 0)}
    assert db.round_trip("DELETE FROM parents") == {"parents": (0, 0, 1)}
    db.undo(db.do("INSERT INTO parents VALUES (99)"))
    assert db.rows("TABLE parents") == [(1,)]


def test_a_reference_that_is_not_enforced_is_not_named_in_a_conflict(db):
    db.write(
        "CREATE UNIQUE INDEX ON children (n) WHERE n = 7; UPDATE children SET n = 7 * (id - 1)"
    )
    effect = db.do("DELETE FROM children WHERE id = 2")
    db.write("INSERT INTO children VALUES (4, 1, 7)")
    (conflict,) = db.conflicts(effect)
    assert "parents" not in conflict.reason
