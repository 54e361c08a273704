"""A database as a provider hands it over: row-level security, and schemas of its own."""

import pytest

from support.processes import cli

APPLICATION = """
CREATE TABLE "My notes" (id int PRIMARY KEY, person int REFERENCES auth.users, n int);
CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
ALTER TABLE "My notes" ENABLE ROW LEVEL SECURITY;
ALTER TABLE parted ENABLE ROW LEVEL SECURITY;
CREATE POLICY safety_ledger ON "My notes" USING (person = 0);
INSERT INTO "My notes" VALUES (1, 1, 0), (2, 1, 0); INSERT INTO parted VALUES (1);
CREATE SCHEMA jobs; CREATE TABLE jobs.queue (id serial PRIMARY KEY);
ALTER TABLE jobs.queue ENABLE ROW LEVEL SECURITY;
"""
PROVIDER = """
CREATE SCHEMA auth; CREATE TABLE auth.users (id int PRIMARY KEY); INSERT INTO auth.users VALUES (1);
GRANT USAGE ON SCHEMA auth TO {owner}; GRANT SELECT, REFERENCES ON auth.users TO {owner};
"""
SETTINGS = '[resources.db]\nrow_security_policies = true\nignored_schemas = ["auth", "jobs"]\n'
POLICIES = "SELECT tablename FROM pg_policies WHERE roles <> '{public}' ORDER BY 1"


@pytest.fixture
def db(database):
    db = database()
    db.as_superuser(PROVIDER.format(owner=db.name))
    db.write(APPLICATION)
    return db


def gaps(world):
    return world.admin.get("/v1/resources/db/gaps")["items"]


def test_nothing_is_opened_or_left_out_unless_the_settings_say_so(world, db):
    world.admin.add_resource("db", db.url)
    told = " ".join(world.admin.post("/v1/resources/db/fix", {})["items"])
    assert "`row_security_policies`" in told
    assert "`ignored_schemas`" in told
    assert db.rows(POLICIES) == []
    world.restart(SETTINGS)
    doctor = cli("doctor", "--fix", "--yes", env=world.environment("admin"))
    assert (doctor.returncode, doctor.stdout.strip()) == (0, "db: All of it is guarded.")


@pytest.mark.parametrize("by_script", [False, True])
def test_with_the_settings_it_is_guarded_at_once_and_removed_without_a_trace(world, db, by_script):
    world.restart(SETTINGS)
    definition = db.definition()
    if by_script:
        script = world.admin.post("/v1/resources/script", {"name": "db", "url": db.url})["script"]
        for _ in range(2):
            db.psql(script)
        assert len(db.rows(POLICIES)) == 2
    world.admin.add_resource("db", db.url)
    assert (gaps(world), db.rows(POLICIES)) == ([], [("My notes",), ("parted",)])
    assert not db.one(f"SELECT has_schema_privilege('{db.login}', 'jobs', 'USAGE')")
    assert db.rows("SELECT FROM pg_trigger WHERE tgrelid = 'jobs.queue'::regclass") == []

    before = db.dump()
    for statement in (
        'INSERT INTO "My notes" VALUES (3, 1, 0)',
        'DELETE FROM "My notes" WHERE id = 1',
        "UPDATE parted SET id = 2 WHERE id = 1",
    ):
        action = world.do(statement)
        assert (
            action.result.affected_count > 0,
            "check failed" in action.validation.reasoning,
        ) == (True, False)
    assert world.propose("INSERT INTO jobs.queue DEFAULT VALUES").status == "blocked"
    assert (world.roll_back().status, db.dump()) == ("rolled_back", before)
    world.admin.remove_resource("db")
    assert db.definition() == definition


def test_a_write_that_a_trigger_makes_in_an_ignored_schema_is_blocked(world, db):
    db.write(
        "CREATE TABLE jobs.plain (n int); CREATE FUNCTION enqueue() RETURNS trigger "
        "LANGUAGE plpgsql SECURITY DEFINER "
        "AS $$ BEGIN INSERT INTO jobs.plain VALUES (1); RETURN NULL; END $$; "
        "CREATE TRIGGER enqueue AFTER DELETE ON parted FOR EACH ROW EXECUTE FUNCTION enqueue()"
    )
    world.restart(SETTINGS)
    world.admin.add_resource("db", db.url)
    action = world.propose("DELETE FROM parted WHERE id = 1")
    assert (action.status, "`ignored_schemas`" in action.validation.reasoning) == ("blocked", True)


def test_no_policy_is_written_where_it_would_not_show_every_row(world, db):
    db.write(
        'ALTER TABLE "My notes" FORCE ROW LEVEL SECURITY; '
        "CREATE POLICY narrow ON parted AS RESTRICTIVE USING (id > 5)"
    )
    world.restart(SETTINGS)
    world.admin.add_resource("db", db.url)
    assert (len(gaps(world)), db.rows(POLICIES)) == (3, [])


def test_new_tables_get_their_policy_with_guard_new_tables(world, db):
    world.restart(f"{SETTINGS}guard_new_tables = true")
    world.admin.add_resource("db", db.url)
    db.write("CREATE TABLE later (id int PRIMARY KEY); ALTER TABLE later ENABLE ROW LEVEL SECURITY")
    assert world.do("INSERT INTO later VALUES (1)").result.affected_count == 1
