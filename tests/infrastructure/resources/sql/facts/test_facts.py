"""What the verdict says of real rows, on both engines."""

from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.infrastructure.resources.sql.facts import inspection, tracing
from support.databases import day

PEOPLE = """
CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, city TEXT, {more});
INSERT INTO people (id, name, city)
VALUES (1, 'a', 'x'), (2, 'b', 'x'), (3, 'c', 'x'), (4, 'd', 'y');
"""
THREE = "DELETE FROM people WHERE city = 'x'"
LINKED, RECENT = ("relationship_break", "high"), ("data_loss", "medium")
OLD, DUE = ("data_loss", "low"), ("cascade_effect", "low")
only_sqlite = pytest.mark.parametrize("engine", ["sqlite"])


def people(more="spare INTEGER"):
    return PEOPLE.format(more=more)


def seen(action):
    verdict = action.validation
    return {(risk.category, risk.severity): risk.affected_count for risk in verdict.risks}


def level(action):
    return action.validation.validation_level


def safe(action):
    return sorted(action.validation.alternatives[0].safe_entity_ids)


@pytest.mark.parametrize("on_delete", ["SET NULL", "RESTRICT"])
def test_evidence_is_traced_through_cascades_and_composite_keys(world, database, on_delete):
    database(f"""{people()}
        CREATE TABLE orders (person INT REFERENCES people ON DELETE CASCADE, n INT,
            PRIMARY KEY (person, n));
        CREATE TABLE lines (person INT, n INT, packed DATE,
            FOREIGN KEY (person, n) REFERENCES orders ON DELETE CASCADE);
        CREATE TABLE refunds (id INT PRIMARY KEY, person INT, n INT,
            FOREIGN KEY (person, n) REFERENCES orders ON DELETE {on_delete});
        INSERT INTO orders VALUES (1, 1), (1, 2), (2, 1), (4, 1);
        INSERT INTO lines VALUES (1, 1, {day(-2)}), (1, 2, {day(-3)}), (4, 1, {day(-1)});
        INSERT INTO refunds VALUES (1, 2, 1), (2, 4, 1)""")
    action = world.propose(THREE)
    assert (seen(action), safe(action)) == ({LINKED: 1, RECENT: 1, OLD: 1}, ["3"])


def test_rows_that_a_table_cascades_to_in_itself_are_not_targets(world, database):
    db = database(people("seen_at TIMESTAMP, boss INT REFERENCES people ON DELETE CASCADE"))
    db.write(f"UPDATE people SET boss = 1, seen_at = {day(-1)} WHERE id = 4")
    by_keys = world.agent.propose("db", "delete", {"table": "PEOPLE", "ids": [1, 2, 3]})
    for action in (world.propose(THREE), by_keys):
        assert (seen(action), safe(action)) == ({RECENT: 1}, ["2", "3"])


def test_a_link_with_no_foreign_key_is_found_by_its_name(world, database):
    database("""CREATE TABLE companies (id INTEGER PRIMARY KEY);
        CREATE TABLE deals (id INTEGER PRIMARY KEY, "companyId" BIGINT);
        CREATE TABLE audit_log (id INTEGER PRIMARY KEY, company_id INTEGER);
        INSERT INTO companies VALUES (1), (2), (3), (4);
        INSERT INTO deals VALUES (1, 1), (2, 1), (3, 4); INSERT INTO audit_log VALUES (1, 2)""")
    action = world.propose("DELETE FROM companies WHERE id < 4")
    assert (level(action), seen(action), safe(action)) == ("blocked", {LINKED: 1}, ["2", "3"])


def test_a_reference_that_follows_a_new_key_is_not_broken(world, database):
    database(f"""{people()}
        CREATE TABLE pets (id INT PRIMARY KEY, owner INT REFERENCES people ON UPDATE CASCADE);
        CREATE TABLE cars (id INT PRIMARY KEY, owner INT REFERENCES people ON UPDATE SET NULL);
        INSERT INTO pets VALUES (1, 1); INSERT INTO cars VALUES (1, 2)""")
    assert seen(world.propose("UPDATE people SET id = 11 WHERE id = 1")) == {}
    assert seen(world.propose("UPDATE people SET id = 12 WHERE id = 2")) == {LINKED: 1}


@only_sqlite
def test_what_a_trigger_deletes_counts_though_it_cannot_be_traced(world, database):
    database(f"""{people()} CREATE TABLE mail (who TEXT, sent TEXT);
        INSERT INTO mail VALUES ('a', {day(-1)});
        CREATE TRIGGER tidy AFTER DELETE ON people
        BEGIN DELETE FROM mail WHERE who = old.name; END""")
    action = world.propose(THREE)
    assert (seen(action)[RECENT], safe(action)) == (1, [])


@only_sqlite
def test_what_replace_removes_is_a_delete(world, database):
    db = database(people("email TEXT UNIQUE, updated_at TEXT"))
    db.write(f"UPDATE people SET email = 'e', updated_at = {day(-1)} WHERE id = 1")
    action = world.propose("INSERT OR REPLACE INTO people (id, email) VALUES (9, 'e')")
    assert (level(action), seen(action)) == ("warning", {RECENT: 1})


SPELLINGS = [
    ("seen DATETIME", lambda t: f"'{t:%Y-%m-%d %H:%M:%S.%f}'"),
    ("seen DATE", lambda t: f"'{t:%Y/%m/%d}'"),
    ("anything TEXT", lambda t: f"'{t:%Y-%m-%dT%H:%M:%SZ}'"),
    ("untyped", lambda t: f"'{t:%Y-%m-%d %H:%M}+05:30'"),
    ("seen_at INTEGER", lambda t: int(t.timestamp())),
    ("seenAt INTEGER", lambda t: int(t.timestamp() * 1_000)),
    ("seen_on REAL", lambda t: t.timestamp() / 86_400 + 2_440_587.5),
    ("ts TEXT", lambda t: f"'{int(t.timestamp())}'"),
    ("visit_date INTEGER", lambda t: f"{t:%Y%m%d}"),
]


@only_sqlite
@pytest.mark.parametrize(("column", "spell"), SPELLINGS, ids=[it for it, _ in SPELLINGS])
def test_dates_are_found_in_sqlites_usual_spellings(world, database, column, spell):
    db = database(people(column))
    for id, days in ((1, -28), (2, -32), (3, 5)):
        value = spell(datetime.now(UTC) + timedelta(days=days))
        db.write(f"UPDATE people SET {column.split()[0]} = {value} WHERE id = {id}")
    action = world.propose(THREE)
    assert (seen(action), safe(action)) == ({RECENT: 1, DUE: 1}, ["2"])


def test_what_only_looks_like_activity_is_not(world, database):
    db = database(people("phone BIGINT, expires_at DATE, ends_on DATE, archived_at TIMESTAMPTZ"))
    db.write(
        f"UPDATE people SET phone = {int(datetime.now(UTC).timestamp())}, expires_at = {day(-2)}, "
        f"ends_on = '9999-12-31', archived_at = {day(-1)}"
    )
    assert level(world.propose(THREE)) == "approved"


def test_a_time_of_writing_that_seems_to_be_ahead_is_recent(world, database):
    database(people("updated_at TIMESTAMP")).write(f"UPDATE people SET updated_at = {day(0.3)}")
    assert seen(world.propose(THREE)) == {RECENT: 3}


def test_the_activity_hint_and_the_recent_period_are_settings(world, database):
    db = database(people("synced_at TIMESTAMP, x BIGINT"))
    then = int((datetime.now(UTC) - timedelta(days=40)).timestamp())
    db.write(f"UPDATE people SET synced_at = {day(-1)}; UPDATE people SET x = {then} WHERE id = 1")
    before = world.propose(THREE)

    world.restart("limits.recent_days = 60\nresources.db.activity_columns.people = 'X'")
    after = world.propose(THREE)

    assert (seen(before), seen(after)) == ({RECENT: 3}, {RECENT: 1})
    assert before.validation.policy_version != after.validation.policy_version


@only_sqlite
def test_a_hint_that_names_no_column_blocks_and_says_so(world, database):
    database(people())
    world.restart("resources.db.activity_columns.people = 'nope'")
    action = world.propose(THREE)
    assert level(action) == "blocked"
    assert "activity_columns in the settings names 'nope'" in action.validation.reasoning


def test_hints_mark_tables_and_columns(world, database):
    tables = "".join(
        f"CREATE TABLE {name} (id INT PRIMARY KEY, person INT REFERENCES people ON DELETE CASCADE,"
        f" body TEXT); INSERT INTO {name} VALUES (1, {person}, 'x');"
        for person, name in enumerate(("ledger_2024", "sync_state", "essays"), 1)
    )
    database(people() + tables)
    world.restart("""[resources.db]
        protected = ["Ledger_*", "people.city"]
        integrations = ["sync_state"]
        human_made = ["public.essays"]""")
    protected = ("compliance", "high")
    expected = {
        "UPDATE people SET name = 'z' WHERE id = 4": ("approved", {}),
        "UPDATE people SET city = 'z' WHERE id = 4": ("requires_review", {protected: 1}),
        "INSERT INTO ledger_2024 (id) VALUES (2)": ("requires_review", {protected: 1}),
        "DELETE FROM sync_state WHERE id = 1": ("requires_review", {("cascade_effect", "high"): 1}),
        "INSERT INTO essays (id) VALUES (2)": ("approved", {}),
        "UPDATE essays SET body = 'y' WHERE id = 1": ("requires_review", {RECENT: 1}),
        "DELETE FROM people WHERE id = 1": ("blocked", {protected: 1, OLD: 1}),
    }
    actions = {statement: world.propose(statement) for statement in expected}
    assert {sql: (level(it), seen(it)) for sql, it in actions.items()} == expected


def test_sensitive_values_count_when_they_change_or_go(world, database):
    database(people("ssn TEXT, password_changed_at TEXT")).write(
        "UPDATE people SET password_changed_at = 'never'; UPDATE people SET ssn = '1' WHERE id = 1"
    )
    personal = {("compliance", "medium"): 1}
    assert seen(world.propose(THREE)) == personal
    assert seen(world.propose("UPDATE people SET ssn = '2' WHERE id = 1")) == personal
    assert seen(world.propose("UPDATE people SET name = 'z' WHERE id = 1")) == {}


def test_emptying_values_in_bulk_loses_data(world, database):
    database(people("archived_at TIMESTAMP")).write(f"UPDATE people SET archived_at = {day(-1)}")
    for value in ("NULL", "''"):
        action = world.propose(f"UPDATE people SET name = {value} WHERE city = 'x'")
        assert (level(action), seen(action)) == ("warning", {("data_loss", "medium"): 3})
    assert seen(world.propose("UPDATE people SET archived_at = NULL WHERE city = 'x'")) == {}


def test_one_value_in_place_of_many_loses_data(world, crm):
    crm()
    expected = {
        "name = 'x'": "warning",
        "status = 'x'": "approved",
        "name = name || '.'": "approved",
    }
    update = "UPDATE contacts SET {} WHERE id <= 12"
    assert {it: level(world.propose(update.format(it))) for it in expected} == expected


def test_a_statement_with_no_real_filter_needs_review(world, database):
    database(people())
    expected = {
        "UPDATE people SET city = 'x'": "requires_review",
        "UPDATE people SET city = 'x' WHERE 1 = 1": "requires_review",
        "UPDATE people SET city = 'z' -- WHERE id = 1": "requires_review",
        "UPDATE people SET city = (SELECT 'z' WHERE TRUE)": "requires_review",
        "UPDATE people SET city = 'z' WHERE id = 1 OR TRUE": "requires_review",
        "UPDATE people SET city = 'x' WHERE id > 0": "requires_review",
        "DELETE FROM people WHERE name IS NOT NULL": "requires_review",
        "DELETE FROM people WHERE city <> 'y'": "approved",
        "DELETE FROM people WHERE id IN (1, 2, 3, 4)": "warning",
        "UPDATE people SET city = 'z' WHERE id = 1 OR 1 = 0": "approved",
        "UPDATE people SET city = 'z' WHERE 1 = 0": "approved",
    }
    assert {statement: level(world.propose(statement)) for statement in expected} == expected


@only_sqlite
def test_beyond_what_is_kept_in_memory_no_risk_is_missed(world, crm, monkeypatch):
    crm(deals=[49], notes=[50], tasks=[])
    monkeypatch.setattr(inspection, "MAX_TARGETS", 10)
    monkeypatch.setattr(tracing, "MAX_RELATED", 1)

    action = world.propose("DELETE FROM contacts WHERE status = 'cold'")

    assert (level(action), seen(action)[LINKED]) == ("blocked", 1)
    assert RECENT in seen(action)
    assert action.validation.alternatives == []


def test_a_stopped_delete_reveals_no_keys_beyond_a_grants_scope(world, crm):
    crm(on_delete="RESTRICT")
    for table, condition, told in (
        ("notes", "status = 'cold'", False),
        ("contacts", "id IN (SELECT contact_id FROM deals)", False),
        ("contacts", "status = 'cold'", True),
    ):
        grant = {"resource": "db", "permissions": ["delete"], "scope": [table]}
        world.admin.set_grants("agent", [grant])
        verdict = world.propose(f"DELETE FROM contacts WHERE {condition}").validation
        assert (bool(verdict.risks), bool(verdict.alternatives)) == (told, told)


@pytest.mark.parametrize("engine", ["postgresql"])
def test_a_delete_inside_a_cte_is_judged_by_its_effect(world, database):
    database(people())
    template = "WITH gone AS (DELETE FROM people {} RETURNING 1) SELECT count(*) FROM gone"
    assert level(world.propose(template.format(""))) == "requires_review"
    assert level(world.propose(template.format("WHERE id < 3"))) == "approved"


def test_a_stopped_delete_may_join_another_table(world, crm, engine):
    crm(on_delete="RESTRICT")
    statement = {
        "sqlite": "DELETE FROM contacts WHERE EXISTS (SELECT 1 FROM deals d "
        "WHERE d.contact_id = contacts.id AND amount = ?)",
        "postgresql": "DELETE FROM contacts c USING deals WHERE contact_id = c.id AND amount = $1",
    }
    assert seen(world.propose(statement[engine], parameters=[900])) == {LINKED: 6}
