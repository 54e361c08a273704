"""The short cut for many deleted rows restores the same, and refuses the same."""

import pytest

from safety_ledger.infrastructure.resources.postgres.undo import bulk, restore

SCRIPT = r"""
CREATE TABLE one (id int PRIMARY KEY); INSERT INTO one VALUES (1);
CREATE TABLE many (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, one int REFERENCES one ON DELETE CASCADE,
    body text, n numeric, twice numeric GENERATED ALWAYS AS (n * 2) STORED
);
INSERT INTO many (one, body, n) SELECT 1, body, 1.25
FROM unnest(ARRAY[NULL, '', '\N', '\.', E'a\tb\nc\rd\be\ff\013g\034', 'é']) body;
CREATE TABLE more (many int REFERENCES many ON DELETE CASCADE) PARTITION BY LIST (many);
CREATE TABLE more_1 PARTITION OF more DEFAULT; INSERT INTO more SELECT id FROM many;
CREATE TABLE link (id int PRIMARY KEY, many int REFERENCES many ON DELETE SET NULL);
"""


@pytest.fixture
def db(guarded, monkeypatch):
    db, copy_back = guarded(SCRIPT), restore.copy_back
    db.copied = []

    def noted(*arguments):
        copy_back(*arguments)
        db.copied.append(arguments[-1].name)

    monkeypatch.setattr(bulk, "MANY_ROWS", 5)
    monkeypatch.setattr(restore, "copy_back", noted)
    return db


def test_tables_are_copied_after_their_parents_and_before_their_children(db):
    db.round_trip("DELETE FROM one")
    db.write("INSERT INTO link VALUES (1, 1)")
    db.round_trip("DELETE FROM many")
    assert db.copied == ["many", "more"] * 2
    db.round_trip("DELETE FROM one")  # Small tables on both sides leave no order to copy in.
    assert len(db.copied) == 4


@pytest.mark.parametrize(
    ("theirs", "words"),
    [
        ("INSERT INTO many (id) OVERRIDING SYSTEM VALUE VALUES (3)", "in use again, by row 3"),
        ("DELETE FROM one", "which is gone"),
        ("ALTER TABLE many DROP twice, ALTER n TYPE numeric(5, 1)", "not give exactly"),
    ],
)
def test_a_conflict_is_explained_as_usual(db, theirs, words):
    effect = db.do("DELETE FROM many")
    db.write(theirs)
    now = db.dump()
    assert (words in db.conflicts(effect)[0].reason, db.dump()) == (True, now)
