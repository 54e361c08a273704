"""Reviewers and auditors are kept from a table that has a secret column."""

from support.gateway import refusal

SETTINGS = '[resources.shop]\nsecret_columns = ["secrets.word", "*.api_key"]\n'
SCHEMA = """
CREATE VIEW words AS SELECT word AS shown FROM secrets;
CREATE FUNCTION the_word() RETURNS text LANGUAGE sql AS 'SELECT word FROM secrets';
CREATE TABLE apps (id int, api_key text) PARTITION BY LIST (id);
CREATE TABLE other_apps PARTITION OF apps DEFAULT;
INSERT INTO apps VALUES (1, 'hunter2');
"""
READS = [
    "SELECT word FROM secrets",
    "SELECT s FROM secrets s",
    "TABLE words",
    "SELECT the_word()",
    "TABLE other_apps",
    "COPY secrets TO STDOUT",
    "SELECT most_common_vals FROM pg_stats",
    "UPDATE orders SET note = (SELECT word FROM secrets)",
    "UPDATE secrets SET id = word::int",
]


def test_a_person_who_is_no_admin_cannot_reach_it(gate):
    for role in ("reviewer", "auditor"):
        gate.add(role, ["read", "write"] if role == "reviewer" else ["read"], role=role)
        db = gate.connect(role)
        for text in READS:
            assert "hunter2" not in refusal(db.execute, text), text
        assert db.execute("SELECT count(*) FROM orders").fetchone() == (3,)


def test_an_admin_and_an_agent_with_a_grant_can_read_it(gate):
    gate.world.principal(gate.name("admin"), "admin")
    for who in ("admin", "agent"):
        assert gate.connect(who).execute(READS[0]).fetchone() == ("hunter2",)
